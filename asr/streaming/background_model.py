"""The background model: the bundled English recognizer, as a second verifier for a model that a user trained.

A model that was trained on a few commands maps any speech to its own words or to silence, and scores it about as well
as a command by a new speaker. The bundled model shows, in any language, where the speech is. In English it also shows
which words were spoken. The two models may have different frame rates, so they are compared on feature frames.
"""

from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.speech_detector import remove_non_speech, score_with_bundled_model
from asr.decoder.confidence import WordHypothesis, sigmoid
from asr.decoder.decoder import Decoder
from asr.features.frontend import SpeechSegment
from asr.features.mfcc import FRAME_RATE

_MAX_SECONDS = 4.0  # longer hypotheses get no more weight, as their errors are correlated


class Hypothesis(NamedTuple):
    """The words that the user's model proposes for a part of a segment."""

    words: Sequence[WordHypothesis]
    is_scored: np.ndarray  # (feature frames,) where the background model's words are compared with `words`
    log_likelihood_deficit: float  # per frame, below the best state


class _BackgroundPath(NamedTuple):
    """The background model's best path. Each array has a value for every feature frame of the segment."""

    phones: list[str]  # those whose midpoint is a scored frame
    is_word: np.ndarray
    is_in_grammar: np.ndarray
    confidences: np.ndarray


class BackgroundModel:
    """Verifies hypotheses by logistic regression on a comparison with the bundled model. It is thread-safe."""

    def __init__(self, decoder: Decoder, acoustic: AcousticModel, words: Container[str]) -> None:
        """`decoder` is the bundled model's, `acoustic` is the user's model, and `words` are the grammar's."""
        self._decoder = decoder
        self._acoustic = acoustic
        self._grammar_words = words
        self._has_english_phones = set(acoustic.phones) <= set(decoder.acoustic.phones)

    def compute_confidence(self, segment: SpeechSegment, hypothesis: Hypothesis, weights: Sequence[float]) -> float:
        """Return the probability that the speech is in the grammar's vocabulary, under the regression `weights`."""
        # In a stream, candidates come straight from the first pass, with no speech detector before it.
        if remove_non_speech(segment, self._acoustic.front_end.sample_rate, lambda: self._decoder.acoustic) is None:
            return 0.0
        return float(sigmoid(self.compute_features(segment, hypothesis) @ weights))

    def compute_features(self, segment: SpeechSegment, hypothesis: Hypothesis) -> np.ndarray:
        """Return the regression's input: 1, then features that are scaled by the square root of the speech duration."""
        from rapidfuzz.distance import Levenshtein  # imported late, to keep start-up fast

        background = self._decode_segment(segment, hypothesis.is_scored)
        factor = self._acoustic.subsampling_factor
        is_hypothesized = np.zeros(len(segment.frame_indices), bool)
        for word in hypothesis.words:
            is_hypothesized[factor * word.phone_boundaries[0] : factor * word.phone_boundaries[-1]] = True
        phones = [self._acoustic.phones[phone] for word in hypothesis.words for phone in word.phones]
        durations = np.concatenate([np.diff(word.phone_boundaries) for word in hypothesis.words]).clip(1)
        is_speech = background.is_word & hypothesis.is_scored
        speech_count = max(int(is_speech.sum()), 1)

        similarity = Levenshtein.normalized_similarity(phones, background.phones) * self._has_english_phones
        in_grammar_confidence = background.confidences[is_speech & background.is_in_grammar].sum() / speech_count
        out_of_grammar_confidence = background.confidences[is_speech & ~background.is_in_grammar].sum() / speech_count
        features = [
            1,
            self._has_english_phones,
            max(in_grammar_confidence, similarity),
            out_of_grammar_confidence * (1 - similarity),
            np.count_nonzero(is_speech & ~is_hypothesized) / speech_count,  # speech that was decoded as silence
            np.mean(~background.is_word[is_hypothesized]),  # non-speech that was decoded as words
            hypothesis.log_likelihood_deficit,
            np.log(durations).std(),  # wrong words have both very short and very long phones
        ]
        seconds = min(int(np.sum(is_speech | is_hypothesized)) / FRAME_RATE, _MAX_SECONDS)
        return np.append(1, np.sqrt(seconds) * np.array(features))

    def _decode_segment(self, segment: SpeechSegment, is_scored: np.ndarray) -> _BackgroundPath:
        bundled = self._decoder.acoustic
        words = self._decoder.search_scores(
            score_with_bundled_model(bundled, segment, self._acoustic.front_end.sample_rate)
        ).words
        frame_count = len(segment.frame_indices)
        path = _BackgroundPath([], np.zeros(frame_count, bool), np.zeros(frame_count, bool), np.zeros(frame_count))
        for word, confidence in zip(words, self._decoder.calibration.compute_confidences(words), strict=True):
            boundaries = [min(bundled.subsampling_factor * frame, frame_count) for frame in word.phone_boundaries]
            frames = slice(boundaries[0], boundaries[-1])
            path.is_word[frames] = True
            path.is_in_grammar[frames] = self._decoder.vocabulary.format_units(word.units) in self._grammar_words
            path.confidences[frames] = confidence
            for phone, (start, stop) in zip(word.phones, pairwise(boundaries), strict=False):
                if is_scored[(start + stop - 1) // 2]:
                    path.phones.append(bundled.phones[phone])
        return path
