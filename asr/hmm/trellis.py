"""The data structures of the graph kernels: a sparse state graph, and its trellis (the graph unrolled over time).

Array shapes use N for states, A for arcs, T for frames and C for cells. A cell is one active state at one frame.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asr.support.compiled import kernel

FloatArray = NDArray[np.float64]


class StateGraph(NamedTuple):
    """States and their outgoing arcs, including self-loops, in CSR format. The weights need not sum to one."""

    start: FloatArray  # [N] π, the initial weights
    end: FloatArray  # [N] the final weights; all ones for a plain HMM
    offsets: NDArray[np.int32]  # [N + 1] the arcs of state i are offsets[i]:offsets[i + 1]
    targets: NDArray[np.int32]  # [A] j, ascending within a state
    probabilities: FloatArray  # [A] a_ij


class Trellis(NamedTuple):
    """The result of the forward pass. Probabilities are the hybrid numbers of `asr.hmm.underflow`."""

    log_likelihood: float  # -inf if no path reaches a final state
    offsets: NDArray[np.int64]  # [T + 1] the cells of frame t are offsets[t]:offsets[t + 1]
    states: NDArray[np.uint32]  # [C] ascending within a frame
    predicted: FloatArray  # [C] Σ_i α_{t-1}(i) a_ij, on the scale of frame t - 1
    occupancy: FloatArray  # [C] α_t(j) on the scale of frame t, until `backward` overwrites it with γ_t(j)


@kernel(allocates=False)
def make_unsigned_range(begin: int, end: int) -> range:
    """Return range(begin, end) as unsigned integers, for which Numba omits the check for a negative index."""
    return range(np.uint64(begin), np.uint64(end))


@kernel(allocates=False)
def get_cell_range(trellis: Trellis, t: int) -> range:
    return make_unsigned_range(trellis.offsets[t], trellis.offsets[t + 1])


@kernel(allocates=False)
def get_arc_range(graph: StateGraph, state: int) -> range:
    return make_unsigned_range(np.uint32(graph.offsets[state]), np.uint32(graph.offsets[state + 1]))


@kernel(allocates=False)
def get_arc_target(graph: StateGraph, arc: int) -> np.uint32:
    return np.uint32(graph.targets[arc])


@kernel(allocates=False)
def extend_state_range(graph: StateGraph, state: int, low: int, high: int) -> tuple[int, int]:
    """Return the range of states low:high, extended to include the successors of `state`."""
    first_arc = graph.offsets[state]
    last_arc = graph.offsets[state + 1] - 1
    if first_arc > last_arc:
        return low, high
    return min(low, graph.targets[np.uint32(first_arc)]), max(high, graph.targets[np.uint32(last_arc)] + 1)


@kernel
def grow_array(array: np.ndarray, used_count: int, capacity: int) -> np.ndarray:
    """Return an array of length `capacity` that starts with a copy of `array[:used_count]`."""
    result = np.empty(capacity, array.dtype)
    for index in range(used_count):
        result[index] = array[index]
    return result


@kernel
def estimate_cell_count(state_count: int, frame_count: int, beam: float) -> int:
    """Return the initial capacity of a trellis: an upper bound if `beam` is infinite, and otherwise an estimate."""
    return frame_count * (state_count if beam == np.inf else min(state_count, 16)) + state_count
