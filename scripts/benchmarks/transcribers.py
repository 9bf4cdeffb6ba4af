"""A common interface to the recognizers that are compared: a function from samples to text."""

from collections.abc import Callable, Sequence

import numpy as np

import asr
from benchmarks.inputs import SAMPLE_RATE

type Transcriber = Callable[[np.ndarray], str]  # the samples are at `SAMPLE_RATE`


def build_transcriber(recognizer: asr.Recognizer) -> Transcriber:
    return lambda samples: recognizer.recognize((samples, SAMPLE_RATE)).text


def compute_acceptance_rate(transcribe: Transcriber, clips: Sequence[np.ndarray]) -> float:
    """Return the percentage of `clips` whose hypothesis is not empty."""
    return 100 * float(np.mean([bool(transcribe(clip)) for clip in clips]))
