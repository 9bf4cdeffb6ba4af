"""Hidden Markov models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from asr.errors import InputError
from asr.hmm import checks
from asr.hmm.algorithms import update_chain
from asr.hmm.base import HiddenModel
from asr.hmm.chain import MarkovChain
from asr.hmm.clustering import cluster_frames, smooth_labels
from asr.hmm.emissions import Categorical, Emissions
from asr.hmm.estimation import normalize_counts
from asr.hmm.gaussian import Gaussian
from asr.hmm.inference import DenseInference, EmissionScores, Expectations
from asr.hmm.names import Names, collect_names, encode_names, is_name_array
from asr.hmm.sampling import Seed, sample_state_path
from asr.hmm.sequences import build_batch
from asr.hmm.trellis import FloatArray

Estimator = Callable[[np.ndarray, FloatArray], Emissions]  # takes observations [T, ...] and γ [T, N]

# Random restarts, which initialize categorical emissions
_RESTART_SELF_LOOP_WEIGHTS = (0.0, 0.5, 0.9) * 3
_RESTART_MAX_STEPS = 10_000
_RESTART_ITERATIONS = 15


@dataclass(frozen=True, eq=False)
class HMM(HiddenModel):
    """`start` [N] is π, `transitions` [N, N] has a_ij in row i, and `emissions` gives b_j(x).

    >>> weather = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], Categorical([[0.8, 0.2], [0.1, 0.9]]))
    >>> weather.viterbi([1, 1, 0])[0].tolist()
    [1, 1, 0]
    """

    @classmethod
    def from_labels(
        cls,
        sequences: Any,
        paths: Any,
        *,
        states: int | None = None,
        state_names: Names = None,
        emissions: Estimator | None = None,
        pseudocount: float = 0.0,
    ) -> Self:
        """Estimate a model from `sequences` and their known state `paths` (supervised training).

        `states`, `state_names` and `pseudocount` are as in `MarkovChain.estimate`. `emissions` is an estimator such as
        `GaussianMixture.estimate`. By default, integers and strings are categorical symbols, and other numbers get
        diagonal Gaussians.
        """
        observations, labels = build_batch(sequences), build_batch(paths)
        if not np.array_equal(observations.offsets, labels.offsets):
            raise InputError("sequences and paths differ in number or length; give one state for each step")
        chain = MarkovChain.estimate(paths, states=states, state_names=state_names, pseudocount=pseudocount)
        gamma = np.eye(len(chain.start))[encode_names(labels.values, "state", chain.state_names)]
        estimator = emissions or _get_default_estimator(observations.values)
        return cls(chain.start, chain.transitions, estimator(observations.values, gamma), state_names=chain.state_names)

    @classmethod
    def from_data(
        cls,
        sequences: Any,
        states: int,
        *,
        state_names: Names = None,
        emissions: Estimator | None = None,
        left_to_right: bool = False,
        seed: Seed = 0,
    ) -> Self:
        """Return an initial model with `states` states for `fit`. `emissions` is as in `from_labels`.

        With `left_to_right`, the states are initialized by uniform segmentation of the `sequences`. Otherwise
        categorical emissions are initialized by random restarts, and all others by k-means.
        """
        checks.check_min_integer(states, "states", 1)
        x, offsets, _ = build_batch(sequences)
        rng = np.random.default_rng(seed)
        estimator = emissions or _get_default_estimator(x)
        if left_to_right:
            path = np.concatenate([np.arange(length) * states // length for length in np.diff(offsets)])
            exit_probability = min(states * (len(offsets) - 1) / len(x), 0.5)
            weights = (1 - exit_probability) * np.eye(states) + exit_probability * np.eye(states, k=1)
            gamma = smooth_labels(path, states)
            return cls(np.eye(states)[0], normalize_counts(weights), estimator(x, gamma), state_names=state_names)
        if getattr(estimator, "func", estimator) == Categorical.estimate:  # `func` unwraps a functools.partial
            return replace(cls._from_random_restarts(x, offsets, states, estimator, rng), state_names=state_names)
        gamma = smooth_labels(cluster_frames(checks.validate_frames(x, None), states, rng), states)
        chain = MarkovChain.estimate(np.split(gamma.argmax(axis=1), offsets[1:-1]), states=states, pseudocount=1)
        return cls(chain.start, chain.transitions, estimator(x, gamma), state_names=state_names)

    @classmethod
    def _from_random_restarts(
        cls, x: np.ndarray, offsets: np.ndarray, state_count: int, estimator: Estimator, rng: np.random.Generator
    ) -> Self:
        """Return the random model whose likelihood is highest after brief training on the start of the symbols `x`."""
        symbols, symbol_indices = np.unique(encode_names(x, "symbol", collect_names(x)), return_inverse=True)
        subset = np.split(x[:_RESTART_MAX_STEPS], offsets[1:-1][offsets[1:-1] < _RESTART_MAX_STEPS])
        scores = {}
        for self_loop_weight in _RESTART_SELF_LOOP_WEIGHTS:
            random_transitions = rng.dirichlet(np.ones(state_count), state_count)
            transitions = self_loop_weight * np.eye(state_count) + (1 - self_loop_weight) * random_transitions
            gamma = rng.dirichlet(np.ones(state_count), len(symbols))[symbol_indices]
            model = cls(np.full(state_count, 1 / state_count), transitions, estimator(x, gamma))
            scores[model] = model.fit(subset, _RESTART_ITERATIONS).log_likelihood(subset).sum()
        return max(scores, key=scores.__getitem__)

    def log_alpha(self, x: Any) -> FloatArray:
        """Return log α [T, N] for one sequence `x`, where α_t(i) = P(x_1..x_t, state i at t)."""
        return self._inference.compute_log_alpha(self._score_single_sequence(x))

    def log_beta(self, x: Any) -> FloatArray:
        """Return log β [T, N] for one sequence `x`, where β_t(i) = P(x_{t+1}..x_T | state i at t)."""
        return self._inference.compute_log_beta(self._score_single_sequence(x))

    def transition_posteriors(self, x: Any) -> FloatArray:
        """Return ξ [T - 1, N, N] for one sequence `x`, where ξ_t(i, j) = P(state i at t, state j at t + 1 | x)."""
        return self._inference.compute_xi(self._score_single_sequence(x))

    def log_delta(self, x: Any) -> FloatArray:
        """Return log δ [T, N] for one sequence `x`, where δ_t(j) = P(path, x_1..x_t) for the best path to j at t."""
        return self._inference.compute_log_delta_and_psi(self._score_single_sequence(x))[0]

    def psi(self, x: Any) -> np.ndarray:
        """Return the backpointers ψ [T, N] for one sequence `x`: state indices, or -1 if there is no predecessor."""
        log_delta, psi = self._inference.compute_log_delta_and_psi(self._score_single_sequence(x))
        psi = psi.astype(np.int32)
        psi[0] = psi[log_delta == -np.inf] = -1
        return psi

    def _score_single_sequence(self, x: Any) -> EmissionScores:
        batch = self._encode_batch(x)
        if batch.is_list:
            raise InputError("α, β, ξ, δ and ψ are for one sequence at a time; loop over the list")
        return self._score_emissions(batch)

    @cached_property
    def _inference(self) -> DenseInference:
        return DenseInference(self.start, self.transitions)

    def _run_m_step(self, expectations: Expectations, emissions: Emissions) -> Self:
        start, transitions = update_chain(expectations.start_counts, expectations.arc_counts, self.transitions)
        return replace(self, start=start, transitions=transitions, emissions=emissions)

    def _sample_path(self, length: int, rng: np.random.Generator) -> np.ndarray:
        return sample_state_path(self.start, self.transitions, length, rng)


def _get_default_estimator(x: np.ndarray) -> Estimator:
    is_discrete = x.dtype.kind in "iub" or is_name_array(x)
    return Categorical.estimate if is_discrete and x.size == len(x) else Gaussian.estimate
