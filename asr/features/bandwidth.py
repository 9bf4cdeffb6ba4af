"""Bandwidth extension: estimates for the mel bands that a telephone line or a codec has removed.

A model that was trained on wideband audio takes a constant band as evidence. A band that follows the level of its
neighbours biases the scores far less.
"""

import numpy as np

from asr.features.cmvn import compute_utterance_mean
from asr.features.mfcc import MEL_BAND_COUNT, get_dct_matrix
from asr.support.compiled import kernel

# A band is missing if its peak level is this far below the median band's, and its range is under this fraction of the
# median range.
_MIN_ATTENUATION_DB = 20.0
_MAX_RANGE_RATIO = 0.6
_MAX_NOTCH_DB = 9.0  # a codec that drops the top bands also leaves notches below them, which are filled to this depth
_NEIGHBOR_COUNT = 3


def extend_bandwidth(cepstra: np.ndarray) -> np.ndarray:
    """Return `cepstra`, (frames, 40), with the missing bands estimated, or `cepstra` itself if it has the top band."""
    sorted_levels = np.sort(cepstra[:: 1 + len(cepstra) // 100] @ get_dct_matrix().T, axis=0)
    decile = len(sorted_levels) // 10
    peaks = sorted_levels[-1 - decile]
    ranges = peaks - sorted_levels[decile]
    is_attenuated = peaks < np.sort(peaks)[MEL_BAND_COUNT // 2] - _MIN_ATTENUATION_DB
    is_missing = is_attenuated & (ranges < _MAX_RANGE_RATIO * np.sort(ranges)[MEL_BAND_COUNT // 2])
    if not is_missing[-1]:
        return cepstra
    mean = compute_utterance_mean(cepstra)
    levels = (cepstra - mean) @ get_dct_matrix().T
    _fill_missing_bands(levels, is_missing)
    return levels @ get_dct_matrix() + mean


@kernel
def _fill_missing_bands(levels: np.ndarray, is_missing: np.ndarray) -> None:
    """Set each missing band of `levels` to the mean of its inner neighbours, from the middle band outward."""
    for frame in levels:
        for band in range(MEL_BAND_COUNT // 2, MEL_BAND_COUNT):
            lower_mean = _average_neighbors(frame, band - _NEIGHBOR_COUNT)
            frame[band] = lower_mean if is_missing[band] else max(frame[band], lower_mean - _MAX_NOTCH_DB)
        for band in range(MEL_BAND_COUNT // 4, -1, -1):
            if is_missing[band]:
                frame[band] = _average_neighbors(frame, band + 1)


@kernel(allocates=False)
def _average_neighbors(frame: np.ndarray, start_band: int) -> np.float32:
    total = np.float32(0)
    for offset in range(_NEIGHBOR_COUNT):
        total += frame[start_band + offset]
    return total / np.float32(_NEIGHBOR_COUNT)
