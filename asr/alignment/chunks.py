"""Forced alignment of one chunk: a range of a transcript's words with a range of a recording's frames.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP). A chunk is accepted or rejected by its mean deficit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asr.acoustic.alignment import ViterbiPath, compute_mean_deficit
from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import BEGINS_WORD, ENDS_WORD, SYMBOL_COLUMN, WORD_POSITION_COUNT
from asr.acoustic.transcripts import UNKNOWN_PRONUNCIATION
from asr.acoustic.word_graph import WordGraph, build_word_graph
from asr.alignment.backends import AlignmentBackend
from asr.alignment.verification import Verifier, find_phone_starts
from asr.annotations import Word
from asr.decoder.results import build_word
from asr.lexicon.transcript import TokenizedTranscript

MAX_LOCAL_DEFICIT = 14.0  # limits the mean log-likelihood deficit in any window of `_LOCAL_WINDOW_SECONDS`

_LOCAL_WINDOW_SECONDS = 1.0
_MAX_PHONE_LOOP_RATIO = 12.0  # times the phone loop's deficit; this raises that limit for a badly matched voice


class Chunk(NamedTuple):
    """A half-open range of the transcript's words, and the range of search frames in which they are spoken."""

    start_word: int
    stop_word: int
    start_frame: int
    stop_frame: int

    @property
    def word_count(self) -> int:
        return self.stop_word - self.start_word

    @property
    def frame_count(self) -> int:
        return self.stop_frame - self.start_frame


class AlignedChunk(NamedTuple):
    chunk: Chunk
    words: list[Word]  # as spoken
    word_indices: list[int]  # of `words` in `TokenizedTranscript.words`; the words of one number share an index
    start_frames: list[int]  # of `words`
    is_accepted: bool  # whether the words fit the speech
    suspect_time: float | None = None  # the middle of the worst window, if its deficit exceeds the limit


@dataclass(frozen=True)
class ChunkAligner:
    """Aligns chunks of one recording and its transcript."""

    backend: AlignmentBackend
    transcript: TokenizedTranscript

    @property
    def acoustic(self) -> AcousticModel:
        return self.backend.acoustic

    @cached_property
    def full_chunk(self) -> Chunk:
        """All the words and all the frames."""
        return Chunk(0, len(self.transcript.words), 0, self.backend.segment_bounds[-1])

    @cached_property
    def min_frames(self) -> np.ndarray:
        """The minimum number of frames that the first `n` words take, for `n` from 0 to their count."""
        lexicon = self.transcript.lexicon
        phone_counts = {word: min(len(variant.phones) for variant in variants) for word, variants in lexicon.items()}
        unknown_count = len(UNKNOWN_PRONUNCIATION.phones)
        slot_counts = [
            min(sum(phone_counts.get(word, unknown_count) for word in reading) for reading in slot)
            for slot in self.transcript.get_slots(0, len(self.transcript.words))
        ]
        return self.acoustic.states_per_phone * np.cumsum([0, *slot_counts])

    def has_enough_frames(self, chunk: Chunk) -> bool:
        return bool(self.min_frames[chunk.stop_word] - self.min_frames[chunk.start_word] <= chunk.frame_count)

    def build_graph(self, chunk: Chunk) -> WordGraph:
        slots = self.transcript.get_slots(chunk.start_word, chunk.stop_word)
        return build_word_graph(slots, self.transcript.lexicon, self.acoustic)

    def align_unadapted(self, chunk: Chunk, *, exhaustive: bool = False) -> AlignedChunk | None:
        """Align `chunk` with no fMLLR, and accept it by its absolute deficit. Return None if no path survives."""
        if not self.has_enough_frames(chunk):
            return None
        word_graph = self.build_graph(chunk)
        path = self.backend.find_path(word_graph.graph, chunk.start_frame, chunk.stop_frame, exhaustive=exhaustive)
        return path and self._trace_words(chunk, word_graph, path, is_accepted=path.is_acceptable(word_graph.graph))

    def align_and_verify(self, chunk: Chunk, max_unverified_deficit: float) -> AlignedChunk:
        """Align a `chunk` that has enough frames. Above `max_unverified_deficit`, decoys decide on acceptance."""
        word_graph = self.build_graph(chunk)
        graph = word_graph.graph
        path, scores = self.backend.find_final_path(word_graph, chunk.start_frame, chunk.stop_frame)
        window_frames = self.acoustic.count_frames(_LOCAL_WINDOW_SECONDS)
        local_deficits = np.convolve(path.deficits, np.ones(window_frames)) / window_frames
        is_accepted = compute_mean_deficit(path.deficits, graph.contexts[path.nodes]) <= max_unverified_deficit
        deficit_limit = MAX_LOCAL_DEFICIT
        if not is_accepted or local_deficits.max() > deficit_limit:
            if scores is None:
                scores = self.backend.compute_scores(chunk.start_frame, chunk.stop_frame)
            verifier = Verifier(self.backend, graph, scores)
            is_accepted = is_accepted or verifier.is_accepted()
            deficit_limit = max(deficit_limit, _MAX_PHONE_LOOP_RATIO * verifier.mean_loop_deficit)
        aligned = self._trace_words(chunk, word_graph, path, is_accepted=is_accepted)
        if local_deficits.max() <= deficit_limit:
            return aligned
        worst_frame = int(np.clip(local_deficits.argmax() - window_frames // 2, 0, len(path.nodes) - 1))
        return aligned._replace(suspect_time=self.backend.get_frame_time(chunk.start_frame + worst_frame))

    def _trace_words(
        self, chunk: Chunk, word_graph: WordGraph, path: ViterbiPath, *, is_accepted: bool
    ) -> AlignedChunk:
        """Read the words of `path`, with the times of their phones."""
        arcs = [word_graph.arcs[index] for index in word_graph.trace_arcs(path.nodes)]
        segment = self.backend.get_segment(chunk.start_frame, chunk.stop_frame)
        phone_starts = find_phone_starts(word_graph.graph, path.nodes)
        symbols = word_graph.graph.contexts[path.nodes[phone_starts], SYMBOL_COLUMN]
        boundaries = [*phone_starts.tolist(), len(path.nodes)]
        first_phones = np.flatnonzero(symbols & BEGINS_WORD)
        last_phones = np.flatnonzero(symbols & ENDS_WORD)
        words = []
        for arc, first, last in zip(arcs, first_phones, last_phones, strict=True):
            phones = [self.acoustic.phones[symbol // WORD_POSITION_COUNT] for symbol in symbols[first : last + 1]]
            times = self.acoustic.get_times(segment, boundaries[first : last + 2])
            words.append(build_word(arc.word, phones, times, confidence=1.0, channel=None))
        word_indices = [chunk.start_word + arc.slot_index for arc in arcs]
        start_frames = [chunk.start_frame + boundaries[first] for first in first_phones]
        return AlignedChunk(chunk, words, word_indices, start_frames, is_accepted)
