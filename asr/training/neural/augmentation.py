"""Data augmentation for the TDNN: tempo, VTLP, reverberation, noise, band limiting and SpecAugment-style masking.

All of it acts on log mel levels in decibels after CMVN, so the speaker's mean spectrum is zero. Tempo perturbation plus
vocal tract length perturbation (VTLP) is used instead of speed perturbation, which would resample the audio.
"""

import numpy as np
from numpy.random import Generator

from asr.features.bandwidth import extend_bandwidth
from asr.features.cmvn import compute_utterance_mean
from asr.features.mfcc import FRAME_RATE, MEL_BAND_COUNT, get_dct_matrix
from asr.support.compiled import kernel

MAX_LOG_TEMPO = 0.12
MAX_WARP_BANDS = 1.0
NOISE_PROBABILITY = 0.25
NOISE_RANGE_DB = -30, -5
REVERB_PROBABILITY = 0.1
RT60_RANGE_SECONDS = 0.15, 0.7
BAND_LIMIT_PROBABILITY = 0.25
TELEPHONE_BAND_COUNT = 31  # the bands under 4 kHz, in a 16 kHz model
COLORATION_DB = 1.0
MAX_MASKED_BANDS = 4
CMVN_PIECE_RANGE_FRAMES = 30, 110

_FLOOR_DB = -50.0
_BAND_INDICES = np.arange(MEL_BAND_COUNT)
_LOG_POWER_PER_DB = np.float32(np.log(10) / 10)


def augment_cepstra(
    cepstra: np.ndarray, labels: np.ndarray, rng: Generator, *, degrade: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return randomly perturbed `cepstra` (after CMVN), and their frames' `labels` at the new tempo.

    Unless `degrade` is true, there is no reverberation, noise or band limiting.
    """
    dct_matrix = get_dct_matrix()
    offset = rng.uniform(0, min(2, len(cepstra)))
    tempo = np.exp(MAX_LOG_TEMPO * rng.uniform(-1, 1))
    frames = np.arange(offset, len(cepstra), tempo).astype(np.int64)
    levels = cepstra[frames] @ (dct_matrix.T @ _sample_warp_matrix(rng))

    has_noise = rng.random() < NOISE_PROBABILITY
    has_reverb = rng.random() < REVERB_PROBABILITY
    if degrade and (has_noise or has_reverb):
        original_mean = _compute_mean_levels(levels)
        powers = np.exp(levels * _LOG_POWER_PER_DB)
        if has_reverb:
            decay_per_frame = 10 ** (-6 / (rng.uniform(*RT60_RANGE_SECONDS) * FRAME_RATE))
            _add_reverb(powers, decay_per_frame, rng.uniform(0.05, 1))
        if has_noise:
            noise_spectrum = rng.uniform(*NOISE_RANGE_DB) + _sample_smooth_spectrum(rng, 6)
            noise_levels = noise_spectrum + 2.5 * rng.standard_normal(levels.shape, np.float32)
            powers += np.exp(noise_levels * _LOG_POWER_PER_DB)
        levels = np.log(powers) / _LOG_POWER_PER_DB
        levels += original_mean - _compute_mean_levels(levels)
    levels += _sample_smooth_spectrum(rng, COLORATION_DB)

    if degrade and rng.random() < BAND_LIMIT_PROBABILITY:
        original_mean = _compute_mean_levels(levels)
        simulate_channel = _simulate_telephone if rng.random() < 0.6 else _simulate_codec
        simulate_channel(levels, rng)
        levels = extend_bandwidth(levels @ dct_matrix) @ dct_matrix.T
        levels += original_mean - _compute_mean_levels(levels)
    _mask_bands(levels, rng)
    return levels @ dct_matrix, labels[frames]


def apply_piecewise_cmvn(cepstra: np.ndarray, rng: Generator) -> np.ndarray:
    """Normalize pieces of a word or two separately, as in very short recordings, whose mean depends on the words."""
    cuts = np.cumsum(rng.integers(*CMVN_PIECE_RANGE_FRAMES, len(cepstra) // CMVN_PIECE_RANGE_FRAMES[0]))
    pieces = np.split(cepstra, cuts[cuts < len(cepstra)])
    return np.concatenate([piece - compute_utterance_mean(piece) for piece in pieces])


def _simulate_telephone(levels: np.ndarray, rng: Generator) -> None:
    """Apply a cutoff at 3.4 to 4 kHz and a high-pass slope, in place."""
    levels[:, TELEPHONE_BAND_COUNT - rng.integers(3) :] = _FLOOR_DB
    levels -= (rng.uniform(-2, 5) - _BAND_INDICES).clip(0).astype(np.float32) * 16
    np.maximum(levels, _FLOOR_DB, out=levels)


def _simulate_codec(levels: np.ndarray, rng: Generator) -> None:
    """Apply a low bit rate's cutoff, and its spectral holes of 4 frames by 2 bands in the upper half, in place."""
    cells = rng.random((len(levels) // 4 + 1, MEL_BAND_COUNT // 2))
    cells = cells.repeat(4, axis=0).repeat(2, axis=1)[: len(levels)]
    is_hole = cells < rng.uniform(0, 0.35) * (2 * _BAND_INDICES / MEL_BAND_COUNT - 1)
    levels -= is_hole * np.float32(rng.uniform(10, 30))
    levels[:, rng.integers(TELEPHONE_BAND_COUNT, MEL_BAND_COUNT) :] = _FLOOR_DB


def _sample_warp_matrix(rng: Generator) -> np.ndarray:
    """Return a (bands, bands) piecewise linear frequency warp, for vocal tract length perturbation (VTLP)."""
    knot_shifts = MAX_WARP_BANDS * (rng.uniform(-1, 1) * np.array([0.2, 0.7, 1, 1]) + rng.uniform(-0.3, 0.3, 4))
    shifts = np.interp(_BAND_INDICES, np.linspace(0, MEL_BAND_COUNT, 4), knot_shifts)
    source_bands = (_BAND_INDICES + shifts).clip(0, MEL_BAND_COUNT - 1)
    return (1 - np.abs(_BAND_INDICES[:, None] - source_bands)).clip(0).astype(np.float32)


def _sample_smooth_spectrum(rng: Generator, std_db: float) -> np.ndarray:
    spectrum = get_dct_matrix()[:, :6] @ rng.standard_normal(6, np.float32)
    return spectrum * np.float32(std_db * np.sqrt(MEL_BAND_COUNT / 6))


def _compute_mean_levels(levels: np.ndarray) -> np.ndarray:
    return get_dct_matrix() @ compute_utterance_mean(levels @ get_dct_matrix())


def _mask_bands(levels: np.ndarray, rng: Generator) -> None:
    """Zero two short ranges of bands in each second, in place, so that the net relies on no single band."""
    for start in range(0, len(levels), FRAME_RATE):
        for center, width in rng.integers([MEL_BAND_COUNT, MAX_MASKED_BANDS + 1], size=(2, 2)):
            levels[start : start + FRAME_RATE, max(center - width // 2, 0) : center + (width + 1) // 2] = 0


@kernel
def _add_reverb(powers: np.ndarray, decay_per_frame: float, gain: float) -> None:
    """Apply a one-pole filter to each band, in place. `scipy.signal.lfilter` would do, but is slow to import."""
    tail = np.zeros(powers.shape[1])
    for t in range(len(powers)):
        for band in range(len(tail)):
            direct = powers[t, band]
            powers[t, band] += gain * tail[band]
            tail[band] = decay_per_frame * tail[band] + (1 - decay_per_frame) * direct
