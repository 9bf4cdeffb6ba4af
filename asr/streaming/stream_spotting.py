"""Commands and keywords in a stream, on the mix or on each channel that has its own speaker."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from asr.decoder.confidence import WordHypothesis
from asr.decoder.lattice import Lattice
from asr.decoder.results import Result, merge_channel_results
from asr.features.frontend import SpeechSegment
from asr.features.stream_buffer import StreamBuffer
from asr.streaming.filler import CandidateSpan, find_candidate_spans
from asr.streaming.first_pass import (
    IDLE_TIMEOUT_SECONDS,
    MAX_SEARCH_SECONDS,
    RESTART_OVERLAP_SECONDS,
    SEPARATION_CONTEXT_SECONDS,
    FirstPass,
)
from asr.streaming.spotter import Spotter, VerificationRequest, VerificationWindow
from asr.support.workers import WorkerPool

_MAX_RECENT_RESULTS = 64  # that a new result is compared with, to find a duplicate
_MAX_PARTIAL_DEFICIT = 0.35  # a candidate is not verified until it ends, so only a close fit is shown before then


class SpottingSearch:
    """Proposes and verifies commands or keywords on one channel of a stream, or on the mix."""

    def __init__(
        self, spotter: Spotter, buffer: StreamBuffer, workers: WorkerPool, channel: int | None = None, start: int = 0
    ) -> None:
        """`channel` and `start` are as for `FirstPass`."""
        decoder = spotter.proposal_decoder
        self.channel = channel
        self.first_pass = FirstPass(decoder, decoder.pruning, buffer, has_filler=True, channel=channel, start=start)
        self.open_start_time = math.inf  # of the first likely candidate that has not ended; other channels wait for it
        self._spotter = spotter
        self._workers = workers
        self._acoustic = decoder.acoustic
        self._partial_words: Sequence[WordHypothesis] = ()
        self._last_result_stop = 0  # a search frame of the stream

    def detect_results(self, is_last: bool) -> list[Result]:
        """Search the new frames, and return the results of the candidates that have ended and pass verification."""
        first_pass = self.first_pass
        count_frames = self._acoustic.count_frames
        self._partial_words = ()
        self.open_start_time = math.inf
        lattice = first_pass.update_lattice(0 if is_last else self._spotter.lookahead_seconds)
        if lattice is None:
            return []
        spans = find_candidate_spans(lattice, self._spotter.grammar)
        is_full = lattice.frame_count >= count_frames(MAX_SEARCH_SECONDS)
        ended_spans = spans if is_last or is_full else self._select_ended_spans(spans, lattice)
        stop = ended_spans[-1].stop if ended_spans else 0
        open_spans = [span for span in spans if span.start >= stop]
        likely_spans = [span for span in open_spans if _is_likely(span)]
        if likely_spans and self.channel is not None:
            self.open_start_time = (first_pass.start + likely_spans[0].start) / self._acoustic.frame_rate
        if ended_spans:
            closed_spans = [span for span in spans if span.stop <= stop]
            results = self._spotter.verify_spans(closed_spans, first_pass.speech_levels, self._verify_window)
            overlap_start = lattice.frame_count - count_frames(RESTART_OVERLAP_SECONDS)
            first_pass.restart(max(stop, min([overlap_start, *(span.start for span in open_spans)])))
            return results
        idle_frames = count_frames(IDLE_TIMEOUT_SECONDS)
        if is_full or (not spans and lattice.frame_count >= 2 * idle_frames):
            first_pass.restart(lattice.frame_count - idle_frames)
        elif likely_spans and likely_spans[-1] is spans[-1]:
            self._partial_words = spans[-1].words
        return []

    def get_partial_result(self) -> Result:
        return self.first_pass.build_partial_result(self._partial_words)

    def _select_ended_spans(self, spans: list[CandidateSpan], lattice: Lattice) -> list[CandidateSpan]:
        if spans and spans[-1].is_last and lattice.ends_in_speech:
            spans = spans[:-1]
        return [span for span in spans if self._spotter.has_endpoint(span, self.first_pass.speech_levels)]

    def _verify_window(self, window: VerificationWindow) -> Result:
        start = window.start
        if not self._spotter.overlap_frames:  # a command takes all the words in its window, so none may be in two
            start = max(start, self._last_result_stop - self.first_pass.start)
        segments = self._extract_segments(start, window.stop) if start < window.stop else []
        span_frames = self.first_pass.get_feature_frames(window.span.start, window.span.stop)
        requests = [VerificationRequest(segment, span_frames, None, self._workers) for segment in segments]
        result = merge_channel_results(list(map(self._spotter.verify_segment, requests)), nbest=0)
        if result.words:
            self._last_result_stop = round(self._acoustic.frame_rate * max(word.end for word in result.words))
        return result

    def _extract_segments(self, start: int, stop: int) -> list[SpeechSegment]:
        """Return the segments of the search's frames `start` to `stop`, without those of other channels' speakers."""
        if self.channel is None:
            return self.first_pass.extract_segments(start, stop)
        context = self._acoustic.count_frames(SEPARATION_CONTEXT_SECONDS)
        feature_frames = self.first_pass.get_feature_frames(start, stop)
        segments = []
        for segment in self.first_pass.extract_segments(start - context, stop + context):
            crop_start, crop_stop = segment.frame_indices.searchsorted(feature_frames)
            if segment.channel in (self.channel, None) and crop_start < crop_stop:
                segments.append(segment.crop_frames(crop_start, crop_stop))
        return segments


def _is_likely(span: CandidateSpan) -> bool:
    return bool(np.mean([word.log_likelihood_deficit for word in span.words]) < _MAX_PARTIAL_DEFICIT)


class DetectionQueue:
    """Orders the results of several channels' searches by start time, and drops any duplicate detection."""

    def __init__(self) -> None:
        self._pending: list[Result] = []
        self._recent = deque[Result](maxlen=_MAX_RECENT_RESULTS)

    @property
    def has_results(self) -> bool:
        return bool(self._pending)

    def add_results(self, results: Iterable[Result]) -> None:
        for result in results:
            if not any(_is_duplicate(result, earlier) for earlier in self._recent):
                self._pending.append(result)
                self._recent.append(result)
        self._pending.sort(key=lambda result: result.words[0].start)

    def pop_results(self, max_start_time: float) -> Iterator[Result]:
        """Remove and yield the results that start at `max_start_time` seconds or before."""
        while self._pending and self._pending[0].words[0].start <= max_start_time:
            yield self._pending.pop(0)


def _is_duplicate(result: Result, earlier: Result) -> bool:
    """Return whether `earlier` covers the midpoint of `result`, on the same channel or with either on the mix."""
    channels = {result.words[0].channel, earlier.words[0].channel} - {None}
    midpoint = (result.words[0].start + result.words[-1].end) / 2
    return len(channels) < 2 and earlier.words[0].start < midpoint < earlier.words[-1].end
