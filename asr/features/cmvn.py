"""Cepstral mean normalization (CMVN), which removes the frequency response of the microphone and the room.

The variance needs no step of its own, as the projection that follows scales every feature.
"""

from collections.abc import Sequence

import numpy as np

from asr.features.mfcc import MEL_BAND_COUNT

LEVEL_TOLERANCE_DB = 8.0  # one speaker's sentences differ by less than this, and the models are trained on that range

_SPEECH_RANGE_DB = 30.0  # below the peak level
_DB_PER_C0 = np.float32(MEL_BAND_COUNT**-0.5)  # converts the first cepstral coefficient to the bands' mean level


def compute_loudness_weights(cepstra: np.ndarray) -> np.ndarray:
    """Return a weight in [0, 1] for each frame, which ramps up over the 10 dB around the bottom of the speech range."""
    levels_db = cepstra[:, 0] * _DB_PER_C0
    peak_db = np.sort(levels_db)[-5:][0]  # the fifth loudest frame, to ignore a click
    return np.minimum(np.maximum((levels_db - (peak_db - _SPEECH_RANGE_DB - 5)) / 10, 0), 1)


def compute_cmvn_stats(cepstra: np.ndarray) -> np.ndarray:
    """Return the loudness-weighted sum of `cepstra`, then the total weight: shape (41,).

    The weights make the mean independent of the amount of silence.
    """
    weights = compute_loudness_weights(cepstra)
    return np.concatenate([weights @ cepstra, weights.sum(keepdims=True)], dtype=np.float64)


def compute_mean_from_stats(stats: np.ndarray) -> np.ndarray:
    """Return the cepstral mean, (..., 40), of `stats` from `compute_cmvn_stats`, (..., 41)."""
    return (stats[..., :-1] / stats[..., -1:]).astype(np.float32)


def compute_utterance_mean(cepstra: np.ndarray) -> np.ndarray:
    """Return the cepstral mean of one utterance, for when its speaker has no other data."""
    return compute_mean_from_stats(compute_cmvn_stats(cepstra))


def match_level(cepstra: np.ndarray, mean: np.ndarray, tolerance_db: float = 0.0) -> np.ndarray:
    """Apply the gain that gives `cepstra` the level of the cepstral `mean`, unless it is within `tolerance_db`."""
    c0_shift = mean[0] - compute_utterance_mean(cepstra)[0]
    if abs(c0_shift) * _DB_PER_C0 <= tolerance_db:
        return cepstra
    return cepstra + c0_shift * np.eye(MEL_BAND_COUNT, dtype=np.float32)[0]


def equalize_levels(utterances: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the cepstra of `utterances`, with those far from the median level brought to that level."""
    if len(utterances) == 1:
        return list(utterances)
    median = np.quantile(list(map(compute_utterance_mean, utterances)), 0.5, axis=0, method="higher")
    return [match_level(cepstra, median, LEVEL_TOLERANCE_DB) for cepstra in utterances]


def compute_speaker_mean(utterance_stats: Sequence[np.ndarray]) -> np.ndarray:
    """Pool `utterance_stats` into one cepstral mean. An utterance far below the median level has no speech to count."""
    stats = np.array(utterance_stats)
    levels_db = compute_mean_from_stats(stats)[:, 0] * _DB_PER_C0
    min_level_db = np.sort(levels_db)[len(stats) // 2] - _SPEECH_RANGE_DB
    return compute_mean_from_stats(stats[levels_db >= min_level_db].sum(axis=0))
