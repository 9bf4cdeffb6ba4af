"""Passages: the ranges in which a long recording matches its transcript, split into chunks that are fast to align.

Between two anchors, the hypothesis differs from the transcript. Usually that is a recognition error, and the words fit
the frames with a small deficit. If they do not, the text has a deletion or an insertion there: a *gap*.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP).
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import SYMBOL_COLUMN, UNKNOWN, WORD_POSITION_COUNT
from asr.alignment.anchors import MIN_ANCHOR_WORDS, AnchorWord
from asr.alignment.chunks import Chunk, ChunkAligner
from asr.features.pauses import split_at_pauses

_MIN_PASSAGE_WORDS = 8  # of anchors; the biased language model produces shorter matches by chance

# A range is a gap if, over some run of frames, its deficits exceed a threshold by `_MAX_EXCESS_DEFICIT` nats in total.
_MAX_EXCESS_DEFICIT = 200.0
_DEFICIT_THRESHOLD_RATIO = 2.0  # of the threshold to the anchors' median deficit
_MIN_DEFICIT_THRESHOLD = 5.0  # a small model fits the anchors, its training data, far better than other speech
_MAX_FRAME_DEFICIT = 15.0  # so that a click does not count as much as a sentence
_MAX_SAMPLED_ANCHORS = 40
_MAX_TESTED_SECONDS = 60  # a longer range is always a gap
_CMVN_MARGIN_SECONDS = 10

# A few unmatched words at a plausible speaking rate are not a gap.
_MAX_SUBSTITUTED_WORDS = 3
_MIN_WORD_SECONDS = 0.12
_MAX_WORD_SECONDS = 1.3

_MIN_CHUNK_SECONDS = 10
_MAX_CHUNK_SECONDS = 30
_MIN_EDGE_PAUSE_SECONDS = 0.1
_MAX_EDGE_MARGIN_SECONDS = 0.5
_EDGE_SEARCH_WORDS = 3  # the outermost anchor words of a passage, at which its edge may move to a pause
_DEFAULT_DROPPED_WORDS = 1  # from an edge at which none of them has a pause


class _Boundary(NamedTuple):
    """The position at which one chunk stops and the next starts."""

    word_index: int
    frame: int


def find_matching_chunks(aligner: ChunkAligner, anchor_words: Sequence[AnchorWord]) -> Iterator[Chunk]:
    """Yield the chunks of every passage, in order. Those of one passage are contiguous in words and in frames."""
    deficit_threshold = _estimate_deficit_threshold(aligner, anchor_words)
    if deficit_threshold is None:
        return
    gap_indices = [
        index
        for index in range(1, len(anchor_words))
        if _has_gap_before(aligner, anchor_words, index, deficit_threshold)
    ]
    for start, stop in pairwise([0, *gap_indices, len(anchor_words)]):
        if stop - start >= _MIN_PASSAGE_WORDS:
            passage = anchor_words[start:stop]
            yield from _split_passage(
                aligner, passage, deficit_threshold, is_first=start == 0, is_last=stop == len(anchor_words)
            )


def _estimate_deficit_threshold(aligner: ChunkAligner, anchor_words: Sequence[AnchorWord]) -> float | None:
    """Return the deficit per frame that correct text may have, from a sample of anchors, or None if none aligns."""
    runs = [
        _build_chunk(first, last)
        for first, last in zip(anchor_words, anchor_words[MIN_ANCHOR_WORDS:], strict=False)
        if last.word_index - first.word_index == last.hypothesis_index - first.hypothesis_index == MIN_ANCHOR_WORDS
    ]
    run_deficits = (_compute_deficits(aligner, run) for run in runs[:: 1 + len(runs) // _MAX_SAMPLED_ANCHORS])
    means = [deficits.mean() for deficits in run_deficits if deficits is not None]
    return max(_DEFICIT_THRESHOLD_RATIO * float(np.median(means)), _MIN_DEFICIT_THRESHOLD) if means else None


def _has_gap_before(
    aligner: ChunkAligner, anchor_words: Sequence[AnchorWord], index: int, deficit_threshold: float
) -> bool:
    """Test the range before `anchor_words[index]` with two words on each side, as the nearest have imprecise times."""
    before, after = anchor_words[index - 1 : index + 1]
    if after.is_successor_of(before) or _is_short_substitution(aligner, before, after):
        return False
    chunk = _build_chunk(anchor_words[max(index - 2, 0)], anchor_words[min(index + 1, len(anchor_words) - 1)])
    return not _is_match(aligner, chunk, deficit_threshold)


def _is_short_substitution(aligner: ChunkAligner, before: AnchorWord, after: AnchorWord) -> bool:
    """Return whether a few words of plausible duration lie between two anchor words, such as a name or a misreading."""
    word_count = after.word_index - before.word_index - 1
    if not 0 < word_count <= _MAX_SUBSTITUTED_WORDS:
        return False
    frames_per_word = (after.start_frame - before.stop_frame) / word_count
    count_frames = aligner.acoustic.count_frames
    return count_frames(_MIN_WORD_SECONDS) <= frames_per_word <= count_frames(_MAX_WORD_SECONDS)


def _split_passage(
    aligner: ChunkAligner,
    anchor_words: Sequence[AnchorWord],
    deficit_threshold: float,
    *,
    is_first: bool,
    is_last: bool,
) -> Iterator[Chunk]:
    """Yield the chunks of the passage of `anchor_words`.

    The first and last passages extend to the ends of the recording if their text matches there. Any other edge moves
    inward to a pause, as the speech beyond it may have been recognized as the transcript's adjacent words.
    """
    max_margin = aligner.acoustic.count_frames(_MAX_EDGE_MARGIN_SECONDS)
    _, word_count, _, frame_count = aligner.full_chunk

    head = Chunk(0, anchor_words[1].word_index + 1, 0, anchor_words[1].stop_frame)
    if is_first and _is_match(aligner, head, deficit_threshold):
        start = _Boundary(0, 0)
    else:
        dropped_count = _count_dropped_words(aligner, [word.pause_before for word in anchor_words])
        anchor_words = anchor_words[dropped_count:]
        first = anchor_words[0]
        start = _Boundary(first.word_index, first.start_frame - min(first.pause_before // 2, max_margin))

    tail = Chunk(anchor_words[-2].word_index, word_count, anchor_words[-2].start_frame, frame_count)
    if is_last and _is_match(aligner, tail, deficit_threshold):
        stop = _Boundary(word_count, frame_count)
    else:
        dropped_count = _count_dropped_words(aligner, [word.pause_after for word in reversed(anchor_words)])
        anchor_words = anchor_words[: len(anchor_words) - dropped_count]
        last = anchor_words[-1]
        stop = _Boundary(last.word_index + 1, last.stop_frame + min(last.pause_after // 2, max_margin))

    for before, after in pairwise([start, *_find_cuts(aligner, anchor_words, start.frame, stop.frame), stop]):
        yield Chunk(before.word_index, after.word_index, before.frame, after.frame)


def _count_dropped_words(aligner: ChunkAligner, pause_lengths: Sequence[int]) -> int:
    """Return how many words to drop to move a passage's edge to a pause. `pause_lengths` run from the edge inward."""
    min_pause = aligner.acoustic.count_frames(_MIN_EDGE_PAUSE_SECONDS)
    pause_indices = (index for index in range(_EDGE_SEARCH_WORDS) if pause_lengths[index] >= min_pause)
    return next(pause_indices, _DEFAULT_DROPPED_WORDS)


def _find_cuts(
    aligner: ChunkAligner, anchor_words: Sequence[AnchorWord], start_frame: int, stop_frame: int
) -> Iterator[_Boundary]:
    """Yield the cuts of a passage. Only a pause inside an anchor may be cut, and not near `stop_frame`."""
    min_frames = aligner.acoustic.count_frames(_MIN_CHUNK_SECONDS)
    max_frames = aligner.acoustic.count_frames(_MAX_CHUNK_SECONDS)
    words = anchor_words[1:]
    pause_lengths = [
        word.pause_before if word.is_successor_of(previous) and word.start_frame <= stop_frame - min_frames else -1
        for previous, word in pairwise(anchor_words)
    ]
    positions = [word.start_frame for word in words]
    for index in split_at_pauses(positions, pause_lengths, start_frame, min_frames, max_frames):
        yield _Boundary(words[index].word_index, positions[index] - pause_lengths[index] // 2)


def _build_chunk(first: AnchorWord, last: AnchorWord) -> Chunk:
    return Chunk(first.word_index, last.word_index + 1, first.start_frame, last.stop_frame)


def _is_match(aligner: ChunkAligner, chunk: Chunk, deficit_threshold: float) -> bool:
    """Return whether no run of `chunk`'s frames exceeds `deficit_threshold` by `_MAX_EXCESS_DEFICIT` in total."""
    deficits = _compute_deficits(aligner, chunk)
    if deficits is None:
        return False
    sums = np.append(0, (deficits.clip(max=_MAX_FRAME_DEFICIT) - deficit_threshold).cumsum())
    max_run_sum = (sums - np.minimum.accumulate(sums)).max()
    return bool(max_run_sum < _MAX_EXCESS_DEFICIT)


def _compute_deficits(aligner: ChunkAligner, chunk: Chunk) -> np.ndarray | None:
    """Return each frame's deficit on the best path through `chunk`, or None if it has none. Unknown words count 0."""
    count_frames = aligner.acoustic.count_frames
    if chunk.frame_count > count_frames(_MAX_TESTED_SECONDS) or not aligner.has_enough_frames(chunk):
        return None
    graph = aligner.build_graph(chunk).graph
    cmvn_margin = count_frames(_CMVN_MARGIN_SECONDS)
    path = aligner.backend.find_path(graph, chunk.start_frame, chunk.stop_frame, cmvn_margin=cmvn_margin)
    if path is None:
        return None
    return path.deficits * (graph.contexts[path.nodes, SYMBOL_COLUMN] // WORD_POSITION_COUNT != UNKNOWN)
