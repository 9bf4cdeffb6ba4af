"""A test signal whose frequency encodes the time."""

import numpy as np


def generate_sweep(seconds, sample_rate=16000):
    """Return a linear chirp that starts at 300 Hz and rises by 100 Hz per second."""
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    return (0.5 * np.sin(2 * np.pi * (300 + 50 * times) * times)).astype(np.float32)


def estimate_sweep_time(samples):
    """Return the time in the sweep, in seconds, of the middle of `samples`, which are at 16 kHz."""
    spectrum = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 160_000))
    return (spectrum.argmax() / 10 - 300) / 100
