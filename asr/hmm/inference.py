"""Inference for an HMM: allocates the arrays for `asr.hmm.algorithms`, and loops over a batch in compiled code."""

from typing import NamedTuple

import numpy as np

from asr.hmm.algorithms import backward, forward, state_posteriors, trace_back, transition_posteriors, viterbi
from asr.hmm.emissions import EmissionTable, ScaledEmissions
from asr.hmm.trellis import FloatArray
from asr.hmm.underflow import to_log_array
from asr.support.compiled import kernel

_MAX_UNROLLED_STATES = 64


class EmissionScores(NamedTuple):
    """The emission scores of S concatenated sequences, with T steps in total."""

    table: EmissionTable
    rows: np.ndarray  # [T] the steps' row indices in `table`
    offsets: np.ndarray  # [S + 1] the steps of sequence s are offsets[s]:offsets[s + 1]


class Expectations(NamedTuple):
    """The result of the E step. Impossible sequences contribute no counts."""

    log_likelihoods: FloatArray  # [S]
    gamma: FloatArray  # [T, N]
    arc_counts: FloatArray  # Σ ξ: [N, N] for a dense matrix, and [A] for a graph
    start_counts: FloatArray  # Σ γ_1, per state of the matrix or graph
    end_counts: FloatArray  # Σ γ_T, likewise


class _ChainArrays(NamedTuple):
    """π and a in the layout that the kernels read."""

    start: FloatArray
    log_start: FloatArray
    a: FloatArray
    log_a: FloatArray
    # A sum over a column of a vectorizes only if the column is contiguous in memory.
    transposed_a: FloatArray
    transposed_log_a: FloatArray
    unroll_hint: tuple[int, ...]  # N zeros, or empty; see `_assert_state_count`


class DenseInference:
    """Forward-backward and Viterbi with a dense transition matrix, scoring every state at every step."""

    def __init__(self, start: FloatArray, transitions: FloatArray) -> None:
        self._state_count = len(start)
        self._chain = _ChainArrays(
            start=start.copy(),
            log_start=to_log_array(start),
            a=transitions.copy(),
            log_a=to_log_array(transitions),
            transposed_a=transitions.T.copy(),
            transposed_log_a=to_log_array(transitions.T.copy()),
            unroll_hint=(0,) * len(start) if len(start) <= _MAX_UNROLLED_STATES else (),
        )

    def compute_log_likelihoods(self, scores: EmissionScores) -> FloatArray:
        """Return log P(x) per sequence, as [S]."""
        return self._run_forward(scores)[0]

    def compute_expectations(self, scores: EmissionScores, *, count_arcs: bool = True) -> Expectations:
        """Run the E step. With `count_arcs=False`, ξ is not computed and `arc_counts` is zero."""
        xi = np.zeros((1 if count_arcs else 0, self._state_count, self._state_count))
        log_likelihoods, gamma, _, _ = self._run_forward_backward(scores, xi)
        start_counts = gamma[scores.offsets[:-1]].sum(axis=0)
        end_counts = gamma[scores.offsets[1:] - 1].sum(axis=0)
        return Expectations(log_likelihoods, gamma, xi.sum(axis=0), start_counts, end_counts)

    def find_best_paths(self, scores: EmissionScores) -> tuple[np.ndarray, FloatArray]:
        """Return the concatenated Viterbi paths [T] and their log probabilities [S]."""
        return self._run_viterbi(scores)[:2]

    # These four methods take a single sequence, and undo the scaling.

    def compute_log_alpha(self, scores: EmissionScores) -> FloatArray:
        _, alpha, log_scales = self._run_forward(scores)
        prefix_log_scales = np.cumsum(log_scales + scores.table.scaled.log_maxima[scores.rows])
        return to_log_array(alpha) + prefix_log_scales[:, None]

    def compute_log_beta(self, scores: EmissionScores) -> FloatArray:
        _, _, beta, log_scales = self._run_forward_backward(scores, np.zeros((0, self._state_count, self._state_count)))
        suffix_log_scales = np.cumsum((log_scales + scores.table.scaled.log_maxima[scores.rows])[:0:-1])[::-1]
        return to_log_array(beta) + np.append(suffix_log_scales, 0)[:, None]

    def compute_xi(self, scores: EmissionScores) -> FloatArray:
        xi = np.zeros((len(scores.rows) - 1, self._state_count, self._state_count))
        self._run_forward_backward(scores, xi)
        return xi

    def compute_log_delta_and_psi(self, scores: EmissionScores) -> tuple[FloatArray, np.ndarray]:
        return self._run_viterbi(scores)[2:]

    # The large arrays are allocated outside the kernels, because NumPy requests huge pages and Numba does not.

    def _run_forward(self, scores: EmissionScores) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the log likelihoods [S], α [T, N] and its log scales [T]."""
        table, x, offsets = scores
        alpha = np.empty((len(x), self._state_count))
        log_scales = np.empty(len(x))
        log_likelihoods = _run_forward_batch(self._chain, table.scaled, x, offsets, alpha, log_scales)
        return log_likelihoods, alpha, log_scales

    def _run_forward_backward(
        self, scores: EmissionScores, xi: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Add to `xi`. Return the log likelihoods [S], γ [T, N], and the last sequence's β and log scales."""
        table, x, offsets = scores
        log_likelihoods, alpha, log_scales = self._run_forward(scores)
        beta, b_beta = np.empty((2, np.diff(offsets).max(), self._state_count))
        _run_backward_batch(self._chain, table.scaled, x, offsets, alpha, beta, b_beta, log_scales, xi)
        return log_likelihoods, alpha, beta, log_scales

    def _run_viterbi(self, scores: EmissionScores) -> tuple[np.ndarray, FloatArray, FloatArray, np.ndarray]:
        """Return the paths [T], their log probabilities [S], and the last sequence's log δ and ψ."""
        table, x, offsets = scores
        log_delta = np.empty((np.diff(offsets).max(), self._state_count))
        psi = np.empty(log_delta.shape, np.min_scalar_type(self._state_count))
        paths = np.empty(len(x), np.int32)
        path_scores = _run_viterbi_batch(self._chain, table.log_b, x, offsets, log_delta, psi, paths)
        return paths, path_scores, log_delta, psi


@kernel(allocates=False)
def _assert_state_count(chain: _ChainArrays, table: FloatArray) -> None:
    """Give the compiler the column count of `table`, so that it unrolls the loops over states. This saves about 20%.

    A tuple's length is part of its type, so the kernels are compiled once per number of states.
    """
    assert len(chain.unroll_hint) == 0 or len(chain.unroll_hint) == table.shape[1]


@kernel
def _run_forward_batch(
    chain: _ChainArrays,
    emissions: ScaledEmissions,
    x: np.ndarray,
    offsets: np.ndarray,
    alpha: FloatArray,
    log_scales: FloatArray,
) -> FloatArray:
    _assert_state_count(chain, alpha)
    a, log_a = chain.transposed_a.T, chain.transposed_log_a.T
    b, log_b = emissions.b, emissions.log_b
    log_likelihoods = np.empty(len(offsets) - 1)
    for s in range(len(log_likelihoods)):
        steps = slice(offsets[s], offsets[s + 1])
        log_likelihood = forward(chain.start, a, log_a, b, log_b, x[steps], alpha[steps], log_scales[steps])
        for row in x[steps]:
            log_likelihood += emissions.log_maxima[row]
        log_likelihoods[s] = log_likelihood
    return log_likelihoods


@kernel
def _run_backward_batch(
    chain: _ChainArrays,
    emissions: ScaledEmissions,
    x: np.ndarray,
    offsets: np.ndarray,
    alpha: FloatArray,
    beta: FloatArray,
    b_beta: FloatArray,
    log_scales: FloatArray,
    xi: FloatArray,
) -> None:
    """Overwrite `alpha` with γ, and add to `xi` unless it is empty."""
    _assert_state_count(chain, alpha)
    _assert_state_count(chain, b_beta)
    b, log_b = emissions.b, emissions.log_b
    for s in range(len(offsets) - 1):
        steps = slice(offsets[s], offsets[s + 1])
        step_count = offsets[s + 1] - offsets[s]
        backward(chain.a, chain.log_a, b, log_b, x[steps], beta[:step_count], b_beta[:step_count], log_scales)
        gamma = alpha[steps]
        state_posteriors(alpha[steps], beta, gamma)
        if len(xi):
            transition_posteriors(chain.a, beta, b_beta, gamma, xi)


@kernel
def _run_viterbi_batch(
    chain: _ChainArrays,
    log_b: FloatArray,
    x: np.ndarray,
    offsets: np.ndarray,
    log_delta: FloatArray,
    psi: np.ndarray,
    paths: np.ndarray,
) -> FloatArray:
    _assert_state_count(chain, log_delta)
    path_scores = np.empty(len(offsets) - 1)
    for s in range(len(path_scores)):
        steps = slice(offsets[s], offsets[s + 1])
        step_count = offsets[s + 1] - offsets[s]
        viterbi(chain.log_start, chain.transposed_log_a.T, log_b, x[steps], log_delta[:step_count], psi[:step_count])
        path_scores[s] = trace_back(log_delta[:step_count], psi, paths[steps])
        if path_scores[s] == -np.inf:
            paths[steps] = -1
    return path_scores
