"""The sufficient statistics of Baum-Welch: sums over frames, weighted by the posteriors of the E step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr.acoustic.gmm import MAX_COMPONENTS, GmmTables, allocate_vectors, score_block
from asr.acoustic.phones import compute_offsets
from asr.acoustic.tree import DecisionTree, look_up_states
from asr.support.compiled import kernel
from asr.support.simd import SIMD_WIDTH, broadcast, load_vector, reduce_sum, store_vector
from asr.training.data.dataset import FEATURE_QUANTIZATION_STEP, FeatureTable
from asr.training.state import Alignments

MAX_FRAMES_PER_STATE = 30_000  # silence needs this many, to cover its rare breaths and clicks
_BLOCKS_PER_CHUNK = 16


class GmmStats(NamedTuple):
    """The zeroth-, first- and second-order statistics of each Gaussian k of each state j."""

    counts: np.ndarray  # (Gaussians,) Σ_t γ_t(j, k)
    sums: np.ndarray  # (Gaussians, dimensions) Σ_t γ_t(j, k) x_t
    squares: np.ndarray  # (Gaussians, dimensions) Σ_t γ_t(j, k) x_t²


class Occupancy(NamedTuple):
    """The sparse matrix of posteriors γ_t(j), in CSR format with one row for each state j."""

    offsets: np.ndarray  # (states + 1,) state j has the entries offsets[j]:offsets[j + 1]
    frames: np.ndarray  # (entries,) t, as an index in a `FeatureTable`
    posteriors: np.ndarray  # (entries,)

    def compute_totals(self) -> np.ndarray:
        """Return Σ_t γ_t(j) for each state."""
        return np.array([posteriors.sum() for posteriors in np.split(self.posteriors, self.offsets[1:-1])])


class FrameBlocks(NamedTuple):
    """The features and posteriors of each state, in the SIMD layout that `score_block` reads."""

    block_offsets: np.ndarray  # (states + 1,)
    blocks: np.ndarray  # (blocks, dimensions, SIMD_WIDTH)
    posteriors: np.ndarray  # (blocks, SIMD_WIDTH), zero for padding


def count_transitions(alignments: Alignments, tree: DecisionTree) -> tuple[np.ndarray, np.ndarray]:
    """Return each tied state's expected number of self-loops, Σ_t ξ_t(j, j), and of exits."""
    totals = np.zeros((2, tree.state_count), np.float32)
    for alignment in alignments.values():
        states = look_up_states(tree, alignment.contexts)
        _add_transitions(states, alignment.self_loop_counts, alignment.exit_counts, totals)
    return totals[0], totals[1]


def group_posteriors_by_state(alignments: Alignments, features: FeatureTable, tree: DecisionTree) -> Occupancy:
    node_states = [look_up_states(tree, alignment.contexts) for alignment in alignments.values()]
    return group_posteriors(alignments, features, node_states, tree.state_count)


def group_posteriors(
    alignments: Alignments, features: FeatureTable, node_labels: Sequence[np.ndarray], label_count: int
) -> Occupancy:
    """Counting-sort the posteriors of `alignments` by label. `node_labels` has each utterance's label for each node."""
    entry_counts = np.zeros(label_count, np.int64)
    for alignment, labels in zip(alignments.values(), node_labels, strict=True):
        _count_entries(labels, alignment.nodes, entry_counts)
    offsets = compute_offsets(entry_counts)
    cursors = offsets.copy()
    frames = np.empty(offsets[-1], np.int32)
    posteriors = np.empty(offsets[-1], np.float32)
    for (utterance, alignment), labels in zip(alignments.items(), node_labels, strict=True):
        frame_offset = features.frame_offsets[utterance]
        _scatter_entries(
            labels, alignment.nodes, frame_offset, alignment.frames, alignment.posteriors, cursors, frames, posteriors
        )
    return Occupancy(offsets, frames, posteriors)


@kernel
def accumulate_stats(tables: GmmTables, frames: FrameBlocks) -> GmmStats:
    """Accumulate the statistics of the GMMs `tables` over `frames`. Each SIMD vector holds one block of frames."""
    gaussian_count, dimensions = tables.scales.shape
    counts = np.zeros(gaussian_count, np.float32)
    sums = np.zeros((gaussian_count, dimensions), np.float32)
    squares = np.zeros((gaussian_count, dimensions), np.float32)
    densities = allocate_vectors(MAX_COMPONENTS)
    gamma = allocate_vectors(MAX_COMPONENTS * _BLOCKS_PER_CHUNK)
    for state in range(len(tables.state_offsets) - 1):
        first_gaussian = tables.state_offsets[state]
        mixture_size = tables.state_offsets[state + 1] - first_gaussian
        for first_block in range(frames.block_offsets[state], frames.block_offsets[state + 1], _BLOCKS_PER_CHUNK):
            block_count = min(_BLOCKS_PER_CHUNK, frames.block_offsets[state + 1] - first_block)
            for block in range(block_count):  # γ_t(j, k) = γ_t(j) w_jk N(x_t; μ_jk, σ²_jk) / b_j(x_t)
                state_posterior = load_vector(frames.posteriors, first_block + block)
                scale = state_posterior / score_block(tables, state, frames.blocks[first_block + block], densities)[1]
                for k in range(mixture_size):
                    store_vector(gamma, k * _BLOCKS_PER_CHUNK + block, load_vector(densities, k) * scale)
            for k in range(mixture_size):
                zeroth_order = broadcast(0)
                for block in range(block_count):
                    zeroth_order = zeroth_order + load_vector(gamma, k * _BLOCKS_PER_CHUNK + block)
                counts[first_gaussian + k] += reduce_sum(zeroth_order)  # Σ γ
                for d in range(dimensions):
                    first_order = broadcast(0)
                    second_order = broadcast(0)
                    for block in range(block_count):
                        x = load_vector(frames.blocks, (first_block + block) * dimensions + d)
                        gamma_x = load_vector(gamma, k * _BLOCKS_PER_CHUNK + block) * x
                        first_order = first_order + gamma_x
                        second_order = second_order + gamma_x * x
                    sums[first_gaussian + k, d] += reduce_sum(first_order)  # Σ γ x
                    squares[first_gaussian + k, d] += reduce_sum(second_order)  # Σ γ x²
    return GmmStats(counts, sums, squares)


@kernel
def gather_frames(quantized_features: np.ndarray, occupancy: Occupancy) -> FrameBlocks:
    """Copy each state's frames out of `quantized_features`, evenly subsampled to at most `MAX_FRAMES_PER_STATE`."""
    offsets, frames, posteriors = occupancy
    state_count = len(offsets) - 1
    dimensions = quantized_features.shape[1]
    block_offsets = np.zeros(state_count + 1, np.int64)
    for state in range(state_count):
        kept_count = min(offsets[state + 1] - offsets[state], MAX_FRAMES_PER_STATE)
        block_offsets[state + 1] = block_offsets[state] + (kept_count + SIMD_WIDTH - 1) // SIMD_WIDTH
    blocks = allocate_vectors(block_offsets[-1] * dimensions).reshape((block_offsets[-1], dimensions, SIMD_WIDTH))
    block_posteriors = allocate_vectors(block_offsets[-1])
    for state in range(state_count):
        entry_count = offsets[state + 1] - offsets[state]
        kept_count = min(entry_count, MAX_FRAMES_PER_STATE)
        for slot in range((block_offsets[state + 1] - block_offsets[state]) * SIMD_WIDTH):
            entry = offsets[state] + min(slot, kept_count - 1) * entry_count // kept_count
            block = block_offsets[state] + slot // SIMD_WIDTH
            block_posteriors[block, slot % SIMD_WIDTH] = posteriors[entry] if slot < kept_count else 0
            frame = quantized_features[frames[entry]]
            for d in range(dimensions):
                blocks[block, d, slot % SIMD_WIDTH] = frame[d] * FEATURE_QUANTIZATION_STEP
    return FrameBlocks(block_offsets, blocks, block_posteriors)


@kernel
def _add_transitions(
    node_states: np.ndarray, self_loop_counts: np.ndarray, exit_counts: np.ndarray, totals: np.ndarray
) -> None:
    for node, state in enumerate(node_states):
        totals[0, state] += self_loop_counts[node]
        totals[1, state] += exit_counts[node]


@kernel
def _count_entries(node_labels: np.ndarray, nodes: np.ndarray, entry_counts: np.ndarray) -> None:
    for node in nodes:
        entry_counts[node_labels[node]] += 1


@kernel
def _scatter_entries(
    node_labels: np.ndarray,
    nodes: np.ndarray,
    frame_offset: int,
    frames: np.ndarray,
    posteriors: np.ndarray,
    cursors: np.ndarray,
    output_frames: np.ndarray,
    output_posteriors: np.ndarray,
) -> None:
    """Copy one utterance's entries to the outputs, each at the cursor of its label, and advance that cursor."""
    for entry in range(len(nodes)):
        label = node_labels[nodes[entry]]
        output_frames[cursors[label]] = frame_offset + frames[entry]
        output_posteriors[cursors[label]] = posteriors[entry]
        cursors[label] += 1
