"""Fitting the logistic regression that calibrates word confidences (`asr/decoder/confidence.py`)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.optimize import minimize

from asr.audio import AudioSource, open_channels
from asr.decoder.confidence import Calibration, compute_confidence_features
from asr.model.record import Model
from asr.recognizer import Recognizer
from asr.support.workers import WorkerPool
from asr.text.tokenizer import split_hyphenated_words, tokenize_transcript

LabelledAudio = tuple[AudioSource, str]  # the reference is empty for music and for other languages

_RIDGE_PENALTY = 0.1


def calibrate_model(
    model: Model, weighted_sets: Sequence[tuple[float, Sequence[LabelledAudio]]], workers: WorkerPool
) -> Model:
    """Return `model` with a fitted calibration. Each set has a total weight, whatever its number of words."""
    label_words = partial(_label_words, Recognizer(model), workers)
    examples = []
    example_weights = []
    for set_weight, recordings in weighted_sets:
        set_examples = list(chain.from_iterable(workers.map(label_words, recordings)))
        examples += set_examples
        example_weights += [set_weight / len(set_examples)] * len(set_examples)
    features, is_correct = map(np.array, zip(*examples, strict=True))
    weights = np.array(example_weights)
    return replace(
        model, calibration=Calibration(fit_logistic_regression(features, is_correct, weights / weights.mean()))
    )


def fit_logistic_regression(features: np.ndarray, is_correct: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    """Return the coefficients of a weighted logistic regression. The first is the intercept, and has no penalty."""

    def compute_loss(w: np.ndarray) -> float:
        return weights @ np.logaddexp(0, (1 - 2 * is_correct) * (features @ w)) + _RIDGE_PENALTY * w[1:] @ w[1:]

    return tuple(minimize(compute_loss, np.zeros(features.shape[1])).x.round(2).tolist())


def _label_words(
    recognizer: Recognizer, workers: WorkerPool, recording: LabelledAudio
) -> list[tuple[np.ndarray, bool]]:
    """Return the confidence features of each recognized word, and whether the word is correct."""
    audio, reference = recording
    front_end = recognizer.model.acoustic.front_end
    decoder = recognizer.decoder
    blocks = open_channels(audio, front_end.sample_rate)
    segments = chain.from_iterable(front_end.segment_audio(blocks, max_seconds=decoder.max_segment_seconds))
    words_by_segment = [decoder.generate_lattice(segment, None, workers).words for segment in segments]
    hypothesis = [recognizer.vocabulary.format_units(word.units) for word in chain.from_iterable(words_by_segment)]
    edits = Levenshtein.editops(hypothesis, split_hyphenated_words(tokenize_transcript(reference)))
    error_indices = {edit.src_pos for edit in edits if edit.tag != "insert"}
    features = chain.from_iterable(map(compute_confidence_features, words_by_segment))
    return [(word_features, index not in error_indices) for index, word_features in enumerate(features)]
