"""Estimates that stay valid with too little data: count normalization, additive smoothing and covariance flooring."""

import numpy as np

from asr.errors import InputError
from asr.hmm.trellis import FloatArray


def normalize_counts(counts: FloatArray, fallback: FloatArray | None = None) -> FloatArray:
    """Scale `counts` to sum to one along the last axis. An all-zero row is taken from `fallback`, or is uniform."""
    totals = counts.sum(axis=-1, keepdims=True)
    probabilities = counts / np.where(totals > 0, totals, 1)
    return np.where(totals > 0, probabilities, 1 / counts.shape[-1] if fallback is None else fallback)


def smooth_counts(counts: np.ndarray, pseudocount: float) -> FloatArray:
    """Add `pseudocount` to all `counts` and normalize them (additive smoothing)."""
    if not pseudocount >= 0:
        raise InputError(f"pseudocount must be zero or more, got {pseudocount}")
    return normalize_counts(counts + pseudocount)


def floor_covariances(covariances: FloatArray, variance_floor: FloatArray) -> FloatArray:
    """Raise `covariances` [N, D, D] to `variance_floor` [N, D] in every direction, which makes them invertible."""
    scales = compute_std_products(variance_floor)
    eigenvalues, eigenvectors = np.linalg.eigh(covariances / scales)
    return (eigenvectors * np.maximum(eigenvalues, 1)[:, None]) @ eigenvectors.mT * scales


def compute_std_products(variances: FloatArray) -> FloatArray:
    """Return σ_d σ_e as [..., D, D] for `variances` [..., D]: the scale of the entries of a covariance matrix."""
    std = np.sqrt(variances)
    return std[..., :, None] * std[..., None, :]
