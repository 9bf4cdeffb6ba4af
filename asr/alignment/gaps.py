"""Chunks for the words that no anchor located. A long gap is split by aligning windows from its start onward."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from asr.alignment.chunks import Chunk, ChunkAligner

MAX_CHUNK_SECONDS = 60

_MIN_LONG_GAP_SECONDS = 15


def fill_long_gaps(aligner: ChunkAligner, chunks: Sequence[Chunk]) -> list[Chunk]:
    """Return `chunks`, and more for each long gap that has enough frames for its words.

    An unfamiliar voice or a short text yields few anchors. Without `chunks`, the whole recording counts as a long gap.
    """
    min_frames = aligner.acoustic.count_frames(_MIN_LONG_GAP_SECONDS) if chunks else 0
    long_gaps = [gap for gap in list_gaps(aligner, chunks) if gap.frame_count >= min_frames]
    usable_gaps = [gap for gap in long_gaps if gap.word_count > 0 and aligner.has_enough_frames(gap)]
    return sorted([*chunks, *(part for gap in usable_gaps for part in _split_chunk(aligner, gap))])


def fill_all_gaps(aligner: ChunkAligner, chunks: Sequence[Chunk]) -> list[Chunk]:
    """Return `chunks`, and more for the words of each gap. The recording must have enough frames for all the words.

    A gap with too few frames for its words is merged with the chunks around it. A gap with no words stays a gap.
    """
    pending = sorted([*chunks, *list_gaps(aligner, chunks)], reverse=True)
    filled: list[Chunk] = []
    while pending:
        chunk = pending.pop()
        while not aligner.has_enough_frames(chunk):
            before = filled.pop() if filled else chunk
            after = pending.pop() if pending else chunk
            chunk = Chunk(before.start_word, after.stop_word, before.start_frame, after.stop_frame)
        filled.append(chunk)
    return [part for chunk in filled if chunk.word_count > 0 for part in _split_chunk(aligner, chunk)]


def list_gaps(aligner: ChunkAligner, chunks: Sequence[Chunk]) -> list[Chunk]:
    """Return the ranges before, between and after `chunks`, including the empty ones."""
    _, word_count, _, frame_count = aligner.full_chunk
    padded = [Chunk(0, 0, 0, 0), *chunks, Chunk(word_count, word_count, frame_count, frame_count)]
    return [
        Chunk(before.stop_word, after.start_word, before.stop_frame, after.start_frame)
        for before, after in pairwise(padded)
    ]


def _split_chunk(aligner: ChunkAligner, chunk: Chunk) -> Iterator[Chunk]:
    """Split `chunk` into parts of about half of `MAX_CHUNK_SECONDS`, each with enough frames for its words."""
    max_frames = aligner.acoustic.count_frames(MAX_CHUNK_SECONDS)
    while chunk.frame_count > max_frames and chunk.word_count > 1:
        word_index, frame = _find_split(aligner, chunk, max_frames)
        yield chunk._replace(stop_word=word_index, stop_frame=frame)
        chunk = chunk._replace(start_word=word_index, start_frame=frame)
    yield chunk._replace(stop_frame=min(chunk.stop_frame, chunk.start_frame + max_frames))


def _find_split(aligner: ChunkAligner, chunk: Chunk, max_frames: int) -> tuple[int, int]:
    """Align the first `max_frames` of `chunk`, and return the index and start frame of a word near their middle.

    The mean speaking rate predicts the window's last word. Its error distorts mainly the end of the window.
    """
    start_word, stop_word, start_frame, _ = chunk
    min_frames = aligner.min_frames[start_word : stop_word + 1] - aligner.min_frames[start_word]
    expected_frames = min_frames * chunk.frame_count // min_frames[-1]
    word_count = max(int(np.searchsorted(expected_frames, max_frames, "right")) - 1, 1)
    if word_count == 1:
        return start_word + 1, start_frame + min(int(expected_frames[1]), max_frames)
    window = Chunk(start_word, start_word + word_count, start_frame, start_frame + int(expected_frames[word_count]))
    aligned = aligner.align_unadapted(window, exhaustive=True)
    assert aligned
    # Reversed, so that the first word of a number's reading gives its frame.
    word_starts = dict(reversed(list(zip(aligned.word_indices, aligned.start_frames, strict=True))))
    del word_starts[start_word]
    middle_frame = start_frame + max_frames // 2
    return min(word_starts.items(), key=lambda split: abs(split[1] - middle_frame))
