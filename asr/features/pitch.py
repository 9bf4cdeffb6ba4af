"""Pitch (F0) features for tone languages. MFCCs discard the pitch by design.

A voiced frame's autocorrelation peaks at the pitch period. Viterbi finds a smooth track through those peaks, which also
interpolates across unvoiced frames (after Ghahremani and others, 2014).
"""

from functools import cache

import numpy as np
import soxr

from asr.features.envelope import compute_moving_mean
from asr.features.mfcc import FRAME_RATE
from asr.support.compiled import kernel

PITCH_FEATURE_COUNT = 3

_CANDIDATES_HZ = np.geomspace(60, 400, 64)
_NORMALIZATION_WINDOW_FRAMES = 151, 41  # about a phrase, and about the adjacent syllables
_SAMPLE_RATE = 2000  # the low harmonics are enough
_WINDOW_SAMPLES = 100  # 50 ms, which is three of the longest periods
_FFT_SIZE = 160
_BALLAST = 0.05  # this fraction of the mean level is added to the divisor, so that a faint hum is not voiced
_OCTAVE_BIAS = 0.002  # per candidate below the highest, as a signal also repeats after two periods
_JUMP_COST = 0.012  # times the square of a jump between frames, in candidates
_MAX_JUMP = 6  # between frames, in candidates


def compute_pitch_features(samples: np.ndarray, sample_rate: int, frame_indices: np.ndarray) -> np.ndarray:
    """Return the features of `frame_indices`, with shape (frames, 3).

    The first two are the pitch in semitones, relative to its voicing-weighted mean over a long and a short window. The
    third is the voicing.
    """
    pitch_hz, voicing = track_pitch(samples, sample_rate, frame_indices)
    semitones = compute_moving_mean(12 * np.log2(pitch_hz), 3)
    weights = voicing**3 + 1e-6
    relative_pitches = [
        semitones - compute_moving_mean(weights * semitones, window) / compute_moving_mean(weights, window)
        for window in _NORMALIZATION_WINDOW_FRAMES
    ]
    return np.column_stack([*relative_pitches, 10 * voicing]).astype(np.float32)


def track_pitch(samples: np.ndarray, sample_rate: int, frame_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pitch in Hz at each of `frame_indices`, and its voicing, from 0 to about 1."""
    resampled = soxr.resample(samples, sample_rate, _SAMPLE_RATE, "LQ")
    padded = np.pad(resampled, (_WINDOW_SAMPLES // 2, _WINDOW_SAMPLES))
    start_samples = frame_indices * _SAMPLE_RATE // FRAME_RATE
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW_SAMPLES)[start_samples]
    window, high_pass, autocorrelation_matrix = _build_tables()
    # Magnitudes instead of powers, so that one harmonic on a formant cannot dominate.
    spectra = np.abs(np.fft.rfft(frames * window, _FFT_SIZE, norm="forward")) * high_pass
    levels = spectra.sum(axis=1, keepdims=True)
    correlations = spectra @ autocorrelation_matrix / (levels + _BALLAST * levels.mean() + 1e-20)
    track = _find_best_track(correlations)
    return _CANDIDATES_HZ[track], correlations[np.arange(len(track)), track].clip(0)


@cache
def _build_tables() -> tuple[np.ndarray, ...]:
    """Return the window, a high-pass filter, and the matrix from a spectrum to each candidate's autocorrelation."""
    window = np.hanning(_WINDOW_SAMPLES)
    bins_hz = np.fft.rfftfreq(_FFT_SIZE, 1 / _SAMPLE_RATE)
    cosines = np.cos(2 * np.pi * bins_hz[:, None] / _CANDIDATES_HZ)
    window_spectrum = np.abs(np.fft.rfft(window, _FFT_SIZE)) ** 2
    taper = np.sqrt(window_spectrum @ cosines / window_spectrum.sum())  # the window itself attenuates long lags
    bias = 1 - _OCTAVE_BIAS * np.arange(len(_CANDIDATES_HZ))[::-1]
    high_pass = (bins_hz / _CANDIDATES_HZ[0]).clip(max=1) ** 2
    return tuple(table.astype(np.float32) for table in (window, high_pass, cosines / taper * bias))


@kernel
def _find_best_track(scores: np.ndarray) -> np.ndarray:
    """Return each frame's candidate index on the Viterbi path through `scores`, (frames, candidates).

    δ_t(j) = max over |i − j| ≤ _MAX_JUMP of [δ_{t-1}(i) − _JUMP_COST (i − j)²] + scores[t, j]
    """
    frame_count, candidate_count = scores.shape
    # δ_t(j) is `delta[t + 1, _MAX_JUMP + j]`. Row 0 is δ before the first frame, and the columns of padding on both
    # sides make bounds checks unnecessary.
    delta = np.full((frame_count + 1, candidate_count + 2 * _MAX_JUMP), -1e30, np.float32)
    delta[0].fill(0)
    for t in range(frame_count):
        current = delta[t + 1, _MAX_JUMP:]
        for jump in range(-_MAX_JUMP, _MAX_JUMP + 1):
            previous = delta[t, _MAX_JUMP + jump :]  # previous[j] is δ_{t-1}(j + jump)
            cost = np.float32(_JUMP_COST * jump * jump)
            for j in range(np.uint64(candidate_count)):  # unsigned, so that Numba omits the check for a negative index
                current[j] = max(current[j], previous[j] - cost + scores[t, j])

    # The backtrace recomputes each maximum instead of storing backpointers. Its indices are columns of `delta`.
    track = np.empty(frame_count, np.int64)
    column = int(np.argmax(delta[frame_count]))
    for t in range(frame_count - 1, -1, -1):
        track[t] = column - _MAX_JUMP
        best = column
        for source in range(column - _MAX_JUMP, column + _MAX_JUMP + 1):
            source_score = delta[t, source] - _JUMP_COST * (source - column) ** 2
            if source_score > delta[t, best] - _JUMP_COST * (best - column) ** 2:
                best = source
        column = best
    return track
