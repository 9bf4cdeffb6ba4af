"""Keyword spotting (KWS): words and phrases that are detected inside any other speech.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP).
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from asr.decoder.confidence import sigmoid
from asr.decoder.decoder import Decoder
from asr.decoder.lattice import Lattice
from asr.decoder.results import Result
from asr.features.mfcc import count_feature_frames
from asr.streaming.background_model import Hypothesis
from asr.streaming.filler import CandidateSpan, find_candidate_spans
from asr.streaming.foreground import SpeechLevels
from asr.streaming.spotter import EMPTY_RESULT, Spotter, VerificationRequest, VerificationWindow, WindowVerifier

# Logistic regression weights for `compute_confidence_features`, from scripts/fit_spotting.py.
CONFIDENCE_WEIGHTS = 4.85, 0.3, -6.78, -3.69, -2.22
# And for `BackgroundModel.compute_features`, from scripts/fit_background.py.
BACKGROUND_WEIGHTS = 2.38, 4.02, -11.57, 8.58, -5.56, 0.0, -0.9, -3.93, 1.77
_DEFICIT_INDEX = 2  # in the confidence features

# The context that is decoded again with a keyword:
_LEFT_CONTEXT_SECONDS = 0.6
_RIGHT_CONTEXT_SECONDS = 0.25
_MAX_START_SHIFT_SECONDS = 0.3  # how much earlier than its candidate a verified keyword may start
_MAX_PAUSE_SECONDS = 0.6  # inside a phrase
_OVERLAP_SECONDS = 2.5  # between the segments of a long recording, so that no phrase is lost at a cut

# Endpointing timeouts in a stream, in addition to the lookahead:
_FINAL_TIMEOUT_SECONDS = 0.06
_CONTINUATION_TIMEOUT_SECONDS = 0.3  # after a keyword that is also the start of a longer one


class KeywordSpotter(Spotter):
    escape_cost = 0.0
    step_seconds = 0.3
    lookahead_seconds = 0.15
    overlap_frames = count_feature_frames(_OVERLAP_SECONDS)

    @property
    def adaptation_decoder(self) -> Decoder:
        return self._full_decoder

    def verify_spans(
        self, spans: Sequence[CandidateSpan], speech_levels: SpeechLevels, verify_window: WindowVerifier
    ) -> list[Result]:
        left_context = self._acoustic.count_frames(_LEFT_CONTEXT_SECONDS)
        right_context = self._acoustic.count_frames(_RIGHT_CONTEXT_SECONDS)
        results = (
            verify_window(VerificationWindow(keyword.start - left_context, keyword.stop + right_context, keyword))
            for keyword in self._find_keywords(spans)
        )
        return [result for result in results if result.words]

    def has_endpoint(self, span: CandidateSpan, speech_levels: SpeechLevels) -> bool:
        timeout_seconds = _FINAL_TIMEOUT_SECONDS
        if span.can_continue and span.is_last:
            timeout_seconds = _CONTINUATION_TIMEOUT_SECONDS if span.is_complete else _MAX_PAUSE_SECONDS
        return len(speech_levels) - span.stop >= self._acoustic.count_frames(timeout_seconds)

    def verify_segment(self, request: VerificationRequest) -> Result:
        """Return the first keyword of `compute_confidence_features` that is accepted, or `EMPTY_RESULT`."""
        segment = request.segment
        for span, features in self.compute_confidence_features(request):
            confidence = float(sigmoid(features @ CONFIDENCE_WEIGHTS))
            if self.background_model and confidence >= self._min_confidence:
                search_frames = np.arange(len(segment.frame_indices)) // self._acoustic.subsampling_factor
                is_in_span = (search_frames >= span.start) & (search_frames < span.stop)
                hypothesis = Hypothesis(span.words, is_in_span, features[_DEFICIT_INDEX])
                max_confidence = self.background_model.compute_confidence(segment, hypothesis, BACKGROUND_WEIGHTS)
                confidence = min(confidence, max_confidence)
            if confidence >= self._min_confidence:
                confidences = [confidence] * len(span.words)
                return Result(self._grammar_decoder.build_timed_words(span.words, confidences, segment), 0)
        return EMPTY_RESULT

    def compute_confidence_features(self, request: VerificationRequest) -> Iterator[tuple[CandidateSpan, np.ndarray]]:
        """Yield the keyword, if decoding finds it again, then any shorter ones in it, with the regression's input."""
        segment = request.segment
        scores = self._grammar_decoder.compute_score_matrix(segment, request.speaker, request.workers)
        self._filler.add_filler_scores(scores, np.zeros(len(scores), bool))
        lattice = self.proposal_decoder.search_scores([scores])
        start, stop = segment.frame_indices.searchsorted(request.span_frames) / self._acoustic.subsampling_factor
        min_start = start - self._acoustic.count_frames(_MAX_START_SHIFT_SECONDS)
        for span in self._find_keywords(find_candidate_spans(lattice, self.grammar)):
            if min_start < span.start <= (start + stop) / 2 < span.stop:
                full_lattice = self._full_decoder.search_scores([scores])
                for keyword in self._find_keywords([span, span.slice_words(0, -1), span.slice_words(1)]):
                    yield keyword, self._compute_span_features(keyword, lattice, full_lattice)

    def _compute_span_features(self, span: CandidateSpan, lattice: Lattice, full_lattice: Lattice) -> np.ndarray:
        """Return the regression's input for `span`, which is on the best path of `lattice`.

        That is: 1; the log-likelihood ratio to `full_lattice`; the phones' mean deficit; their normalized edit distance
        from the phones of `full_lattice`; and the fraction that have the minimum duration, as unspoken phones do.
        """
        from rapidfuzz.distance import Levenshtein  # imported late, to keep start-up fast

        deficits, ratios = self._compare_paths(lattice, full_lattice)
        starts, stops = np.array([pair for word in span.words for pair in pairwise(word.phone_boundaries)]).T
        phone_deficits = (deficits[stops] - deficits[starts]) / np.maximum(stops - starts, 1)
        phones = [phone for word in span.words for phone in word.phones]
        competing_phones = [
            phone
            for word in full_lattice.words
            if span.start <= (word.phone_boundaries[0] + word.phone_boundaries[-1]) / 2 < span.stop
            for phone in word.phones
        ]
        distance = Levenshtein.distance(phones, competing_phones) / len(phones)
        min_duration_fraction = np.mean(stops - starts <= self._acoustic.states_per_phone)
        span_ratio = ratios[span.stop] - ratios[span.start]
        return np.array([1, span_ratio, phone_deficits.mean(), distance, min_duration_fraction])

    def _find_keywords(self, spans: Sequence[CandidateSpan]) -> Iterator[CandidateSpan]:
        """Yield the longest keywords in `spans`, left to right. A partial long phrase may contain a whole short one."""
        for span in spans:
            while span.words:
                word_count = self._match_keyword(span)
                if word_count:
                    yield span.slice_words(0, word_count)
                span = span.slice_words(word_count or 1)

    def _match_keyword(self, span: CandidateSpan) -> int:
        """Return the word count of the longest keyword that starts `span` and has no long pause, or 0."""
        max_pause = self._acoustic.count_frames(_MAX_PAUSE_SECONDS)
        stop = next((index for index, pause in enumerate(span.pause_lengths, 1) if pause >= max_pause), None)
        return self.grammar.match_prefix(word.units[0] for word in span.words[:stop]).sentence_length
