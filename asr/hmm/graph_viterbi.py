"""Viterbi on a large sparse state graph, with optional beam pruning. Only active states are scored and stored.

δ_t(j) = max_i [δ_{t-1}(i) + log a_ij] + log b_j(x_t), the score of the best path to state j at t
ψ_t(j) = the i that gave that maximum (the backpointer)
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from asr.hmm.trellis import (
    FloatArray,
    StateGraph,
    estimate_cell_count,
    extend_state_range,
    get_arc_range,
    get_arc_target,
    grow_array,
    make_unsigned_range,
)
from asr.hmm.underflow import to_log
from asr.support.compiled import kernel


@kernel(inline=True)
def viterbi(
    graph: StateGraph, frame_count: int, score_emission: Callable[..., float], emission_data: Any, beam: float
) -> tuple[np.ndarray, float]:
    """Return the best path [T] and its log probability, or all -1 and -inf if no path reaches a final state.

    The parameters are those of `asr.hmm.graph_forward_backward.forward`.
    """
    state_count = len(graph.start)
    log_a = _compute_logs(graph.probabilities)
    capacity = estimate_cell_count(state_count, frame_count, beam)
    states = np.empty(capacity, np.uint32)  # by cell
    psi = np.empty(capacity, np.int64)  # by cell
    delta = np.empty(state_count)  # by state
    incoming = _compute_logs(graph.start)  # by state: max_i [δ_{t-1}(i) + log a_ij]
    source_cells = np.zeros(state_count, np.int64)  # by state: the cell of that i
    low, high = 0, state_count  # `incoming` is -inf outside low:high
    begin, end = 0, 0  # the cells of the current frame
    t = 0

    while t < frame_count:
        if end + state_count > capacity:  # reallocating outside the inner loop keeps reference counting out of it
            capacity *= 2
            states = grow_array(states, end, capacity)
            psi = grow_array(psi, end, capacity)
        while t < frame_count and end + state_count <= capacity:
            begin = end
            best_score = -np.inf
            for j in make_unsigned_range(low, high):  # add a cell for every reachable state
                if incoming[j] > -np.inf:
                    delta[j] = incoming[j] + score_emission(emission_data, t, np.int64(j))
                    states[np.uint64(end)] = j
                    end += 1
                    best_score = max(best_score, delta[j])
                    incoming[j] = -np.inf
            end = _prune_cells(states, psi, begin, end, delta, source_cells, best_score - beam)
            low, high = _propagate_scores(graph, log_a, states, begin, end, delta, incoming, source_cells)
            t += 1

    return _trace_back(graph.end, delta, states, psi, begin, end, frame_count)


@kernel(allocates=False)
def _prune_cells(
    states: np.ndarray,
    psi: np.ndarray,
    begin: int,
    end: int,
    delta: FloatArray,
    source_cells: np.ndarray,
    cutoff: float,
) -> int:
    """Compact the cells begin:end to those with δ ≥ `cutoff`, and record their backpointers. Return the new end."""
    new_end = begin
    for cell in make_unsigned_range(begin, end):
        j = states[cell]
        if delta[j] >= cutoff:
            new_cell = np.uint64(new_end)
            new_end += 1
            states[new_cell], psi[new_cell] = j, source_cells[j]
    return new_end


@kernel(allocates=False)
def _propagate_scores(
    graph: StateGraph,
    log_a: FloatArray,
    states: np.ndarray,
    begin: int,
    end: int,
    delta: FloatArray,
    incoming: FloatArray,
    source_cells: np.ndarray,
) -> tuple[int, int]:
    """Set incoming[j] = max_i [δ_t(i) + log a_ij] and source_cells[j] to the cell of that i. Return the range of j."""
    low, high = len(incoming), 0
    for cell in make_unsigned_range(begin, end):
        i = states[cell]
        low, high = extend_state_range(graph, i, low, high)
        for arc in get_arc_range(graph, i):
            j = get_arc_target(graph, arc)
            score = delta[i] + log_a[arc]
            if score > incoming[j]:
                incoming[j], source_cells[j] = score, cell
    return low, high


@kernel
def _compute_logs(values: FloatArray) -> FloatArray:
    logs = np.empty(len(values))
    for index in range(len(values)):
        logs[index] = to_log(values[index])
    return logs


@kernel
def _trace_back(
    final_weights: FloatArray,
    delta: FloatArray,
    states: np.ndarray,
    psi: np.ndarray,
    begin: int,
    end: int,
    frame_count: int,
) -> tuple[np.ndarray, float]:
    """Follow the backpointers `psi` from the best of the last frame's cells, begin:end."""
    best_score, cell = -np.inf, 0
    for final_cell in range(begin, end):
        score = delta[states[final_cell]] + to_log(final_weights[states[final_cell]])
        if score > best_score:
            best_score, cell = score, final_cell
    path = np.full(frame_count, -1, np.int32)
    if best_score > -np.inf:
        for t in range(frame_count - 1, -1, -1):
            path[t] = states[cell]
            cell = psi[cell]
    return path, best_score
