"""Lattice-free maximum mutual information (LF-MMI), a sequence-discriminative training objective.

The gradient is the difference of two occupancies, both from forward-backward. The numerator graph is the aligned
state sequence, with a tolerance on its boundaries. The denominator graph is a bigram over all the tied states.
"""

from collections.abc import Iterable

import numpy as np

from asr.acoustic.phones import compute_offsets
from asr.hmm.graph_forward_backward import backward, forward
from asr.hmm.trellis import StateGraph
from asr.support.compiled import kernel
from asr.support.workers import WorkerPool

ACOUSTIC_SCALE = 0.2  # of a frame's score, relative to the bigram
TOLERANCE_FRAMES = 4  # by which a numerator state may begin early or end late
DENOMINATOR_BEAM = 8.0
CROSS_ENTROPY_WEIGHT = 0.1  # of the cross entropy that regularizes MMI


class MmiObjective:
    def __init__(self, label_sequences: Iterable[np.ndarray], log_priors: np.ndarray, workers: WorkerPool) -> None:
        self._denominator_graph = build_denominator_graph(label_sequences, len(log_priors))
        self._log_priors = log_priors
        self._workers = workers

    def compute_gradient(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the gradient of the loss per label, divided by `ACOUSTIC_SCALE`.

        `logits` is (chunks, frames, states), and `labels` is (chunks, frames, subsampling factor).
        """
        gradient = np.empty_like(logits)

        def fill_chunk(index: int) -> None:
            scores = logits[index] - self._log_priors
            chunk_labels = labels[index].ravel()
            gradient[index] = compute_chunk_gradient(self._denominator_graph, scores, chunk_labels, DENOMINATOR_BEAM)
            gradient[index] /= labels.size

        list(self._workers.map(fill_chunk, range(len(logits))))
        return gradient


def build_denominator_graph(label_sequences: Iterable[np.ndarray], state_count: int) -> StateGraph:
    """Return the bigram of the state changes in `label_sequences`. Self-loops have weight 1, as in the numerator."""
    runs = [labels[np.flatnonzero(np.diff(labels, prepend=-1))].astype(np.int64) for labels in label_sequences]
    visits = np.concatenate(runs)
    # An arc is encoded as source · state_count + target.
    transitions = visits[:-1] * state_count + visits[1:]
    self_loops = np.arange(state_count) * (state_count + 1)
    arcs, counts = np.unique(np.concatenate([transitions, self_loops]), return_counts=True)
    sources, targets = np.divmod(arcs, state_count)
    return StateGraph(
        start=np.bincount(visits, minlength=state_count) / len(visits),
        end=np.ones(state_count),
        offsets=compute_offsets(np.bincount(sources)).astype(np.int32),
        targets=targets.astype(np.int32),
        probabilities=np.where(sources == targets, 1.0, counts / np.bincount(sources, counts)[sources]),
    )


@kernel
def compute_chunk_gradient(
    denominator_graph: StateGraph, scores: np.ndarray, labels: np.ndarray, beam: float
) -> np.ndarray:
    """Return the denominator occupancies minus the numerator occupancies, in the shape of `scores`.

    `scores` is (subsampled frames, states), and `labels` has a state for each frame before subsampling. The objective
    is unbounded unless the numerator's paths are in the denominator graph. So the chunk is split at any transition
    that the graph lacks, as where two utterances were concatenated.
    """
    gradient = np.zeros(scores.shape, np.float32)
    score_indices = np.arange(len(labels)) // (len(labels) // len(scores))
    start = 0
    for stop in range(1, len(labels) + 1):
        if stop == len(labels) or not _has_arc(denominator_graph, labels[stop - 1], labels[stop]):
            _accumulate_gradient(
                denominator_graph, scores, score_indices[start:stop], labels[start:stop], beam, gradient
            )
            start = stop
    return gradient


@kernel(allocates=False)
def _has_arc(graph: StateGraph, source: int, target: int) -> bool:
    has_arc = False
    for arc in range(graph.offsets[source], graph.offsets[source + 1]):
        has_arc |= graph.targets[arc] == target
    return has_arc


@kernel
def _accumulate_gradient(
    denominator_graph: StateGraph,
    scores: np.ndarray,
    score_indices: np.ndarray,
    labels: np.ndarray,
    beam: float,
    gradient: np.ndarray,
) -> None:
    frame_count = len(labels)
    numerator_graph, run_states, run_bounds = _build_numerator_graph(labels)
    numerator_data = scores, score_indices, run_states, run_bounds
    numerator = forward(numerator_graph, frame_count, _score_numerator_state, numerator_data, np.inf)
    backward(numerator_graph, numerator, np.zeros(len(numerator_graph.targets)))
    denominator = forward(denominator_graph, frame_count, _score_denominator_state, (scores, score_indices), beam)
    backward(denominator_graph, denominator, np.zeros(len(denominator_graph.targets)))
    for t in range(frame_count):
        frame_gradient = gradient[score_indices[t]]
        for cell in range(numerator.offsets[t], numerator.offsets[t + 1]):
            frame_gradient[run_states[numerator.states[cell]]] -= numerator.occupancy[cell]
        for cell in range(denominator.offsets[t], denominator.offsets[t + 1]):
            frame_gradient[denominator.states[cell]] += denominator.occupancy[cell]


@kernel
def _build_numerator_graph(labels: np.ndarray) -> tuple[StateGraph, np.ndarray, np.ndarray]:
    """Return a left-to-right graph with a node for each run of equal `labels`, and the runs' states and bounds."""
    run_states = np.empty(len(labels), np.int64)
    run_bounds = np.empty(len(labels) + 1, np.int64)
    run_count = 0
    for t in range(len(labels)):
        if t == 0 or labels[t] != labels[t - 1]:
            run_states[run_count] = labels[t]
            run_bounds[run_count] = t
            run_count += 1
    run_bounds[run_count] = len(labels)

    arc_count = 2 * run_count - 1  # a self-loop and a forward arc for each node; the last has only its self-loop
    offsets = np.empty(run_count + 1, np.int32)
    targets = np.empty(arc_count, np.int32)
    for run in range(run_count + 1):
        offsets[run] = min(2 * run, arc_count)
    for arc in range(arc_count):
        targets[arc] = (arc + 1) // 2
    graph = StateGraph(np.ones(run_count), np.ones(run_count), offsets, targets, np.ones(arc_count))
    return graph, run_states, run_bounds


@kernel(allocates=False)
def _score_numerator_state(data: tuple, t: int, run: int) -> float:
    scores, score_indices, run_states, run_bounds = data
    is_within_tolerance = run_bounds[run] - TOLERANCE_FRAMES <= t < run_bounds[run + 1] + TOLERANCE_FRAMES
    return ACOUSTIC_SCALE * scores[score_indices[t], run_states[run]] if is_within_tolerance else -np.inf


@kernel(allocates=False)
def _score_denominator_state(data: tuple, t: int, state: int) -> float:
    scores, score_indices = data
    return ACOUSTIC_SCALE * scores[score_indices[t], state]
