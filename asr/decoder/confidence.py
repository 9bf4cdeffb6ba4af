"""Word confidence: a recognized word, and the calibrated probability that it is correct.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NOT_RESCORED = 0.0  # the `rescoring_log_prob` of a word that had no second pass

_CONTEXT_WORDS = 6  # on each side
_FEATURE_COUNT = 8


class WordHypothesis(NamedTuple):
    units: list[int]  # its index in the vocabulary, or those of the pieces that spell it
    phones: list[int]
    phone_boundaries: list[int]  # the search frame at which each phone starts, and the one at which the last ends
    posterior: float  # the probability mass of the lattice's paths that have this word here
    # The mean over its frames, with or without the adjacent pauses, whichever is higher.
    log_likelihood_deficit: float
    rescoring_log_prob: float = NOT_RESCORED  # from the second pass


class Calibration(NamedTuple):
    """A logistic regression of word correctness. `scripts/english/calibration.py` fits it for the English models."""

    coefficients: tuple[float, ...] = (-0.05, 0.84, *[0.0] * (_FEATURE_COUNT - 2))  # for `compute_confidence_features`

    def compute_confidences(self, words: Sequence[WordHypothesis]) -> list[float]:
        return sigmoid(compute_confidence_features(words) @ self.coefficients).tolist()


def compute_confidence_features(words: Sequence[WordHypothesis]) -> np.ndarray:
    """Return the regression's features for each of `words`, (words, 8).

    They are 1; the word's log odds, deficit, rescoring score and log phone count; and the mean posterior, deficit and
    rescoring score of its context. In music or another language, only isolated words score well by chance.
    """
    scores = [(word.posterior, word.log_likelihood_deficit, word.rescoring_log_prob) for word in words]
    features = []
    for index, word in enumerate(words):
        context = scores[max(index - _CONTEXT_WORDS, 0) : index + _CONTEXT_WORDS + 1]
        context_means = [sum(column) / len(context) for column in zip(*context, strict=True)]
        log_odds = math.log((word.posterior + 0.002) / (1.002 - word.posterior))
        rescoring_score = -math.log(0.01 - word.rescoring_log_prob)
        log_length = math.log(len(word.phones))
        features.append([1, log_odds, word.log_likelihood_deficit, rescoring_score, log_length, *context_means])
    return np.array(features).reshape(-1, _FEATURE_COUNT)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)
