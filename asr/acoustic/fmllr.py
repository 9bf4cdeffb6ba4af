"""fMLLR (constrained MLLR): the affine transform of one speaker's features that maximizes their likelihood.

With ξ = [x 1] and rows w_d of the transform W = [A b], the objective is

    frame_count · log |det A| + Σ_d (w_d · linear_d − ½ w_d quadratic_d w_d)
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from asr.acoustic.alignment import DEFAULT_BEAMS, Alignment, align_utterances, concatenate_alignments
from asr.acoustic.gmm import MAX_COMPONENTS, GmmScorer, GmmTables, allocate_vectors, pack_blocks, score_block
from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import PronunciationTable, compute_offsets, is_speech
from asr.acoustic.tree import DecisionTree, look_up_states
from asr.features.transforms import apply_fmllr
from asr.support.compiled import kernel
from asr.support.simd import SIMD_WIDTH, broadcast, load_vector, store_vector
from asr.support.workers import WorkerPool

MIN_FMLLR_FRAMES = 500  # feature frames
PRIOR_FRAMES = 100.0  # the weight of a prior on the identity transform, which stabilizes a short recording's estimate
_SILENCE_STRIDE = 5  # silence says little about a speaker, so its frames are subsampled by this factor
_SWEEP_COUNT = 20
_ACCUMULATION_BLOCK_FRAMES = 2048


class FmllrStats(NamedTuple):
    frame_count: float
    linear: np.ndarray  # (D, D + 1): Σ_t Σ_k γ_tk μ_kd / σ²_kd ξ_t
    quadratic: np.ndarray  # (D, D + 1, D + 1): Σ_t Σ_k γ_tk / σ²_kd ξ_t ξ_tᵀ


class AlignedUtterance(NamedTuple):
    features: np.ndarray  # without fMLLR
    aligned_features: np.ndarray  # as they were when `alignment` was computed
    alignment: Alignment


def choose_fmllr_stride(utterance_count: int) -> int:
    """Return the `stride` for a speaker. Several utterances get several EM rounds, and lose nothing by a stride."""
    return min(utterance_count, 2)


def align_and_estimate_fmllr(
    model: AcousticModel,
    pronunciations: PronunciationTable,
    sentences: Sequence[np.ndarray],
    features: Sequence[np.ndarray],
    fmllr: np.ndarray | None = None,
    *,
    beams: tuple[float, ...] = DEFAULT_BEAMS,
    stride: int = 1,
    workers: WorkerPool | None = None,
) -> tuple[np.ndarray, list[Alignment | None]]:
    """Run one round of EM for a speaker: align `sentences` under `fmllr`, then return a better one and the alignments.

    `features` are without fMLLR. An utterance that cannot be aligned has the alignment None, and is not used.
    With `workers`, each thread aligns one shard of the utterances.
    """
    frame_offsets = compute_offsets(list(map(len, features)))
    adapted_features = np.split(apply_fmllr(np.concatenate(features), fmllr), frame_offsets[1:-1])
    adapted_model = replace(model, gmms=model.get_gmms(fmllr))
    map_shards, job_count = (workers.map, workers.jobs) if workers else (map, 1)
    shard_size = math.ceil(len(features) / job_count)
    shards = [slice(start, start + shard_size) for start in range(0, len(features), shard_size)]

    def align_shard(shard: slice) -> list[Alignment | None]:
        return align_utterances(adapted_model, pronunciations, sentences[shard], adapted_features[shard], beams=beams)

    alignments = list(chain.from_iterable(map_shards(align_shard, shards)))
    utterances = [
        AlignedUtterance(unadapted, adapted, alignment)
        for unadapted, adapted, alignment in zip(features, adapted_features, alignments, strict=True)
        if alignment
    ]
    return estimate_fmllr(utterances, model.tree, model.sat_gmms or model.gmms, fmllr, stride=stride), alignments


def estimate_fmllr(
    utterances: Sequence[AlignedUtterance],
    tree: DecisionTree,
    gmms: GmmScorer,
    initial: np.ndarray | None = None,
    *,
    stride: int = 1,
) -> np.ndarray:
    """Estimate one speaker's transform `[A b]`, (D, D + 1), starting from `initial` or from the identity.

    `stride` subsamples the frames, and divides the number of sweeps.
    """
    prior_linear, prior_quadratic = gmms.fmllr_prior
    stats = FmllrStats(PRIOR_FRAMES, PRIOR_FRAMES * prior_linear, PRIOR_FRAMES * prior_quadratic)
    if utterances:
        features, aligned_features, alignments = zip(*utterances, strict=True)
        alignment = concatenate_alignments(alignments, list(map(len, features)))
        concatenated = AlignedUtterance(np.concatenate(features), np.concatenate(aligned_features), alignment)
        observed = _accumulate_stats(*_compute_frame_expectations(concatenated, tree, gmms, stride))
        stats = FmllrStats(
            stats.frame_count + observed.frame_count,
            stats.linear + observed.linear,
            stats.quadratic + observed.quadratic,
        )
    if initial is None:
        initial = np.eye(*stats.linear.shape)
    return optimize_transform(stats, initial, _SWEEP_COUNT // stride).astype(np.float32)


def optimize_transform(stats: FmllrStats, initial: np.ndarray, sweep_count: int) -> np.ndarray:
    """Maximize the objective one row at a time (Gales, 1998). Without the column `b`, this is the MLLT update."""
    transform = initial.astype(np.float64)
    inverse_rows = np.linalg.inv(transform[:, : len(transform)]).T.copy()
    _update_rows(transform, inverse_rows, stats.frame_count, stats.linear, np.linalg.inv(stats.quadratic), sweep_count)
    return transform


def _compute_frame_expectations(
    utterance: AlignedUtterance, tree: DecisionTree, gmms: GmmScorer, stride: int
) -> tuple[np.ndarray, ...]:
    """Return the features, weight, expected 1 / σ² and expected μ / σ² of each frame that the strides keep."""
    alignment = utterance.alignment
    node_strides = stride * np.where(is_speech(alignment.contexts), 1, _SILENCE_STRIDE)
    is_kept = alignment.frames % node_strides[alignment.nodes] == 0
    frames = alignment.frames[is_kept] // stride
    weights = stride * alignment.posteriors[is_kept]
    states = look_up_states(tree, alignment.contexts)[alignment.nodes[is_kept]]
    blocks = pack_blocks(np.ascontiguousarray(utterance.aligned_features[::stride]))
    block_expectations = _compute_block_expectations(gmms.tables, blocks, frames, states, weights)
    frame_weights = np.bincount(frames, weights)
    used_frames = np.flatnonzero(frame_weights)
    expectations = block_expectations[used_frames // SIMD_WIDTH, :, used_frames % SIMD_WIDTH]
    return utterance.features[used_frames * stride], frame_weights[used_frames], *np.hsplit(expectations, 2)


def _accumulate_stats(
    features: np.ndarray, weights: np.ndarray, precisions: np.ndarray, scaled_means: np.ndarray
) -> FmllrStats:
    size = features.shape[1] + 1
    linear = np.zeros((size - 1, size))
    quadratic = np.zeros((size, size, size - 1))
    for start in range(0, len(features), _ACCUMULATION_BLOCK_FRAMES):
        block = slice(start, start + _ACCUMULATION_BLOCK_FRAMES)
        xi = np.ones((size, len(features[block])), np.float32)
        xi[:-1] = features[block].T
        linear += (xi @ scaled_means[block]).T
        for row in range(size):
            quadratic[row, row:] += (xi[row] * xi[row:]) @ precisions[block]
    upper = quadratic.transpose(2, 0, 1)
    return FmllrStats(float(weights.sum()), linear, upper + np.triu(upper, 1).transpose(0, 2, 1))


@kernel
def _compute_block_expectations(
    tables: GmmTables, blocks: np.ndarray, frames: np.ndarray, states: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return Σ_k γ_tk / σ²_kd followed by Σ_k γ_tk μ_kd / σ²_kd, as (blocks, 2 D, SIMD_WIDTH).

    Frame `frames[n]` is in the state `states[n]` with the weight `weights[n]`, and `frames` is sorted.
    """
    dimension_count = blocks.shape[1]
    expectations = np.zeros((len(blocks), 2 * dimension_count, SIMD_WIDTH), np.float32)
    posteriors = allocate_vectors(MAX_COMPONENTS)
    gamma = allocate_vectors(1)
    last_block = np.full(len(tables.state_offsets), -1, np.int64)  # in which each state was accumulated
    for n in range(len(frames)):
        state = states[n]
        block = frames[n] // SIMD_WIDTH
        if weights[n] == 0 or last_block[state] == block:
            continue
        last_block[state] = block
        store_vector(gamma, 0, broadcast(0))
        later = n
        while later < len(frames) and frames[later] // SIMD_WIDTH == block:
            gamma[0, frames[later] % SIMD_WIDTH] += weights[later] if states[later] == state else 0
            later += 1
        weight = broadcast(2) * load_vector(gamma, 0) / score_block(tables, state, blocks[block], posteriors)[1]
        sums = expectations[block]
        first = tables.state_offsets[state]
        for d in range(dimension_count):
            precision = broadcast(0)
            scaled_mean = broadcast(0)
            for k in range(tables.state_offsets[state + 1] - first):
                scaled = load_vector(posteriors, k) * broadcast(tables.scales[first + k, d])
                precision = precision + scaled * broadcast(tables.scales[first + k, d])
                scaled_mean = scaled_mean - scaled * broadcast(tables.shifts[first + k, d])
            store_vector(sums, d, load_vector(sums, d) + weight * precision)
            store_vector(sums, dimension_count + d, load_vector(sums, dimension_count + d) + weight * scaled_mean)
    return expectations


@kernel
def _update_rows(
    transform: np.ndarray,
    inverse_rows: np.ndarray,
    frame_count: float,
    linear: np.ndarray,
    inverse_quadratic: np.ndarray,
    sweep_count: int,
) -> None:
    """Update each row of `transform` `sweep_count` times: w_d = (α cofactors_d + linear_d) quadratic_d⁻¹.

    `inverse_rows` is A⁻ᵀ, whose rows are A's cofactors up to scale. It gets a rank-one update after each row.
    """
    row_count, column_count = transform.shape
    cofactors = np.zeros(column_count)
    cofactor_term = np.zeros(column_count)
    linear_term = np.zeros(column_count)
    for iteration in range(sweep_count * row_count):
        d = iteration % row_count
        a = b = 0.0  # α solves a α² + b α = frame_count
        for i in range(row_count):
            cofactors[i] = inverse_rows[d, i]
        for i in range(column_count):
            cofactor_term[i], linear_term[i] = (
                _compute_dot(inverse_quadratic[d, i], cofactors),
                _compute_dot(inverse_quadratic[d, i], linear[d]),
            )
            a, b = a + cofactor_term[i] * cofactors[i], b + linear_term[i] * cofactors[i]
        alpha = (-b + np.sqrt(b * b + 4 * a * frame_count)) / (2 * a)  # the root that keeps the determinant's sign
        for i in range(column_count):
            transform[d, i] = alpha * cofactor_term[i] + linear_term[i]
        determinant_ratio = alpha * a + b
        for row in range(row_count):
            factor = (_compute_dot(inverse_rows[row], transform[d]) - (row == d)) / determinant_ratio
            for i in range(row_count):
                inverse_rows[row, i] -= factor * cofactors[i]


@kernel(allocates=False)
def _compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    """Return the dot product of `a` with the first `len(a)` items of `b`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
