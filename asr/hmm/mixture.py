"""Gaussian mixture (GMM) emissions: b_j(x) = Σ_m w_jm N(x; μ_jm, Σ_jm). M is the number of components per state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from asr.errors import InputError
from asr.hmm import checks
from asr.hmm.clustering import cluster_frames, smooth_labels
from asr.hmm.emissions import Emissions
from asr.hmm.estimation import normalize_counts
from asr.hmm.gaussian import Gaussian
from asr.hmm.sampling import Seed, sample_categorical
from asr.hmm.sequences import iter_chunk_slices
from asr.hmm.trellis import FloatArray
from asr.hmm.underflow import to_log_array

_INITIAL_EM_ITERATIONS = 20


@dataclass(frozen=True, eq=False)
class GaussianMixture(Emissions):
    """`weights` is [N, M] and `means` is [N, M, D]. `variances` is [N, M, D], or [N, M, D, D] for full covariance."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    def __post_init__(self) -> None:
        weights = checks.validate_probabilities(self.weights, "weights", "states", "components")
        for name in ("means", "variances"):
            array = checks.validate_finite(getattr(self, name), name)
            if array.shape[:2] != weights.shape:
                raise InputError(
                    f"the shape of {name} must start with that of weights, [states, components] = "
                    f"{list(weights.shape)}, got {list(array.shape)}; check whether one is transposed"
                )
            checks.set_readonly_arrays(self, **{name: np.atleast_3d(array)})
        checks.set_readonly_arrays(self, weights=weights)
        _ = self._components  # validates the means and variances

    @classmethod
    def estimate(
        cls, x: np.ndarray, gamma: FloatArray, *, components: int = 2, full: bool = False, seed: Seed = 0
    ) -> Self:
        """Fit `components` Gaussians per state to `x` [T, D], by k-means and then EM. `full` selects full covariance.

        A frame is assigned to the state for which `gamma` [T, N] is highest.
        """
        checks.check_min_integer(components, "components", 1)
        x = checks.validate_frames(x, None)
        rng = np.random.default_rng(seed)
        path = checks.validate_posteriors(gamma, len(x)).argmax(axis=1)
        state_count = np.shape(gamma)[1]
        gamma = np.eye(state_count)[path]
        labels = np.zeros(len(x), np.int64)
        for state in np.unique(path):
            labels[path == state] = cluster_frames(x[path == state], components, rng)
        responsibilities = smooth_labels(labels, components)
        gaussians, counts = Gaussian.from_global_statistics(x, state_count * components, full).fit_chunks(
            x, lambda chunk: (gamma[chunk, :, None] * responsibilities[chunk, None]).reshape(len(x[chunk]), -1)
        )
        mixture = cls._from_components(normalize_counts(counts.reshape(-1, components)), gaussians)
        for _ in range(_INITIAL_EM_ITERATIONS):
            mixture = mixture.reestimated(x, gamma)
        return mixture

    @classmethod
    def _from_components(cls, weights: FloatArray, components: Gaussian) -> Self:
        means = components.means.reshape(weights.shape + components.means.shape[1:])
        variances = components.variances.reshape(weights.shape + components.variances.shape[1:])
        return cls(weights, means, variances)

    @cached_property
    def _components(self) -> Gaussian:
        """All N·M Gaussians, flattened so that component m of state j has the index j·M + m."""
        return Gaussian(*(array.reshape(self.weights.size, *array.shape[2:]) for array in (self.means, self.variances)))

    @property
    def states(self) -> int:
        return len(self.weights)

    @property
    def dimensions(self) -> int:
        return self.means.shape[2]

    def encode_observations(self, x: np.ndarray) -> FloatArray:
        return self._components.encode_observations(x)

    def _compute_scaled_terms(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return w_jm N(x_t; μ_jm, Σ_jm) divided by its maximum over m, as [N, M, T], and the log maxima [N, T].

        Time is the last axis, along which NumPy is fastest. Scoring with SciPy's logsumexp takes twice as long.
        """
        log_terms = self._components.log_densities(x).T.reshape(*self.weights.shape, len(x))
        log_terms += to_log_array(self.weights)[:, :, None]
        log_maxima = log_terms.max(axis=1, initial=-1e308)
        return np.exp(log_terms - log_maxima[:, None]), log_maxima

    def _compute_component_posteriors(self, x: FloatArray, gamma: FloatArray) -> FloatArray:
        """Return γ_t(j, m) = γ_t(j) w_jm N(x_t; μ_jm, Σ_jm) / b_j(x_t), as [T, N·M]."""
        terms, _ = self._compute_scaled_terms(x)
        b = np.maximum(terms.sum(axis=1), 1)  # the largest term is one, unless all are zero
        return (terms * (gamma.T / b)[:, None]).reshape(self.weights.size, -1).T

    def log_densities(self, x: np.ndarray) -> FloatArray:
        x = self.encode_observations(x)
        log_b = np.empty((self.states, len(x)))
        for chunk in iter_chunk_slices(len(x), self.weights.size):
            terms, log_maxima = self._compute_scaled_terms(x[chunk])
            log_b[:, chunk] = to_log_array(terms.sum(axis=1)) + log_maxima
        return log_b.T

    def reestimated(self, x: np.ndarray, gamma: FloatArray) -> Self:
        x = self.encode_observations(x)
        gamma = checks.validate_posteriors(gamma, len(x))
        gaussians, counts = self._components.fit_chunks(
            x, lambda chunk: self._compute_component_posteriors(x[chunk], gamma[chunk])
        )
        weights = normalize_counts(counts.reshape(self.weights.shape), self.weights)  # w_jm ∝ Σ_t γ_t(j, m)
        return self._from_components(weights, gaussians)

    def sample(self, path: np.ndarray, rng: np.random.Generator) -> FloatArray:
        component_indices = path * self.weights.shape[1] + sample_categorical(self.weights, path, rng)
        return self._components.sample(component_indices, rng)
