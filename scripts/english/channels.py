"""Waveform augmentation: simulated rooms, noise, microphones and codecs. No step shifts the speech in time."""

import io
from collections.abc import Callable

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import fft, ndimage, signal

from english.sounds import SAMPLE_RATE, SoundSampler, normalize_power, sample_frequency_response, synthesize_noise

# libsndfile's format and subtype, the sample rate, the range of its compression level, and the probability.
CODECS = (
    ("WAV", "PCM_16", 16_000, None, 0.33),
    ("MP3", "MPEG_LAYER_III", 16_000, (0.75, 0.95), 0.19),
    ("MP3", "MPEG_LAYER_III", 12_000, (0.6, 0.9), 0.06),
    ("OGG", "OPUS", 16_000, (0.96, 0.995), 0.06),
    ("OGG", "VORBIS", 16_000, (0.8, 1.0), 0.07),
    ("WAV", "PCM_16", 8000, None, 0.1),
    ("WAV", "ULAW", 8000, None, 0.1),
    ("WAV", "GSM610", 8000, None, 0.07),
    ("OGG", "OPUS", 8000, (0.98, 1.0), 0.02),
)


def simulate_channel(
    samples: np.ndarray, sounds: SoundSampler, sample_talker: Callable[[int], np.ndarray], rng: Generator
) -> np.ndarray:
    """Pass `samples` through a random channel. `sample_talker(length)` returns one voice of the babble noise."""
    length = len(samples)
    if rng.random() < 0.45:
        samples = signal.oaconvolve(samples, _sample_impulse_response(rng))[:length]
    samples = normalize_power(samples)
    for probability, generate, snr_range_db in (
        (0.55, lambda: synthesize_noise(length, rng), (7, 35)),
        (0.15, lambda: sounds.sample(length, rng), (7, 25)),
        (0.1, lambda: normalize_power(np.sum([sample_talker(length) for _ in range(rng.integers(3, 7))], 0)), (12, 26)),
    ):
        if rng.random() < probability:
            samples += generate() * np.float32(10 ** (-rng.uniform(*snr_range_db) / 20))
    samples = _apply_microphone(samples, rng)
    for probability, apply_effect in (
        (0.15, _apply_denoising),
        (0.15, _apply_noise_gate),
        (0.12, _apply_gain_control),
        (0.1, _apply_clipping),
    ):
        if rng.random() < probability:
            samples = apply_effect(samples, rng)
    gain = 10 ** rng.uniform(-1.2, -0.05) / (np.abs(samples).max() + 1e-9)
    return _apply_codec(samples * gain, rng)[:length]


def _sample_impulse_response(rng: Generator) -> np.ndarray:
    """Return a room's direct path, a few early reflections, and a tail in which high frequencies decay faster."""
    rt60_seconds = np.exp(rng.uniform(np.log(0.15), np.log(0.9)))
    t = np.arange(int(rt60_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    white = rng.standard_normal(len(t))
    low = signal.lfilter([0.4], [1, -0.6], white)
    tail = (low * 1000 ** (-t / rt60_seconds) + (white - low) * 1000 ** (-1.6 * t / rt60_seconds)) * (t > 0.002)
    tail[rng.integers(30, 500, 6)] += rng.normal(0, 6, 6)
    response = tail / np.linalg.norm(tail) * 10 ** (-rng.uniform(-3, 14) / 20)
    response[0] = 1
    return response.astype(np.float32)


def _apply_microphone(samples: np.ndarray, rng: Generator) -> np.ndarray:
    fft_size = fft.next_fast_len(len(samples) + 1000, real=True)
    frequencies_hz = fft.rfftfreq(fft_size, 1 / SAMPLE_RATE).astype(np.float32) + 1
    response = sample_frequency_response(len(frequencies_hz), rng, rng.uniform(0, 6))
    if rng.random() < 0.4:
        response /= 1 + (rng.uniform(60, 350) / frequencies_hz) ** 4
    if rng.random() < 0.25:
        response /= 1 + (frequencies_hz / rng.uniform(2500, 7000)) ** rng.uniform(3, 12)
    return fft.irfft(fft.rfft(samples, fft_size) * response, fft_size)[: len(samples)]


def _apply_denoising(samples: np.ndarray, rng: Generator) -> np.ndarray:
    """Apply spectral subtraction, as a laptop or a browser does."""
    spectra = signal.stft(np.pad(samples, (0, 512)), nperseg=512)[2]
    powers = ndimage.uniform_filter(np.abs(spectra) ** 2, 3).clip(1e-20)
    floor = np.quantile(powers, 0.2, axis=1, keepdims=True) * rng.uniform(1.5, 6)
    return signal.istft(spectra * (1 - floor / powers).clip(10 ** rng.uniform(-2, -0.7)))[1][: len(samples)]


def _apply_noise_gate(samples: np.ndarray, rng: Generator) -> np.ndarray:
    level = _compute_rms_envelope(samples, 320)
    is_open = ndimage.maximum_filter1d(level, rng.integers(500, 4000)) > level.max() * 10 ** rng.uniform(-1.7, -1)
    return samples * ndimage.uniform_filter1d(np.where(is_open, 1, 10 ** rng.uniform(-3.5, -0.8)), 160)


def _apply_gain_control(samples: np.ndarray, rng: Generator) -> np.ndarray:
    level = _compute_rms_envelope(samples, int(rng.integers(800, 8000)))
    return samples / (level + 0.03 * level.max() + 1e-9) ** rng.uniform(0.3, 0.7)


def _apply_clipping(samples: np.ndarray, rng: Generator) -> np.ndarray:
    limit = np.abs(samples).max() * rng.uniform(0.12, 0.6)
    return samples.clip(-limit, limit)


def _compute_rms_envelope(samples: np.ndarray, width: int) -> np.ndarray:
    return np.sqrt(ndimage.uniform_filter1d(samples**2, width).clip(0))


def _apply_codec(samples: np.ndarray, rng: Generator) -> np.ndarray:
    probabilities = [probability for *_, probability in CODECS]
    container, codec, rate, compression_range, _ = CODECS[rng.choice(len(CODECS), p=probabilities)]
    level = rng.uniform(*compression_range) if compression_range else None
    file = io.BytesIO()
    padded = soxr.resample(np.pad(samples, (0, 800)).astype(np.float32), SAMPLE_RATE, rate).clip(-1, 1)
    soundfile.write(file, padded, rate, codec, format=container, compression_level=level)
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], rate, SAMPLE_RATE)
