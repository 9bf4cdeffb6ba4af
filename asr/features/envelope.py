"""Loudness envelopes, and the filters over time that VAD, level detection, channel separation and pitch share."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# A sound counts as speech only if it is this far above the noise floor for this long.
MIN_SPEECH_SNR_DB = 8.0
MIN_SPEECH_SECONDS = 0.3
SYLLABLE_WINDOW_FRAMES = 12  # a smoothing window that keeps syllables apart

_SMOOTHING_FRAMES = 9


def compute_loudness_db(powers: np.ndarray, window_frames: int) -> np.ndarray:
    """Return the loudness of each frame of mel `powers`, smoothed with a Hann window of `window_frames`.

    The cube root keeps one strong band from masking the others.
    """
    smoothed = np.convolve(np.cbrt(powers).sum(axis=1), np.hanning(window_frames))
    return 30 * np.log10(smoothed[window_frames // 2 :][: len(powers)] + 1e-9)


def compute_smoothed_level_db(cepstra: np.ndarray) -> np.ndarray:
    """Return the mean level of the mel bands at each frame, averaged over about 0.1 s."""
    return compute_moving_sum(cepstra[:, 0], 1 / _SMOOTHING_FRAMES / np.sqrt(cepstra.shape[1]))


def compute_moving_sum(values: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Return `scale` times the sum of `values` over about 0.1 s around each frame, with the edges repeated."""
    return np.convolve(np.pad(values, _SMOOTHING_FRAMES // 2, "edge"), np.full(_SMOOTHING_FRAMES, scale), "valid")


def compute_moving_mean(values: np.ndarray, window_frames: int, *, repeat_edges: bool = False) -> np.ndarray:
    """Average `values` along axis 0, in float64, over a centered window of an odd number of frames.

    Without `repeat_edges`, the window is truncated at the edges, and `values` must be one-dimensional.
    """
    radius = window_frames // 2
    indices = np.arange(-radius - 1, len(values) + radius)
    padded = values.take(indices, axis=0, mode="clip")  # on a short utterance, `np.pad` is several times as slow
    frame_counts: int | np.ndarray = window_frames
    if not repeat_edges:
        padded[: radius + 1] = padded[len(padded) - radius :] = 0
        left_counts = np.minimum(np.arange(len(values)), radius)
        frame_counts = left_counts + 1 + left_counts[::-1]
    sums = padded.cumsum(axis=0, dtype=np.float64)
    return (sums[window_frames:] - sums[:-window_frames]) / frame_counts


def apply_max_filter(values: np.ndarray, radius: int) -> np.ndarray:
    """Return the maximum of `values` within `radius` frames of each frame. On a mask, this is dilation."""
    return sliding_window_view(np.pad(values, radius, mode="edge"), 2 * radius + 1).max(axis=1)


def find_runs(mask: np.ndarray) -> list[slice]:
    """Return a slice for each run of true values in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(map(slice, edges[::2], edges[1::2], strict=True))
