"""Sampling from categorical distributions, by inverting their cumulative distribution functions (CDFs)."""

import numpy as np

from asr.hmm.trellis import FloatArray
from asr.support.compiled import kernel

Seed = int | np.random.Generator | None


def sample_categorical(probabilities: FloatArray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return column indices [T], where element t is drawn from the distribution `probabilities[rows[t]]`."""
    return _sample_columns(probabilities.cumsum(axis=1), rows, rng.random(len(rows)))


def sample_state_path(start: FloatArray, transitions: FloatArray, length: int, rng: np.random.Generator) -> np.ndarray:
    """Return `length` states drawn from the Markov chain with `start` [N] and `transitions` [N, N]."""
    return _sample_chain(start.cumsum(), transitions.cumsum(axis=1), rng.random(length))


@kernel
def _invert_cdf(cdf: FloatArray, uniform: float) -> int:
    return int(np.searchsorted(cdf, uniform * cdf[-1], side="right"))


@kernel
def _sample_columns(cdfs: FloatArray, rows: np.ndarray, uniforms: FloatArray) -> np.ndarray:
    columns = np.empty(len(rows), np.int64)
    for t in range(len(rows)):
        columns[t] = _invert_cdf(cdfs[rows[t]], uniforms[t])
    return columns


@kernel
def _sample_chain(start_cdf: FloatArray, transition_cdfs: FloatArray, uniforms: FloatArray) -> np.ndarray:
    path = np.empty(len(uniforms), np.int64)
    for t in range(len(path)):
        path[t] = _invert_cdf(transition_cdfs[path[t - 1]] if t else start_cdf, uniforms[t])
    return path
