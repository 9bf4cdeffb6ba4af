"""Command spotting: sentences of a grammar or a word list that are spoken in isolation from other speech.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from asr.decoder.confidence import NOT_RESCORED, Calibration, sigmoid
from asr.decoder.lattice import Lattice
from asr.decoder.results import Result
from asr.features.envelope import apply_max_filter
from asr.features.frontend import SpeakerTransform, SpeechSegment
from asr.features.mfcc import count_feature_frames
from asr.features.pauses import find_best_pause
from asr.streaming.background_model import Hypothesis
from asr.streaming.filler import CandidateSpan
from asr.streaming.foreground import LOW_ENERGY_MARGIN_DB, SYLLABLE_RADIUS_SECONDS, SpeechLevels, compute_levels_db
from asr.streaming.spotter import EMPTY_RESULT, Spotter, VerificationRequest, VerificationWindow, WindowVerifier
from asr.support.workers import WorkerPool

# Logistic regression weights for `compute_confidence_features`, from scripts/fit_spotting.py.
CONFIDENCE_WEIGHTS = 1.93, 1.99, 1.22, -3.46, 2.68
# And for `BackgroundModel.compute_features`, from scripts/fit_background.py, which fits them on GMM scores.
BACKGROUND_WEIGHTS = 4.23, 4.06, -4.13, 5.06, -2.64, -6.64, -1.11, -5.8, -3.45
# A discriminative scorer fits any speech better, so its intercept is lower.
_DISCRIMINATIVE_BACKGROUND_WEIGHTS = BACKGROUND_WEIGHTS[0] - 2.5, *BACKGROUND_WEIGHTS[1:]
_DEFICIT_INDEX = 3  # in the confidence features
_MIN_RESCORED_LOG_ODDS = -8.0  # a candidate below this is rejected without a second pass
_NEUTRAL_RESCORING_LOG_PROB = -4.5  # of a word in the second pass; a higher one raises the confidence
_ONSET_MARGIN_DB = 8.0  # a word's first frames are quieter than its vowel

_MIN_PAUSE_SECONDS = 0.25  # a shorter pause does not separate a command from other speech
_WINDOW_MARGIN_SECONDS = 0.2  # decoded again on each side of a command
_SHORT_SPAN_SECONDS = 1.0
_MIN_SEARCHED_SECONDS = 2.0  # a shorter segment is verified whole

# Endpointing timeouts in a stream, in addition to the lookahead:
_FINAL_TIMEOUT_SECONDS = 0.12  # after a sentence that cannot continue
_CONTINUATION_TIMEOUT_SECONDS = 0.21  # after one that can
_INCOMPLETE_TIMEOUT_SECONDS = 2.5  # after a part of a sentence


class CommandSpotter(Spotter):
    escape_cost = 4.0
    step_seconds = 0.12
    lookahead_seconds = 0.09

    def spot_segment(
        self, segment: SpeechSegment, speaker: SpeakerTransform | None, workers: WorkerPool, nbest: int
    ) -> list[Result]:
        """Return the commands in `segment`. If the search is skipped or finds none, verify the whole segment."""
        results = []
        if self._min_confidence and len(segment.frame_indices) >= count_feature_frames(_MIN_SEARCHED_SECONDS):
            results = super().spot_segment(segment, speaker, workers, nbest)
        request = VerificationRequest(segment, segment.frame_indices[[0, -1]], speaker, workers, nbest)
        return results or [self.verify_segment(request)]

    def verify_spans(
        self, spans: Sequence[CandidateSpan], speech_levels: SpeechLevels, verify_window: WindowVerifier
    ) -> list[Result]:
        """Verify each span with the speech adjacent to it. A rejected span is split at a pause and retried."""
        margin = self._acoustic.count_frames(_WINDOW_MARGIN_SECONDS)
        short_span_frames = self._acoustic.count_frames(_SHORT_SPAN_SECONDS)
        results = []
        tried_ranges = set()
        pending = list(reversed(spans))
        accepted_stop = -speech_levels.history_frame_count
        while pending:
            span = pending.pop()
            if span.start < accepted_stop:
                continue
            start, stop = self._extend_span(span, speech_levels)
            covers_enough_speech = stop - start < 2 * (span.stop - span.start) + short_span_frames
            if covers_enough_speech and (start, stop) not in tried_ranges:
                tried_ranges.add((start, stop))
                result = verify_window(VerificationWindow(max(start - margin, accepted_stop), stop + margin, span))
                if result.words:
                    results.append(result)
                    speech_levels.clear_frames(start, stop)
                    accepted_stop = stop
                    continue
            pending += reversed(self._split_span(span))
        return results

    def has_endpoint(self, span: CandidateSpan, speech_levels: SpeechLevels) -> bool:
        if span.is_complete:
            timeout_seconds = _CONTINUATION_TIMEOUT_SECONDS if span.can_continue else _FINAL_TIMEOUT_SECONDS
        else:
            timeout_seconds = _INCOMPLETE_TIMEOUT_SECONDS if span.is_last else _MIN_PAUSE_SECONDS
        onset_db = speech_levels.get_foreground_threshold_db(span.start, span.stop) - _ONSET_MARGIN_DB
        if speech_levels.lookahead_levels.max(initial=-np.inf) > onset_db:  # the speaker may be resuming
            timeout_seconds += _MIN_PAUSE_SECONDS
        _, speech_stop = self._extend_span(span, speech_levels)
        return len(speech_levels) - speech_stop >= self._acoustic.count_frames(timeout_seconds)

    def verify_segment(self, request: VerificationRequest) -> Result:
        """Decode the request's segment with the grammar, and return its sentence or `EMPTY_RESULT`.

        The sentence's confidence is a logistic regression on `compute_confidence_features`, adjusted by any second pass
        and capped by any background model's confidence. It must reach `min_confidence`.
        """
        decoder = self._grammar_decoder
        segment = decoder.encode_segment(request.segment)
        lattice, features = self.compute_confidence_features(segment, request.speaker, request.workers)
        if features is None:
            return EMPTY_RESULT
        log_odds = features @ CONFIDENCE_WEIGHTS
        if self._min_confidence and log_odds < _MIN_RESCORED_LOG_ODDS:
            return EMPTY_RESULT
        lattice = decoder.rescore_lattice(lattice, segment)
        min_log_prob = min(word.rescoring_log_prob for word in lattice.words)
        if min_log_prob != NOT_RESCORED:
            log_odds += min_log_prob - _NEUTRAL_RESCORING_LOG_PROB
        confidence = float(sigmoid(log_odds))
        if self.background_model and confidence >= self._min_confidence:
            deficit = features[_DEFICIT_INDEX] / self._feature_scale  # scaling would hide an encoder model's deficit
            hypothesis = Hypothesis(lattice.words, ~_find_low_energy_frames(segment), deficit)
            weights = BACKGROUND_WEIGHTS if self._acoustic.scorer.is_generative else _DISCRIMINATIVE_BACKGROUND_WEIGHTS
            confidence = min(confidence, self.background_model.compute_confidence(segment, hypothesis, weights))
        if confidence < self._min_confidence:
            return EMPTY_RESULT
        posteriors = Calibration().compute_confidences(lattice.words)  # against the grammar's other words
        word_confidences = [confidence * posterior for posterior in posteriors]
        return decoder.build_result(lattice, word_confidences, segment, request.nbest)

    def compute_confidence_features(
        self, segment: SpeechSegment, speaker: SpeakerTransform | None, workers: WorkerPool
    ) -> tuple[Lattice, np.ndarray | None]:
        """Return the grammar's lattice for `segment` and, if it has a complete sentence, the regression's input.

        That is: 1; the sentence's log-likelihood ratio to the full vocabulary's best path; the lowest such ratio of a
        word; the mean deficit; and whether the two paths have the same text. A ratio is divided by the square root of
        its frame count.
        """
        is_low_energy = self._acoustic.subsample(_find_low_energy_frames(segment))
        scores = self._grammar_decoder.compute_score_matrix(segment, speaker, workers)
        self._filler.add_filler_scores(scores, is_low_energy)
        lattice = self._grammar_decoder.search_scores([scores])
        if not (lattice.words and lattice.is_complete):
            return lattice, None
        full_lattice = self._full_decoder.search_scores([scores])
        deficits, ratios = self._compare_paths(lattice, full_lattice)
        starts, stops = np.array([(word.phone_boundaries[0], word.phone_boundaries[-1]) for word in lattice.words]).T
        lengths = np.maximum(stops - starts, 1)
        sentence_ratio = ratios[-1] / np.sqrt(max(lengths.sum(), np.count_nonzero(~is_low_energy)))
        min_word_ratio = ((ratios[stops] - ratios[starts]) / np.sqrt(lengths)).min()
        mean_deficit = (deficits[stops] - deficits[starts]).sum() / lengths.sum()
        full_text = self._full_decoder.vocabulary.format_units(full_lattice.units)
        if self.grammar.accepts_sentence(full_text.split()):  # then there is no other speech, whatever the scores
            sentence_ratio = max(sentence_ratio, 0)
            min_word_ratio = max(min_word_ratio, 0)
        is_same_text = full_text == self._grammar_decoder.vocabulary.format_units(lattice.units)
        agreement = is_same_text * self._out_of_grammar_fraction
        return lattice, np.array([1, sentence_ratio, min_word_ratio, mean_deficit, agreement])

    def _split_span(self, span: CandidateSpan) -> list[CandidateSpan]:
        """Return the parts of `span` before and after its longest pause, or none if that pause is too short."""
        lengths = span.pause_lengths
        index = find_best_pause(range(len(lengths)), lengths, min_score=self._acoustic.count_frames(_MIN_PAUSE_SECONDS))
        return [] if index is None else [span.slice_words(0, index + 1), span.slice_words(index + 1)]

    def _extend_span(self, span: CandidateSpan, speech_levels: SpeechLevels) -> tuple[int, int]:
        """Return `span`'s (start, stop) frames, extended over adjacent foreground speech."""
        count_frames = self._acoustic.count_frames
        pause_after = count_frames(self._separating_pause_seconds)
        is_short = span.stop - span.start < count_frames(_SHORT_SPAN_SECONDS)  # so it may be the end of a sentence
        pause_before = count_frames(2 * _MIN_PAUSE_SECONDS) if is_short else pause_after
        by_level = bool(self.background_model)  # a user's model may score speech outside its vocabulary as silence
        return speech_levels.extend_span(span.start, span.stop, pause_before, pause_after, by_level=by_level)

    @cached_property
    def _separating_pause_seconds(self) -> float:
        """The silence that separates a command from other speech.

        With a user's model, a word loop matches almost any clause of an unrelated sentence, so it needs more.
        """
        is_word_loop = all(self.grammar.accepts_sentence([word, word]) for word in self.grammar.words)
        return 2 * _MIN_PAUSE_SECONDS if self.background_model and is_word_loop else _MIN_PAUSE_SECONDS

    @cached_property
    def _out_of_grammar_fraction(self) -> float:
        """The fraction of the full vocabulary that the grammar lacks. At 0, their agreement is uninformative."""
        vocabulary = self._full_decoder.vocabulary
        shared_count = len(set(self.grammar.words).intersection(vocabulary.words))
        return 1 - shared_count / (len(vocabulary.words) + len(vocabulary.pieces))


def _find_low_energy_frames(segment: SpeechSegment) -> np.ndarray:
    """Return a mask of the feature frames that are far quieter than the loudest speech in `segment`."""
    levels_db = compute_levels_db(segment.cepstra)
    syllable_levels_db = apply_max_filter(levels_db, count_feature_frames(SYLLABLE_RADIUS_SECONDS))
    return (syllable_levels_db < levels_db.max() - LOW_ENERGY_MARGIN_DB) | segment.is_quiet
