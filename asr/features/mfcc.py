"""Mel-frequency cepstral coefficients (MFCCs). Feature frame `t` is centered at `t / FRAME_RATE` seconds.

The filter bank and the DCT matrix are built here, and tested against librosa and SciPy. Importing either library would
add half a second or more to every start of `asr recognize`, and building both tables takes about a millisecond.
"""

from functools import cache

import numpy as np

from asr.audio.samples import convert_to_mono, validate_sample_rate
from asr.support.compiled import kernel

FRAME_RATE = 100  # feature frames per second; the search has its own rate, `AcousticModel.frame_rate`
WINDOW_SECONDS = 0.025
MEL_BAND_COUNT = 40
MIN_FREQUENCY_HZ = 20.0
DYNAMIC_RANGE_DB = 80.0  # band powers are floored at this distance below the maximum

_MIN_POWER = 1e-20
_BLOCK_FRAMES = 128  # the spectra of one block fit in the processor's cache


def mfcc(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return 40 MFCCs for every 10 ms of `samples`, which may have any numeric type and several channels.

    >>> mfcc(np.zeros(16000), 16000).shape
    (101, 40)
    """
    return compute_cepstra(compute_mel_powers(convert_to_mono(samples), validate_sample_rate(sample_rate)))


def count_feature_frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)


def compute_mel_powers(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the mel filter bank energies (fbank) of mono `samples`, with shape (frames, 40)."""
    window = _build_window(sample_rate)
    filters, start_bins, stop_bins = _build_sparse_filters(sample_rate)
    powers = np.empty((1 + len(samples) * FRAME_RATE // sample_rate, MEL_BAND_COUNT), np.float32)
    for start_frame in range(0, len(powers), _BLOCK_FRAMES):
        block = powers[start_frame : start_frame + _BLOCK_FRAMES]
        frames = _extract_frames(samples, window, sample_rate, start_frame, len(block))
        # With norm="forward", NumPy stays in single precision, which is several times as fast.
        _apply_filters(np.fft.rfft(frames, norm="forward"), filters, start_bins, stop_bins, block)
    return powers


def compute_cepstra(powers: np.ndarray) -> np.ndarray:
    """Convert mel `powers`, (frames, 40), to decibels and apply the DCT."""
    floor = max(float(powers.max()) * 10 ** (-DYNAMIC_RANGE_DB / 10), _MIN_POWER)
    floored = np.maximum(powers, floor)
    return np.log10(floored, out=floored) @ (10 * get_dct_matrix())


@cache
def build_mel_filter_bank(sample_rate: int) -> np.ndarray:
    """Return triangular filters, (FFT bins, 40), evenly spaced on the HTK mel scale up to the Nyquist frequency."""
    edges_hz = np.geomspace(700 + MIN_FREQUENCY_HZ, 700 + sample_rate / 2, MEL_BAND_COUNT + 2) - 700
    bins_hz = np.fft.rfftfreq(len(_build_window(sample_rate)), 1 / sample_rate)
    filters = [np.interp(bins_hz, edges_hz[band : band + 3], [0, 1, 0]) for band in range(MEL_BAND_COUNT)]
    return np.stack(filters, axis=1).astype(np.float32)


@cache
def _build_sparse_filters(sample_rate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the filters, (40, FFT bins), scaled to undo the FFT's normalization, and each one's start and stop bin."""
    fft_size = len(_build_window(sample_rate))
    filters = np.ascontiguousarray(build_mel_filter_bank(sample_rate).T) * np.float32(fft_size**2)
    is_nonzero = filters > 0
    start_bins = is_nonzero.argmax(axis=1)
    stop_bins = filters.shape[1] - is_nonzero[:, ::-1].argmax(axis=1)
    return filters, start_bins.astype(np.uint64), stop_bins.astype(np.uint64)


@cache
def get_dct_matrix() -> np.ndarray:
    """Return the orthonormal DCT-II matrix, with shape (bands, cepstra)."""
    basis = np.cos(np.pi / MEL_BAND_COUNT * np.outer(np.arange(MEL_BAND_COUNT) + 0.5, np.arange(MEL_BAND_COUNT)))
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


@cache
def _build_window(sample_rate: int) -> np.ndarray:
    """Return a Hann window, zero-padded on both sides to the next power of two."""
    length = round(WINDOW_SECONDS * sample_rate)
    padding = (1 << (length - 1).bit_length()) - length
    return np.pad(np.hanning(length + 1)[:-1], (padding // 2, padding - padding // 2)).astype(np.float32)


@kernel
def _extract_frames(
    samples: np.ndarray, window: np.ndarray, sample_rate: int, start_frame: int, frame_count: int
) -> np.ndarray:
    """Return windowed frames of the first difference of `samples`, which is pre-emphasis and removes any DC offset."""
    frames = np.zeros((frame_count, len(window)), np.float32)
    for t in range(frame_count):
        offset = (start_frame + t) * sample_rate // FRAME_RATE - len(window) // 2
        # Only `window[start:stop]` overlaps the recording.
        start = max(1 - offset, 0)
        stop = min(len(samples) - offset, len(window))
        current = samples[offset + start :]
        previous = samples[offset + start - 1 :]
        weights = window[start:]
        frame = frames[t, start:]
        for n in range(np.uint64(max(stop - start, 0))):  # unsigned, so that Numba omits the check for a negative index
            frame[n] = (current[n] - previous[n]) * weights[n]
    return frames


@kernel
def _apply_filters(
    spectra: np.ndarray, filters: np.ndarray, start_bins: np.ndarray, stop_bins: np.ndarray, output: np.ndarray
) -> None:
    """Set `output[t, band]` to Σ_n filters[band, n] |spectra[t, n]|²."""
    bin_powers = np.empty(spectra.shape[1], np.float32)
    for t in range(len(spectra)):
        for n in range(len(bin_powers)):
            bin_powers[n] = spectra[t, n].real * spectra[t, n].real + spectra[t, n].imag * spectra[t, n].imag
        for band in range(MEL_BAND_COUNT):
            total = np.float32(0)
            for n in range(start_bins[band], stop_bins[band]):
                total += filters[band, n] * bin_powers[n]
            output[t, band] = total
