"""Non-speech audio: synthetic noise, tunes, ringing and knocks, and excerpts of recorded music."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import fft

from asr.audio import read_audio

SAMPLE_RATE = 16_000


class SoundSampler:
    def __init__(self, directory: Path) -> None:
        self._tracks = [read_audio(path, SAMPLE_RATE, quiet=True) for path in sorted(directory.iterdir())]
        weights = np.sqrt(list(map(len, self._tracks)))
        self._probabilities = weights / weights.sum()

    def sample(self, length: int, rng: Generator) -> np.ndarray:
        """Return `length` samples of a random kind of sound, at unit power."""
        generate = (self._sample_track, synthesize_tune, synthesize_ringing, synthesize_knocks)[
            rng.choice(4, p=[0.62, 0.22, 0.08, 0.08])
        ]
        return normalize_power(generate(length, rng))

    def _sample_track(self, length: int, rng: Generator) -> np.ndarray:
        track = self._tracks[rng.choice(len(self._tracks), p=self._probabilities)]
        start = rng.integers(max(len(track) - length, 1))
        speed = rng.uniform(0.8, 1.25)
        return track.take(start + (speed * np.arange(length)).astype(int), mode="wrap")


def normalize_power(samples: np.ndarray) -> np.ndarray:
    return (samples / (samples.std() + 1e-9)).astype(np.float32)


def sample_frequency_response(bin_count: int, rng: Generator, std_db: float) -> np.ndarray:
    """Return random amplitude gains for `bin_count` FFT bins, which are smooth on the mel scale."""
    knots = np.geomspace(700, 700 + SAMPLE_RATE / 2, 12) - 700
    levels = np.interp(np.linspace(0, SAMPLE_RATE / 2, bin_count), knots, rng.normal(0, std_db, len(knots)))
    return np.exp(levels.astype(np.float32) * np.float32(np.log(10) / 20))


def synthesize_noise(length: int, rng: Generator) -> np.ndarray:
    """Return white to brown noise at unit power, sometimes with amplitude modulation or mains hum."""
    fft_size = fft.next_fast_len(length, real=True)
    frequencies_hz = fft.rfftfreq(fft_size, 1 / SAMPLE_RATE).astype(np.float32)
    shape = sample_frequency_response(len(frequencies_hz), rng, 4) * (frequencies_hz + 80) ** -rng.uniform(0, 1.1)
    hiss = normalize_power(fft.irfft(fft.rfft(rng.standard_normal(fft_size, np.float32)) * shape, fft_size)[:length])
    if rng.random() < 0.3:
        knots = np.exp(rng.normal(0, 0.6, 2 + length // rng.integers(2000, 20_000)))
        hiss *= np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots)
    if rng.random() < 0.15:
        cycle = normalize_power(rng.standard_normal(SAMPLE_RATE // rng.choice([50, 60])).cumsum())
        hiss += np.resize(cycle - cycle.mean(), length)
    return normalize_power(hiss)


def synthesize_tune(length: int, rng: Generator) -> np.ndarray:
    """Return plucked or sustained notes, and some chords."""
    samples = np.zeros(length, np.float32)
    beat_samples = int(SAMPLE_RATE * rng.uniform(0.12, 0.7))
    harmonics = np.arange(1, rng.integers(2, 16), dtype=np.float32)[:, None]
    levels = rng.uniform(0.3, 1, harmonics.shape) * harmonics ** -rng.uniform(0, 2)
    decay = rng.choice([0, rng.uniform(1, 10)], p=[0.3, 0.7])
    tonic_hz = rng.uniform(90, 500)
    for start in range(0, length, beat_samples):
        t = np.arange(min(beat_samples * int(rng.integers(1, 3)), length - start), dtype=np.float32) / SAMPLE_RATE
        for semitones in rng.integers(0, 20, rng.choice([0, 1, 3], p=[0.1, 0.7, 0.2])):
            frequencies_hz = np.float32(tonic_hz * 2 ** (semitones / 12)) * harmonics
            partials = np.sin(2 * np.pi * frequencies_hz * t) * np.exp(np.float32(-decay) * np.sqrt(harmonics) * t)
            samples[start : start + len(t)] += (levels * (frequencies_hz < SAMPLE_RATE / 2))[:, 0].astype(
                np.float32
            ) @ partials
    return samples


def synthesize_ringing(length: int, rng: Generator) -> np.ndarray:
    """Return beeps of one to three tones, sometimes with a trill."""
    t = np.arange(length) / SAMPLE_RATE
    period = np.exp(rng.uniform(-1.5, 1.5))
    frequencies_hz = np.exp(rng.uniform(5.7, 8, rng.integers(1, 4)))
    tones = sum(np.sin(2 * np.pi * frequency * t) for frequency in frequencies_hz)
    return tones * (t % period < period * rng.uniform(0.3, 0.9)) * (t * rng.choice([0, 16, 25]) % 1 < 0.6)


def synthesize_knocks(length: int, rng: Generator) -> np.ndarray:
    """Return decaying noise bursts, like typing, footsteps or claps."""
    envelope = np.zeros(length)
    decay = np.exp(-np.arange(4000) / rng.uniform(30, 900))
    for start in rng.integers(length, size=1 + int(length / SAMPLE_RATE * rng.uniform(0.5, 8))):
        envelope[start : start + len(decay)] += rng.random() * decay[: length - start]
    return envelope * synthesize_noise(length, rng)
