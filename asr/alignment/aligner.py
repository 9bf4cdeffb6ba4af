"""Forced alignment: word and phone times for known text, from the Viterbi path through its graph.

A long recording is first split into chunks at its anchors, which bounds the memory and skips what does not match.
"""

import logging
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

import numpy as np

from asr.acoustic.alignment import MAX_MEAN_DEFICIT
from asr.acoustic.model import AcousticModel
from asr.acoustic.transcripts import UNKNOWN_PRONUNCIATION
from asr.alignment.aligned_text import AlignedText, AlignedToken, Gap
from asr.alignment.anchors import find_anchors
from asr.alignment.backends import AlignmentBackend, load_recording
from asr.alignment.chunks import AlignedChunk, Chunk, ChunkAligner
from asr.alignment.gaps import fill_all_gaps, fill_long_gaps, list_gaps
from asr.alignment.passages import find_matching_chunks
from asr.alignment.recording import LONG_RECORDING_SECONDS, get_source_name
from asr.alignment.speaker_turns import attach_speakers
from asr.annotations import Word
from asr.audio import AudioSource, open_audio
from asr.decoder.results import build_word
from asr.errors import InputError, format_truncated_list
from asr.lexicon.pronouncer import Pronouncer
from asr.lexicon.transcript import TokenizedTranscript, parse_transcript
from asr.text.tokenizer import is_tag

log = logging.getLogger(__name__)

MIN_COVERAGE = 0.25  # the fraction of a long recording, or of its words, that must match
MAX_UNVERIFIED_DEFICIT = 3.0  # a chunk without anchors is compared with decoys if its mean deficit is higher

_MISMATCH = "does not fit its text: the text is wrong, or the voice or microphone is unlike the model's training data"
_OVERRIDE = "use --force (force=True in Python)"


class Aligner:
    def __init__(self, acoustic: AcousticModel, pronouncer: Pronouncer) -> None:
        self._acoustic = acoustic
        self.pronouncer = pronouncer

    def align(
        self, audio: AudioSource, text: str, line_speakers: Sequence[str | None] = (), *, force: bool = False
    ) -> AlignedText:
        """Return the words of `text` as they were spoken, with their times.

        `line_speakers` is empty, or has the speaker of each line of `text`. Text that does not fit the audio raises
        `InputError`, and the passages of a long recording that do not match are left out. With `force`, every word gets
        a time unless the audio is too short for the text.
        """
        name = get_source_name(audio)
        transcript = parse_transcript(text, self.pronouncer)
        if not transcript.words:
            rate = self._acoustic.front_end.sample_rate
            return AlignedText((), sum(map(len, open_audio(audio, rate))) / rate)
        _log_missing_pronunciations(transcript, name)
        aligner = ChunkAligner(load_recording(audio, self._acoustic, allow_empty=True, trim_pauses=True), transcript)
        chunks = _align_all_words(aligner, name) if force else _align_matching_words(aligner, name)
        result = _assemble_result(aligner, chunks)
        _log_problems(result, chunks, name or "the audio")
        return attach_speakers(result, text, line_speakers)


def align_matching_unadapted(backend: AlignmentBackend, transcript: TokenizedTranscript) -> AlignedText:
    """Align the parts that match, however few, with no speaker adaptation and no messages."""
    aligner = ChunkAligner(backend, transcript)
    chunks = _find_anchored_chunks(aligner) if _is_long(aligner) else [aligner.full_chunk]
    aligned = filter(None, map(aligner.align_unadapted, chunks))
    return _assemble_result(aligner, [chunk for chunk in aligned if chunk.is_accepted])


def align_all_unadapted(backend: AlignmentBackend, transcript: TokenizedTranscript) -> AlignedText:
    """Align every word, with no adaptation, verification or messages, or none if the recording has too few frames."""
    aligner = ChunkAligner(backend, transcript)
    if not aligner.has_enough_frames(aligner.full_chunk):
        return _assemble_result(aligner, [])
    chunks = fill_all_gaps(aligner, _find_anchored_chunks(aligner))
    aligned = (aligner.align_unadapted(chunk, exhaustive=True) for chunk in chunks)
    return _assemble_result(aligner, list(filter(None, aligned)))


def has_enough_coverage(result: AlignedText, word_fraction: float) -> bool:
    """Return whether enough of the audio or of the words matched. Either may cover only a part of the other."""
    return max(word_fraction, result.matched_seconds / max(result.seconds, 1e-9)) >= MIN_COVERAGE


def _is_long(aligner: ChunkAligner) -> bool:
    return aligner.backend.recording.seconds > LONG_RECORDING_SECONDS


def _find_anchored_chunks(aligner: ChunkAligner) -> list[Chunk]:
    """Return the chunks that a long recording's anchors support. A short recording has none."""
    if not _is_long(aligner):
        return []
    chunks = find_matching_chunks(aligner, find_anchors(aligner.backend, aligner.transcript))
    return [chunk for chunk in chunks if chunk.word_count > 0 and aligner.has_enough_frames(chunk)]


def _align_matching_words(aligner: ChunkAligner, name: str | None) -> list[AlignedChunk]:
    """Return the chunks that fit their words, or raise `InputError` if they are too few."""
    if not aligner.full_chunk.frame_count:
        raise InputError(f"holds no speech, so it does not fit its text; to time the words anyway, {_OVERRIDE}", name)
    if not _is_long(aligner):  # a long recording may cover only a part of its text
        _check_duration(aligner, name)
    anchored = _find_anchored_chunks(aligner)
    chunks = _align_chunks(aligner, fill_long_gaps(aligner, anchored), anchored)
    accepted = [aligned for aligned in chunks if aligned.is_accepted]
    word_fraction = sum(aligned.chunk.word_count for aligned in accepted) / aligner.full_chunk.word_count
    if not has_enough_coverage(_assemble_result(aligner, accepted), word_fraction):
        raise InputError(f"{_MISMATCH}; if the two belong together, {_OVERRIDE}", name)
    return accepted


def _align_all_words(aligner: ChunkAligner, name: str | None) -> list[AlignedChunk]:
    """Return chunks that contain every word, whether or not they fit."""
    _check_duration(aligner, name)
    if not aligner.has_enough_frames(aligner.full_chunk):
        log.warning("%s: holds too little speech for its text, so the words are evenly spaced", name or "the audio")
        return [_align_uniformly(aligner)]
    anchored = _find_anchored_chunks(aligner)
    return _align_chunks(aligner, fill_all_gaps(aligner, anchored), anchored)


def _align_chunks(aligner: ChunkAligner, chunks: Sequence[Chunk], anchored: Sequence[Chunk]) -> list[AlignedChunk]:
    """Align and verify `chunks`. Anchors are evidence of a match, so the `anchored` ones get a higher limit."""
    max_deficits = dict.fromkeys(anchored, MAX_MEAN_DEFICIT)
    return [aligner.align_and_verify(chunk, max_deficits.get(chunk, MAX_UNVERIFIED_DEFICIT)) for chunk in chunks]


def _check_duration(aligner: ChunkAligner, name: str | None) -> None:
    """Raise `InputError` if the recording is too short for its text at any speaking rate."""
    seconds = aligner.backend.recording.seconds
    min_seconds = aligner.min_frames[-1] / aligner.acoustic.frame_rate
    if seconds < min_seconds and not aligner.has_enough_frames(aligner.full_chunk):
        problem = f"it lasts {seconds:.2f} s, and the text takes at least {min_seconds:.2f} s"
        raise InputError(f"does not fit its text: {problem}; check that the two belong together", name)


def _align_uniformly(aligner: ChunkAligner) -> AlignedChunk:
    """Give all phones the same duration, using each word's first reading and pronunciation."""
    transcript = aligner.transcript
    slots = transcript.get_slots(0, len(transcript.words))
    word_indices = [index for index, slot in enumerate(slots) for _ in slot[0]]
    spoken_words = [word for slot in slots for word in slot[0]]
    pronunciations = [transcript.lexicon.get(word, [UNKNOWN_PRONUNCIATION])[0].phones for word in spoken_words]
    phone_offsets = list(accumulate(map(len, pronunciations), initial=0))
    milliseconds = int(1000 * aligner.backend.recording.seconds)
    times = (np.linspace(0, milliseconds, phone_offsets[-1] + 1, dtype=np.int64) / 1000).tolist()
    words = [
        build_word(word, phones, times[offset : offset + len(phones) + 1], confidence=1.0, channel=None)
        for word, phones, offset in zip(spoken_words, pronunciations, phone_offsets, strict=False)
    ]
    return AlignedChunk(aligner.full_chunk, words, word_indices, start_frames=[], is_accepted=True)


def _log_missing_pronunciations(transcript: TokenizedTranscript, name: str | None) -> None:
    plain_words = (word for index, word in enumerate(transcript.words) if index not in transcript.readings)
    if missing := [word for word in dict.fromkeys(plain_words) if word not in transcript.lexicon and not is_tag(word)]:
        listed = format_truncated_list(missing)
        log.warning("%s: has no pronunciation, so timed roughly: %s", name or "the text", listed)


def _log_problems(result: AlignedText, chunks: Sequence[AlignedChunk], name: str) -> None:
    if result.notable_gaps:
        log.warning("%s: %s", name, result.summary())
    if rejected := [chunk.words for chunk in chunks if not chunk.is_accepted]:
        spans = format_truncated_list([f"{words[0].start:.1f}-{words[-1].end:.1f} s" for words in rejected])
        log.warning("%s: aligned by force, but the text does not fit; check the times at %s", name, spans)
    suspect_times = [chunk.suspect_time for chunk in chunks if chunk.is_accepted and chunk.suspect_time is not None]
    if suspect_times:
        times = format_truncated_list([f"{time:.1f} s" for time in suspect_times])
        log.warning("%s: the text fits badly around %s; check it there", name, times)


def _assemble_result(aligner: ChunkAligner, chunks: Sequence[AlignedChunk]) -> AlignedText:
    """Join contiguous `chunks` into passages, and record a gap wherever words or frames lie between two chunks."""
    backend = aligner.backend
    text = aligner.transcript.text.rstrip()
    token_offsets = [*aligner.transcript.token_offsets, len(text)]  # by word index; a token may have several words
    passages: list[list[tuple[int, Word]]] = [[]]
    gaps = []
    for gap, following in zip(list_gaps(aligner, [aligned.chunk for aligned in chunks]), [*chunks, None], strict=True):
        if gap.word_count or gap.frame_count:
            start = backend.get_frame_time(gap.start_frame - 1) if gap.start_frame else 0.0
            end = backend.get_frame_time(gap.stop_frame) if following else backend.recording.seconds
            skipped_text = text[token_offsets[gap.start_word] : token_offsets[gap.stop_word]]
            gaps.append(Gap(start, end, " ".join(skipped_text.split())))
            passages.append([])
        if following:
            word_offsets = [token_offsets[index] for index in following.word_indices]
            passages[-1] += zip(word_offsets, following.words, strict=True)
    token_texts = {start: text[start:stop] for start, stop in pairwise(dict.fromkeys(token_offsets))}
    return AlignedText(
        tuple(word for aligned in chunks for word in aligned.words),
        backend.recording.seconds,
        passages=tuple(_group_tokens(passage, token_texts) for passage in passages if passage),
        gaps=tuple(gaps),
    )


def _group_tokens(passage: Sequence[tuple[int, Word]], token_texts: dict[int, str]) -> tuple[AlignedToken, ...]:
    """Group the (token offset, word) pairs of `passage` by token. `token_texts` is keyed by the same offsets."""
    return tuple(
        AlignedToken(token_texts[offset], tuple(word for _, word in pairs), offset)
        for offset, pairs in groupby(passage, itemgetter(0))
    )
