"""The base class of `HMM` and `HSMM`: likelihood evaluation, decoding and Baum-Welch training."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from asr.errors import InputError
from asr.hmm import checks
from asr.hmm.chain import MarkovChain
from asr.hmm.emissions import Emissions
from asr.hmm.graph_inference import GraphInference
from asr.hmm.inference import DenseInference, EmissionScores, Expectations
from asr.hmm.names import Names, decode_names
from asr.hmm.sampling import Seed
from asr.hmm.sequences import SequenceBatch, build_batch
from asr.hmm.storage import Serializable
from asr.hmm.trellis import FloatArray

_ROUNDING_TOLERANCE = 1e-7  # nats per step; a smaller decrease in log likelihood is rounding error

StopReason = Literal["converged", "iteration limit", "likelihood fell"]


@dataclass(frozen=True)
class History:
    """The record of one call of `fit`."""

    log_likelihoods: tuple[float, ...]  # of the initial model, then after every update; the last is the result's
    stopped: StopReason
    left_out: tuple[int, ...]  # the indices of the sequences that have zero probability under the initial model


@dataclass(frozen=True, eq=False)
class HiddenModel(Serializable, ABC):
    """A method that takes a sequence `x` also takes a list of sequences, and then returns one result per sequence.

    With `state_names`, paths contain names instead of state indices, and the empty string instead of -1.
    """

    start: FloatArray
    transitions: FloatArray
    emissions: Emissions
    state_names: Names = field(default=None, kw_only=True)
    history: History | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        chain = self.chain
        checks.set_readonly_arrays(self, start=chain.start, transitions=chain.transitions)
        object.__setattr__(self, "state_names", chain.state_names)
        if not isinstance(self.emissions, Emissions):
            raise InputError("emissions must be a Categorical, a Gaussian, a GaussianMixture or your own Emissions")
        if self.emissions.states != len(self.start):
            raise InputError(
                f"start has {len(self.start)} states but the emissions have {self.emissions.states}; "
                "they need one row per state, so check whether they are transposed"
            )

    @property
    def chain(self) -> MarkovChain:
        """The Markov chain of the hidden states."""
        return MarkovChain(self.start, self.transitions, state_names=self.state_names)

    @property
    @abstractmethod
    def _inference(self) -> DenseInference | GraphInference: ...

    def _run_e_step(self, batch: SequenceBatch, *, count_arcs: bool = True) -> Expectations:
        """Compute the expected counts by forward-backward."""
        return self._inference.compute_expectations(self._score_emissions(batch), count_arcs=count_arcs)

    @abstractmethod
    def _run_m_step(self, expectations: Expectations, emissions: Emissions) -> Self:
        """Return the maximum-likelihood model for `expectations`, with the reestimated `emissions`."""

    @abstractmethod
    def _sample_path(self, length: int, rng: np.random.Generator) -> np.ndarray: ...

    def _encode_batch(self, x: Any) -> SequenceBatch:
        batch = build_batch(x, has_vector_steps=self.emissions.dimensions > 1)
        return batch._replace(values=self.emissions.encode_observations(batch.values))

    def _score_emissions(self, batch: SequenceBatch) -> EmissionScores:
        return EmissionScores(*self.emissions.build_table(batch.values), batch.offsets)

    def _compute_log_likelihoods(self, batch: SequenceBatch) -> FloatArray:
        return self._inference.compute_log_likelihoods(self._score_emissions(batch))

    def log_likelihood(self, x: Any) -> Any:
        """Return log P(x), summed over all paths. It is -inf for an impossible sequence."""
        batch = self._encode_batch(x)
        return batch.unpack_sequence_results(self._compute_log_likelihoods(batch))

    def posteriors(self, x: Any) -> Any:
        """Return γ [T, N], the probability of a state at a step given all of `x`; zero for an impossible sequence."""
        batch = self._encode_batch(x)
        return batch.unpack_step_results(self._run_e_step(batch, count_arcs=False).gamma)

    def viterbi(self, x: Any) -> tuple[Any, Any]:
        """Return the most probable path [T] and log P(path, x), or all -1 and -inf for an impossible sequence."""
        batch = self._encode_batch(x)
        paths, scores = self._inference.find_best_paths(self._score_emissions(batch))
        return batch.unpack_step_results(decode_names(paths, self.state_names)), batch.unpack_sequence_results(scores)

    def likeliest_states(self, x: Any) -> Any:
        """Return the most probable state at every step [T], or -1 (posterior decoding). It may be an invalid path."""
        batch = self._encode_batch(x)
        gamma = self._run_e_step(batch, count_arcs=False).gamma
        states = np.where(gamma.any(axis=1), gamma.argmax(axis=1), -1)
        return batch.unpack_step_results(decode_names(states, self.state_names))

    def sample(self, length: int, *, seed: Seed = None) -> tuple[np.ndarray, np.ndarray]:
        """Return `length` random observations and the path that emitted them."""
        checks.check_min_integer(length, "length", 1)
        rng = np.random.default_rng(seed)
        path = self._sample_path(length, rng)
        return self.emissions.sample(path, rng), decode_names(path, self.state_names)

    def fit(self, sequences: Any, iterations: int = 100, *, tolerance: float = 1e-8) -> Self:
        """Run at most `iterations` Baum-Welch updates on a list of `sequences`. Return a new model with a `history`.

        Training stops early when an update gains less than `tolerance` in log likelihood per step.
        """
        checks.check_min_integer(iterations, "iterations", 0)
        batch = self._encode_batch(sequences)
        expectations = self._run_e_step(batch)
        impossible_indices = _find_impossible_sequences(expectations.log_likelihoods)
        if impossible_indices:
            batch = batch.drop_sequences(impossible_indices)
            expectations = self._run_e_step(batch)

        model = self
        log_likelihoods = [float(expectations.log_likelihoods.sum())]
        stop_reason: StopReason = "iteration limit"
        for iteration in range(iterations):
            new_model = model._run_m_step(expectations, model.emissions.reestimated(batch.values, expectations.gamma))
            del expectations  # frees γ before the next one is allocated
            if iteration < iterations - 1:
                expectations = new_model._run_e_step(batch)
                log_likelihood = float(expectations.log_likelihoods.sum())
            else:  # no update follows, so the forward pass is sufficient
                log_likelihood = float(new_model._compute_log_likelihoods(batch).sum())
            gain = (log_likelihood - log_likelihoods[-1]) / len(batch.values)
            if gain < -_ROUNDING_TOLERANCE:
                stop_reason = "likelihood fell"
                break
            model = new_model
            log_likelihoods.append(log_likelihood)
            if abs(gain) < tolerance:
                stop_reason = "converged"
                break
        return replace(model, history=History(tuple(log_likelihoods), stop_reason, impossible_indices))


def _find_impossible_sequences(log_likelihoods: FloatArray) -> tuple[int, ...]:
    """Return the indices at which `log_likelihoods` is -inf, with a warning. Raise `InputError` if that is all."""
    indices = tuple(np.flatnonzero(log_likelihoods == -np.inf).tolist())
    if len(indices) == len(log_likelihoods):
        raise InputError("every sequence is impossible under this model; start with fewer zero probabilities")
    if indices:
        warnings.warn(f"left out {len(indices)} impossible sequences; history.left_out lists them", stacklevel=3)
    return indices
