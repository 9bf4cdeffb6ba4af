"""Inference for an HSMM: runs the sparse graph kernels over a batch of sequences."""

import numpy as np

from asr.hmm.graph_forward_backward import backward, forward
from asr.hmm.graph_viterbi import viterbi
from asr.hmm.inference import EmissionScores, Expectations
from asr.hmm.trellis import FloatArray, StateGraph, Trellis, get_cell_range
from asr.support.compiled import kernel


class GraphInference:
    """The interface of `DenseInference`, for a graph whose state i emits from the distribution `pdf_ids[i]`.

    The arcs (`sources`, `targets`, `weights`) must be sorted by source and then by target. γ and the best paths are
    in terms of pdf-ids.
    """

    def __init__(
        self,
        start: FloatArray,
        end: FloatArray,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: FloatArray,
        pdf_ids: np.ndarray,
    ) -> None:
        arc_offsets = np.searchsorted(sources, np.arange(len(start) + 1)).astype(np.int32)
        self._graph = StateGraph(start, end, arc_offsets, targets.astype(np.int32), weights)
        self._pdf_ids = pdf_ids
        self.sources, self.targets = sources, targets

    def compute_log_likelihoods(self, scores: EmissionScores) -> FloatArray:
        table, rows, offsets = scores
        return _run_forward_batch(self._graph, self._pdf_ids, table.log_b, rows, offsets)

    def compute_expectations(self, scores: EmissionScores, *, count_arcs: bool = True) -> Expectations:
        """`count_arcs` has no effect, because this backward pass computes γ as a sum of ξ."""
        table, rows, offsets = scores
        expectations = Expectations(
            log_likelihoods=np.empty(len(offsets) - 1),
            gamma=np.zeros((len(rows), table.state_count)),
            arc_counts=np.zeros(len(self.targets)),
            start_counts=np.zeros(len(self._pdf_ids)),
            end_counts=np.zeros(len(self._pdf_ids)),
        )
        _run_forward_backward_batch(self._graph, self._pdf_ids, table.log_b, rows, offsets, expectations)
        return expectations

    def find_best_paths(self, scores: EmissionScores) -> tuple[np.ndarray, FloatArray]:
        table, rows, offsets = scores
        return _run_viterbi_batch(self._graph, self._pdf_ids, table.log_b, rows, offsets)


@kernel
def _get_emission_score(emission_data: tuple[np.ndarray, FloatArray, np.ndarray], t: int, state: int) -> float:
    pdf_ids, log_b, rows = emission_data
    return log_b[np.uint64(rows[np.uint64(t)]), np.uint64(pdf_ids[np.uint64(state)])]


@kernel
def _run_forward(graph: StateGraph, pdf_ids: np.ndarray, log_b: FloatArray, rows: np.ndarray) -> Trellis:
    return forward(graph, len(rows), _get_emission_score, (pdf_ids, log_b, rows), np.inf)


@kernel
def _run_forward_batch(
    graph: StateGraph, pdf_ids: np.ndarray, log_b: FloatArray, rows: np.ndarray, offsets: np.ndarray
) -> FloatArray:
    log_likelihoods = np.empty(len(offsets) - 1)
    for s in range(len(log_likelihoods)):
        log_likelihoods[s] = _run_forward(graph, pdf_ids, log_b, rows[offsets[s] : offsets[s + 1]]).log_likelihood
    return log_likelihoods


@kernel
def _run_forward_backward_batch(
    graph: StateGraph,
    pdf_ids: np.ndarray,
    log_b: FloatArray,
    rows: np.ndarray,
    offsets: np.ndarray,
    expectations: Expectations,
) -> None:
    log_likelihoods, gamma, arc_counts, start_counts, end_counts = expectations
    for s in range(len(log_likelihoods)):
        trellis = _run_forward(graph, pdf_ids, log_b, rows[offsets[s] : offsets[s + 1]])
        backward(graph, trellis, arc_counts)
        log_likelihoods[s] = trellis.log_likelihood
        step_count = offsets[s + 1] - offsets[s]
        for t in range(step_count):
            batch_step = np.uint64(offsets[s] + t)
            for cell in get_cell_range(trellis, t):
                state, posterior = trellis.states[cell], trellis.occupancy[cell]
                gamma[batch_step, np.uint64(pdf_ids[state])] += posterior
                if t == 0:
                    start_counts[state] += posterior
                if t == step_count - 1:
                    end_counts[state] += posterior


@kernel
def _run_viterbi_batch(
    graph: StateGraph, pdf_ids: np.ndarray, log_b: FloatArray, rows: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, FloatArray]:
    paths = np.empty(len(rows), np.int32)
    path_scores = np.empty(len(offsets) - 1)
    for s in range(len(path_scores)):
        sequence_rows = rows[offsets[s] : offsets[s + 1]]
        emission_data = pdf_ids, log_b, sequence_rows
        path, path_scores[s] = viterbi(graph, len(sequence_rows), _get_emission_score, emission_data, np.inf)
        for t in range(len(path)):
            paths[offsets[s] + t] = pdf_ids[path[t]] if path[t] >= 0 else -1
    return paths, path_scores
