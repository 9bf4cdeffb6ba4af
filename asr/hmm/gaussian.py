"""Gaussian emissions, b_j(x) = N(x; μ_j, Σ_j), with diagonal or full covariance. D is the number of features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from asr.errors import InputError
from asr.hmm import checks
from asr.hmm.algorithms import diagonal_moments, full_moments, gaussian_statistics
from asr.hmm.emissions import Emissions
from asr.hmm.estimation import compute_std_products
from asr.hmm.sequences import iter_chunk_slices
from asr.hmm.trellis import FloatArray
from asr.support.compiled import kernel

RELATIVE_VARIANCE_FLOOR = 1e-8  # multiplies a feature's global variance, or one if the feature is constant
MIN_OCCUPANCY_FRAMES = 1e-12  # a Gaussian with a lower expected count keeps its parameters


@dataclass(frozen=True, eq=False)
class Gaussian(Emissions):
    """`means` is [N, D]. `variances` is [N, D], or [N, D, D] for full covariance. Both may be [N] if D is one."""

    means: FloatArray
    variances: FloatArray

    def __post_init__(self) -> None:
        means = checks.validate_finite(self.means, "means")
        variances = checks.validate_finite(self.variances, "variances")
        means, variances = (array[:, None] if array.ndim == 1 else array for array in (means, variances))
        if means.ndim != 2 or not means.size:
            raise InputError(f"means must have the shape [states, features], got {list(means.shape)}")
        if variances.shape not in (means.shape, (*means.shape, means.shape[1])):
            raise InputError(
                f"variances must have the means' shape {list(means.shape)}, or {[*means.shape, means.shape[1]]} "
                f"for full covariance, got {list(variances.shape)}; check whether one is transposed"
            )
        checks.set_readonly_arrays(self, means=means, variances=variances)
        diagonals = self._get_diagonals(variances)
        if diagonals.min() <= 0:
            raise InputError(f"variances must be above zero, got {diagonals.min():g}")
        if self.full and (np.abs(variances - variances.mT) > 1e-6 * compute_std_products(diagonals)).any():
            raise InputError("covariance matrices must be symmetric; give the matrix, not a factor of it")
        _ = self._cholesky_factors  # raises at construction instead of at first use

    @classmethod
    def estimate(cls, x: np.ndarray, gamma: FloatArray, *, full: bool = False) -> Self:
        """Fit to the frames `x` [T, D], weighted by `gamma` [T, N]. `full` selects full covariance.

        A state with no frames gets the global mean and variance.
        """
        x = checks.validate_frames(x, None)
        gamma = checks.validate_posteriors(gamma, len(x))
        return cls.from_global_statistics(x, gamma.shape[1], full).reestimated(x, gamma)

    @classmethod
    def from_global_statistics(cls, x: FloatArray, state_count: int, full: bool) -> Self:
        """Return `state_count` copies of the Gaussian with the per-feature mean and variance of `x` (a flat start)."""
        variance = (x - x[0]).var(axis=0)
        variance[variance == 0] = 1
        covariance = np.diag(variance) if full else variance
        return cls(np.stack([x.mean(axis=0)] * state_count), np.stack([covariance] * state_count))

    @property
    def states(self) -> int:
        return len(self.means)

    @property
    def dimensions(self) -> int:
        return self.means.shape[1]

    @property
    def full(self) -> bool:
        """Whether the covariance matrices are full instead of diagonal."""
        return self.variances.ndim == 3

    def _get_diagonals(self, second_moments: FloatArray) -> FloatArray:
        """Return the diagonals [N, D] of an array that is shaped like `variances`."""
        return second_moments.diagonal(axis1=1, axis2=2) if self.full else second_moments

    @cached_property
    def _cholesky_factors(self) -> np.ndarray:
        """L, where L Lᵀ is the covariance, as [N, D, D]; for diagonal covariance, its diagonal as [N, D, 1]."""
        try:
            return np.linalg.cholesky(self.variances) if self.full else np.sqrt(self.variances)[:, :, None]
        except np.linalg.LinAlgError:
            raise InputError("covariance matrices must be positive definite; increase their diagonals") from None

    @cached_property
    def _whitening_and_log_normalizers(self) -> tuple[np.ndarray, FloatArray]:
        """L⁻¹, shaped like L, and the log densities at the means [N]: -log(|L| √(2π)^D)."""
        factors = self._cholesky_factors
        if self.full:
            from scipy.linalg import solve_triangular  # slow to import

            inverses = np.array([solve_triangular(factor, np.eye(len(factor)), lower=True) for factor in factors])
            diagonals = factors.diagonal(axis1=1, axis2=2)
        else:
            inverses = 1 / factors
            diagonals = factors[:, :, 0]
        return inverses, -np.log(diagonals * math.sqrt(2 * math.pi)).sum(axis=1)

    def encode_observations(self, x: np.ndarray) -> FloatArray:
        return checks.validate_frames(x, self.dimensions)

    def log_densities(self, x: np.ndarray) -> FloatArray:
        x = self.encode_observations(x)
        whitening, log_normalizers = self._whitening_and_log_normalizers
        log_b = np.empty((self.states, len(x)))
        for chunk in iter_chunk_slices(len(x), self.dimensions):
            _compute_log_densities(x[chunk].T.copy(), self.means, whitening, log_normalizers, log_b, chunk.start)
        return log_b.T

    def reestimated(self, x: np.ndarray, gamma: FloatArray) -> Self:
        x = self.encode_observations(x)
        gamma = checks.validate_posteriors(gamma, len(x))
        return self.fit_chunks(x, lambda chunk: gamma[chunk])[0]

    def fit_chunks(self, x: FloatArray, get_gamma: Callable[[slice], FloatArray]) -> tuple[Self, FloatArray]:
        """Return the Gaussians reestimated on `x` [T, D], and their occupancies [N].

        `get_gamma(chunk)` returns γ for the frames `x[chunk]`, so the whole of γ need not be in memory.
        """
        counts, sums, squares = np.zeros(self.states), np.zeros(self.means.shape), np.zeros(self.variances.shape)
        for chunk in iter_chunk_slices(len(x), self.states + 2 * self.dimensions):
            # Centering avoids cancellation if x has a large offset. Column-major order gives NumPy long inner loops.
            centered = np.subtract(x[chunk], x[0], order="F")
            chunk_counts, chunk_sums, chunk_squares = gaussian_statistics(centered, get_gamma(chunk), self.full)
            counts += chunk_counts
            sums += chunk_sums
            squares += chunk_squares

        compute_moments = full_moments if self.full else diagonal_moments
        means, variances = compute_moments(counts, sums, squares, self._compute_variance_floor(counts, sums, squares))
        means += x[0]
        is_unoccupied = counts < MIN_OCCUPANCY_FRAMES
        means[is_unoccupied] = self.means[is_unoccupied]
        variances[is_unoccupied] = self.variances[is_unoccupied]
        return type(self)(means, variances), counts

    def _compute_variance_floor(self, counts: FloatArray, sums: FloatArray, squares: FloatArray) -> FloatArray:
        """Return the floor [N, D]. It is capped at the current variances, as raising one can lower the likelihood."""
        global_statistics = np.asarray(counts.sum()), sums.sum(axis=0), self._get_diagonals(squares).sum(axis=0)
        _, global_variance = diagonal_moments(*global_statistics, np.zeros(1))
        floor = RELATIVE_VARIANCE_FLOOR * np.where(global_variance > 0, global_variance, 1)
        if self.full:
            min_eigenvalues = np.linalg.eigvalsh(self.variances / compute_std_products(floor))[:, :1]
            return floor * np.minimum(min_eigenvalues, 1)
        return np.minimum(floor, self.variances)

    def sample(self, path: np.ndarray, rng: np.random.Generator) -> FloatArray:
        x = rng.standard_normal((len(path), self.dimensions))
        for state, factor in enumerate(self._cholesky_factors):
            mask = path == state
            x[mask] = self.means[state] + (x[mask] @ factor.T if self.full else x[mask] * factor.T)
        return x


@kernel
def _compute_log_densities(
    x: FloatArray, means: FloatArray, whitening: FloatArray, log_normalizers: FloatArray, log_b: FloatArray, offset: int
) -> None:
    """Set log_b[j, offset + t] = log N(x_t; μ_j, L Lᵀ) = log_normalizers[j] - |z|² / 2, where z = L⁻¹ (x_t - μ_j).

    `whitening` is L⁻¹. `x` is [D, T]: with time as the innermost axis, the loops vectorize even for a small D.
    """
    dimensions, step_count = x.shape
    is_full = whitening.shape[2] > 1
    z = np.empty(step_count)
    for j in range(len(means)):
        log_b_j = log_b[j, offset : offset + step_count]
        log_b_j.fill(log_normalizers[j])
        for d in range(dimensions):
            z.fill(0)
            for e in range(0 if is_full else d, d + 1):  # L⁻¹ is lower triangular, or diagonal
                weight = whitening[j, d, e if is_full else 0]
                mean = means[j, e]
                for t in range(step_count):
                    z[t] += weight * (x[e, t] - mean)
            for t in range(step_count):
                log_b_j[t] -= z[t] ** 2 / 2
