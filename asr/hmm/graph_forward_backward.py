"""Forward-backward on a large sparse state graph, with optional beam pruning. Only active states are stored.

    α_t(j)    = P(x_1..x_t, state j at t)      = b_j(x_t) predicted_t(j),  predicted_t(j) = Σ_i α_{t-1}(i) a_ij
    ξ_t(i, j) = P(i at t, j at t + 1 | all x)  = α_t(i) a_ij γ_{t+1}(j) / predicted_{t+1}(j)
    γ_t(i)    = P(i at t | all x)              = Σ_j ξ_t(i, j)

This differs from the dense version in `asr.hmm.algorithms` in two ways. Every active state propagates its α along its
outgoing arcs, so an inactive state costs nothing. The ratio γ / predicted replaces b_j(x_{t+1}) β_{t+1}(j) / P(x), so
the backward pass needs no emission scores. α and `predicted` are the hybrid numbers of `asr.hmm.underflow`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from asr.hmm.trellis import (
    FloatArray,
    StateGraph,
    Trellis,
    estimate_cell_count,
    extend_state_range,
    get_arc_range,
    get_arc_target,
    get_cell_range,
    grow_array,
    make_unsigned_range,
)
from asr.hmm.underflow import LOG_TINY, MIN_SAFE_SUM, from_log, log_add, to_approximate_log, to_linear, to_log
from asr.support.compiled import kernel

CellArrays = tuple[np.ndarray, FloatArray, FloatArray]  # the `states`, `predicted` and α of a `Trellis`


@kernel(inline=True)
def forward(
    graph: StateGraph, frame_count: int, score_emission: Callable[..., float], emission_data: Any, beam: float
) -> Trellis:
    """Compute α for `frame_count` frames, pruning the states that are more than `beam` nats below a frame's best.

    `score_emission(emission_data, t, state)` is a kernel that returns log b_state(x_t). It is called only for reachable
    states, with t ascending.
    """
    state_count = len(graph.start)
    offsets = np.zeros(frame_count + 1, np.int64)
    capacity = estimate_cell_count(state_count, frame_count, beam)
    states, predicted, alpha = np.empty(capacity, np.uint32), np.empty(capacity), np.empty(capacity)  # by cell
    incoming = _encode_start_weights(graph.start)  # by state: the next frame's `predicted`
    low, high = 0, state_count  # `incoming` is zero outside low:high
    log_b = np.empty(state_count)
    log_a = np.zeros(len(graph.targets))
    min_safe_log_alpha = _compute_min_safe_log_alpha(graph.probabilities)
    log_scale = 0.0
    t = 0

    while t < frame_count:
        if (
            offsets[t] + state_count > capacity
        ):  # reallocating outside the inner loop keeps reference counting out of it
            capacity *= 2
            states = grow_array(states, offsets[t], capacity)
            predicted = grow_array(predicted, offsets[t], capacity)
            alpha = grow_array(alpha, offsets[t], capacity)
        cells = states, predicted, alpha
        while t < frame_count and offsets[t] + state_count <= capacity:
            begin = end = offsets[t]
            best_score = -np.inf
            for j in make_unsigned_range(low, high):  # add a cell for every reachable state
                if incoming[j] != 0:
                    log_b[j] = score_emission(emission_data, t, np.int64(j))
                    cell = np.uint64(end)
                    end += 1
                    states[cell], predicted[cell] = j, incoming[j]
                    alpha[cell] = to_approximate_log(incoming[j]) + log_b[j]  # log α, accurate enough for pruning
                    best_score = max(best_score, alpha[cell])
                    incoming[j] = 0
            end, low, high, min_log_alpha = _prune_and_propagate(
                graph, cells, begin, end, log_b, best_score, beam, incoming
            )
            if min_log_alpha < min_safe_log_alpha:
                _propagate_in_log_domain(graph, log_a, cells, begin, end, incoming, low, high)
            log_scale += best_score
            offsets[t + 1] = end
            t += 1

    begin, end = offsets[max(frame_count - 1, 0)], offsets[frame_count]
    log_likelihood = log_scale + _compute_final_log_sum(graph, states, alpha, begin, end)
    return Trellis(log_likelihood, offsets, states[:end], predicted[:end], alpha[:end])


@kernel(allocates=False)
def _prune_and_propagate(
    graph: StateGraph,
    cells: CellArrays,
    begin: int,
    end: int,
    log_b: FloatArray,
    best_score: float,
    beam: float,
    incoming: FloatArray,
) -> tuple[int, int, int, float]:
    """Compact the cells begin:end to those within `beam`, and add their α to `incoming` along their arcs.

    One loop does both, so that a cell is read once. Return the frame's new end, the range (low, high) of the successor
    states, and the lowest log α that survives, relative to `best_score`.
    """
    states, predicted, alpha = cells
    new_end = begin
    low, high = len(incoming), 0
    min_log_alpha = 0.0
    for cell in make_unsigned_range(begin, end):
        if alpha[cell] >= best_score - beam and alpha[cell] > -np.inf:
            i, predicted_i = states[cell], predicted[cell]
            approximate_log_alpha = alpha[cell] - best_score
            alpha_i = _compute_alpha(predicted_i, log_b[i] - best_score, approximate_log_alpha)
            min_log_alpha = min(min_log_alpha, approximate_log_alpha)
            new_cell = np.uint64(new_end)
            new_end += 1
            states[new_cell], predicted[new_cell], alpha[new_cell] = i, predicted_i, alpha_i
            low, high = extend_state_range(graph, i, low, high)
            for arc in get_arc_range(graph, i):  # predicted_{t+1}(j) = Σ_i α_t(i) a_ij, omitting the tiny α
                incoming[get_arc_target(graph, arc)] += to_linear(alpha_i) * graph.probabilities[arc]
    return new_end, low, high, min_log_alpha


@kernel(allocates=False)
def _compute_alpha(predicted: float, log_b: float, approximate_log_alpha: float) -> float:
    """Return α_t(j) = b_j(x_t) predicted_t(j) as a hybrid number. `log_b` is shifted so that the best α is about 1."""
    if predicted > 0 and approximate_log_alpha > LOG_TINY:
        return predicted * math.exp(log_b)
    return from_log(to_log(predicted) + log_b)


@kernel
def _propagate_in_log_domain(
    graph: StateGraph,
    log_a: FloatArray,
    cells: CellArrays,
    begin: int,
    end: int,
    incoming: FloatArray,
    low: int,
    high: int,
) -> None:
    """Recompute in the log domain the sums in `incoming[low:high]` that are below `MIN_SAFE_SUM`.

    `log_a` [A] caches log a_ij, with zero for an entry that has not been computed yet.
    """
    states, _, alpha = cells
    a = graph.probabilities
    has_unsafe_sum = False
    for j in make_unsigned_range(low, high):
        if incoming[j] < MIN_SAFE_SUM:
            incoming[j] = 0
            has_unsafe_sum = True
    if not has_unsafe_sum:
        return
    for cell in make_unsigned_range(begin, end):
        for arc in get_arc_range(graph, states[cell]):
            j = get_arc_target(graph, arc)
            if incoming[j] <= 0 and a[arc] > 0:
                if log_a[arc] == 0:
                    log_a[arc] = math.log(a[arc])
                log_term = to_log(alpha[cell]) + log_a[arc]
                incoming[j] = log_term if incoming[j] == 0 else log_add(incoming[j], log_term)


@kernel
def _encode_start_weights(start: FloatArray) -> FloatArray:
    """Return π as hybrid numbers, using the log domain for any weight that is too small to divide by."""
    weights = np.empty(len(start))
    for j in range(len(start)):
        weights[j] = math.log(start[j]) if 0 < start[j] < MIN_SAFE_SUM else start[j]
    return weights


@kernel
def _compute_min_safe_log_alpha(a: FloatArray) -> float:
    """Return the log α below which α a_ij may be under `MIN_SAFE_SUM` for some arc weight in `a` [A]."""
    min_weight = 1.0
    for arc in range(len(a)):
        min_weight = min(min_weight, a[arc] if a[arc] > 0 else 1.0)
    return math.log(MIN_SAFE_SUM) - math.log(min_weight)


@kernel
def _compute_final_log_sum(graph: StateGraph, states: np.ndarray, alpha: FloatArray, begin: int, end: int) -> float:
    """Return log Σ_i α_T(i) end(i) over the last frame's cells, begin:end."""
    log_total = -np.inf
    for cell in range(begin, end):
        log_total = log_add(log_total, to_log(alpha[cell]) + to_log(graph.end[states[cell]]))
    return log_total


@kernel
def backward(graph: StateGraph, trellis: Trellis, arc_counts: FloatArray) -> None:
    """Overwrite α in `trellis` with γ, and add Σ_t ξ_t to `arc_counts` [A]. γ is zero if no path is complete."""
    offsets, states = trellis.offsets, trellis.states
    a = graph.probabilities
    last_frame = len(offsets) - 2
    alpha = gamma = trellis.occupancy
    if trellis.log_likelihood == -np.inf:
        gamma.fill(0)
        return
    log_total = _compute_final_log_sum(graph, states, alpha, offsets[last_frame], offsets[last_frame + 1])
    for cell in get_cell_range(trellis, last_frame):  # γ_T(i) ∝ α_T(i) end(i)
        gamma[cell] = math.exp(to_log(alpha[cell]) + to_log(graph.end[states[cell]]) - log_total)

    ratio = np.zeros(len(graph.start))
    log_ratio = np.full(len(graph.start), -np.inf)
    for t in range(last_frame - 1, -1, -1):
        has_log_ratio = _set_ratios(trellis, t + 1, ratio, log_ratio)
        for cell in get_cell_range(trellis, t):
            xi_sum = 0.0
            for arc in get_arc_range(graph, states[cell]):
                j = get_arc_target(graph, arc)
                xi = to_linear(alpha[cell]) * (a[arc] * ratio[j])  # ξ_t(i, j) = α_t(i) a_ij ratio(j)
                if has_log_ratio and log_ratio[j] > -np.inf:
                    xi = math.exp(to_log(alpha[cell]) + to_log(a[arc]) + log_ratio[j])
                arc_counts[arc] += xi
                xi_sum += xi
            gamma[cell] = xi_sum  # γ_t(i) = Σ_j ξ_t(i, j)
        for cell in get_cell_range(trellis, t + 1):
            ratio[states[cell]], log_ratio[states[cell]] = 0, -np.inf


@kernel(allocates=False)
def _set_ratios(trellis: Trellis, t: int, ratio: FloatArray, log_ratio: FloatArray) -> bool:
    """Store γ_t(j) / predicted_t(j) in `ratio` [N], or its logarithm in `log_ratio` [N] where `predicted` is tiny.

    Return whether `log_ratio` was used.
    """
    has_log_ratio = False
    for cell in get_cell_range(trellis, t):
        j, gamma, predicted = trellis.states[cell], trellis.occupancy[cell], trellis.predicted[cell]
        if predicted > 0:
            ratio[j] = gamma / predicted
        elif gamma > 0:
            log_ratio[j] = math.log(gamma) - predicted
            has_log_ratio = True
    return has_log_ratio


@kernel
def extract_sparse_posteriors(trellis: Trellis, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the frames, states and values of all γ above `threshold`, in frame order. Call it after `backward`."""
    gamma = trellis.occupancy
    count = 0
    for cell in range(len(gamma)):
        count += gamma[cell] > threshold
    frames, states, posteriors = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.float32)
    index = 0
    for t in range(len(trellis.offsets) - 1):
        for cell in get_cell_range(trellis, t):
            if gamma[cell] > threshold:
                frames[index], states[index], posteriors[index] = t, trellis.states[cell], gamma[cell]
                index += 1
    return frames, states, posteriors
