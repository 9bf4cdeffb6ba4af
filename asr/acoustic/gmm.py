"""Gaussian mixture models (GMMs) with diagonal covariances, one for each tied state.

    b_j(x) = Σ_k w_jk N(x; μ_jk, σ²_jk)

Frames are scored in *blocks* of `SIMD_WIDTH`, one in each lane of a vector, which is several times faster than singly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asr.acoustic.phones import DEFAULT_STATES_PER_PHONE, compute_offsets
from asr.acoustic.scorer import AcousticScorer, PreparedFrames, PruningConfig
from asr.features.frontend import Observations
from asr.features.mfcc import FRAME_RATE
from asr.features.transforms import FEATURE_DIM
from asr.support.arrays import MAX_MAGNITUDE, MIN_PROBABILITY, check_condition, check_float_array, check_integer_array
from asr.support.branchless import append_if
from asr.support.compiled import kernel
from asr.support.simd import SIMD_WIDTH, broadcast, exp, load_vector, log, maximum, store_vector

MAX_COMPONENTS = 128  # in one mixture; a multiple of 4, as `score_block` scores 4 at once
SELECTION_BEAM = 35.0  # in nats. A sixth to a third of the states are within it.
_MIN_GAUSSIANS_FOR_PAIRING = 1000  # smaller models are fast anyway, and may have Gaussians fitted to single frames
_SELECTION_BONUS = 3.0  # in nats: how much better a mixture typically fits than its selection Gaussian
# Training puts the silence states first. No single Gaussian approximates them, so Gaussian selection never skips them.
_ALWAYS_SELECTED_STATE_COUNT = DEFAULT_STATES_PER_PHONE
_MAX_PRIOR_GAUSSIANS = 500


class GmmTables(NamedTuple):
    """GMMs in the form that the kernels read: log(weight × density) = constant − Σ (x · scale + shift)²."""

    state_offsets: np.ndarray
    constants: np.ndarray  # (Gaussians,)
    scales: np.ndarray  # (Gaussians, dimensions)
    shifts: np.ndarray  # (Gaussians, dimensions)


@dataclass(frozen=True)
class GmmScorer(AcousticScorer):
    is_generative = True
    pruning = PruningConfig(beam=20.0, max_active=100, narrowing=4.0)  # flat scores leave more paths worth keeping

    state_offsets: np.ndarray  # (states + 1,): state s has the Gaussians state_offsets[s]:state_offsets[s + 1]
    weights: np.ndarray  # (Gaussians,)
    means: np.ndarray  # (Gaussians, dimensions)
    variances: np.ndarray  # (Gaussians, dimensions)

    @property
    def frame_rate(self) -> float:
        """Half the features' frame rate if the model is large, as frames are then scored in pairs."""
        return FRAME_RATE if len(self.weights) < _MIN_GAUSSIANS_FOR_PAIRING else FRAME_RATE / 2

    @property
    def gaussian_states(self) -> np.ndarray:
        """The tied state of each Gaussian."""
        return np.arange(len(self.state_offsets) - 1).repeat(np.diff(self.state_offsets))

    def select_states(self, states: np.ndarray) -> GmmScorer:
        """Return a copy of the mixtures of `states`, in that order."""
        sizes = self.state_offsets[states + 1] - self.state_offsets[states]
        offsets = compute_offsets(sizes)
        gaussians = np.arange(offsets[-1]) + (self.state_offsets[states] - offsets[:-1]).repeat(sizes)
        return GmmScorer(offsets, self.weights[gaussians], self.means[gaussians], self.variances[gaussians])

    @cached_property
    def tables(self) -> GmmTables:
        variances = self.variances.astype(np.float32)
        scales = np.sqrt(0.5 / variances)
        constants = np.log(self.weights) - 0.5 * np.log(2 * np.pi * variances).sum(axis=1)
        shifts = -self.means * scales
        return GmmTables(self.state_offsets, constants.astype(np.float32), scales, shifts.astype(np.float32))

    @cached_property
    def fmllr_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The expected (linear, quadratic) fMLLR statistics of one frame that is drawn from these mixtures."""
        sample = slice(None, None, 1 + len(self.weights) // _MAX_PRIOR_GAUSSIANS)
        means = self.means[sample].astype(np.float64)
        variances = self.variances[sample].astype(np.float64)
        precisions = (self.weights[sample] / self.weights[sample].sum(dtype=np.float64))[:, None] / variances
        xi = np.pad(means, ((0, 0), (0, 1)), constant_values=1)
        quadratic = (xi.T * precisions.T[:, None]) @ xi
        diagonal = np.arange(means.shape[1])
        quadratic[:, diagonal, diagonal] += precisions.T @ variances
        return (precisions * means).T @ xi, quadratic

    @cached_property
    def selection_gaussians(self) -> np.ndarray:
        """One Gaussian with each mixture's mean and variance: log density = [x² x 1] @ selection_gaussians."""
        weights = self.weights[:, None].astype(np.float64)
        starts = self.state_offsets[:-1]
        means = np.add.reduceat(weights * self.means, starts)
        deviations = self.means - means[self.gaussian_states]
        variances = np.add.reduceat(weights * (self.variances + deviations**2), starts)
        constants = _SELECTION_BONUS - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1)
        return np.vstack([-0.5 / variances.T, (means / variances).T, constants]).astype(np.float32)

    def prepare_frames(self, observations: Observations) -> PreparedFrames:
        features = observations.features
        positions = np.arange(len(features))
        if self.frame_rate < FRAME_RATE:
            # Under one Gaussian, the mean of two frames scores as both do, except for their small difference.
            features = (features[np.maximum(positions - 1, 0)] + features) / 2
        return PreparedFrames(features, positions)

    def compute_scores(self, features: np.ndarray, beam: float = SELECTION_BEAM) -> np.ndarray:
        """Return the log density of each frame of `features` in each tied state, (frames, states).

        Gaussian selection: where a state's selection Gaussian scores more than `beam` below the frame's best, that
        score is returned. It is no upper bound on the mixture's, so on rare frames the best state is missed.
        """
        expanded = np.hstack([features**2, features, np.ones((len(features), 1))], dtype=np.float32)
        scores = expanded @ self.selection_gaussians
        _score_selected_states(self.tables, features, scores.max(axis=1) - np.float32(beam), scores)
        return scores

    def get_info(self) -> dict[str, Any]:
        return {}

    def validate_arrays(self, state_count: int) -> None:
        offsets = self.state_offsets
        check_integer_array("state_offsets", offsets, (state_count + 1,), 0)
        check_integer_array("state_offsets", np.diff(offsets), (state_count,), 1, MAX_COMPONENTS)
        check_condition(offsets[0] == 0, "state_offsets")
        check_float_array("weights", self.weights, (offsets[-1],), MIN_PROBABILITY)
        check_condition(np.allclose(np.add.reduceat(self.weights, offsets[:-1]), 1, atol=0.01), "weights")
        check_float_array("means", self.means, (offsets[-1], FEATURE_DIM))
        check_float_array("variances", self.variances, (offsets[-1], FEATURE_DIM), 1 / MAX_MAGNITUDE)


@kernel
def allocate_vectors(count: int) -> np.ndarray:
    """Allocate (count, SIMD_WIDTH) floats aligned to a cache line, as a load across two lines takes twice as long."""
    memory = np.empty(count * SIMD_WIDTH + 16, np.float32)
    padding = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[padding : padding + count * SIMD_WIDTH].reshape((count, SIMD_WIDTH))


@kernel
def pack_blocks(features: np.ndarray) -> np.ndarray:
    """Transpose (frames, dimensions) to (blocks, dimensions, SIMD_WIDTH), padding with copies of the last frame."""
    frame_count, dimension_count = features.shape
    block_count = (frame_count + SIMD_WIDTH - 1) // SIMD_WIDTH
    blocks = allocate_vectors(block_count * dimension_count).reshape((block_count, dimension_count, SIMD_WIDTH))
    for t in range(block_count * SIMD_WIDTH):
        for d in range(dimension_count):
            blocks[t // SIMD_WIDTH, d, t % SIMD_WIDTH] = features[min(t, frame_count - 1), d]
    return blocks


@kernel(allocates=False)
def _compute_squared_distance(tables: GmmTables, gaussian: int, d: int, x: Any) -> Any:
    """Return (x − μ_d)² / 2σ²_d for the vector `x`."""
    y = x * broadcast(tables.scales[np.uint64(gaussian), d]) + broadcast(tables.shifts[np.uint64(gaussian), d])
    return y * y


@kernel(allocates=False)
def score_block(tables: GmmTables, state: int, block: np.ndarray, posteriors: np.ndarray) -> tuple[Any, Any]:
    """Return the log density of `state` on one `block` of frames, and a normalizer.

    Row `k` of `posteriors`, divided by the normalizer, becomes the posterior probability of the component `k`.
    """
    first = tables.state_offsets[state]
    component_count = tables.state_offsets[state + 1] - first
    last = first + component_count - 1
    constants = tables.constants
    best = broadcast(-np.inf)
    for k in range(0, component_count, 4):  # unrolled to keep the multipliers busy, and padded with the last Gaussian
        g0, g1, g2, g3 = first + k, min(first + k + 1, last), min(first + k + 2, last), min(first + k + 3, last)
        s0, s1 = broadcast(constants[g0]), broadcast(constants[g1])
        s2, s3 = broadcast(constants[g2]), broadcast(constants[g3])
        for d in range(np.uint64(len(block))):  # log w N(x) = constant − Σ_d (x_d − μ_d)² / 2σ²_d
            x = load_vector(block, d)
            s0 = s0 - _compute_squared_distance(tables, g0, d, x)
            s1 = s1 - _compute_squared_distance(tables, g1, d, x)
            s2 = s2 - _compute_squared_distance(tables, g2, d, x)
            s3 = s3 - _compute_squared_distance(tables, g3, d, x)
        store_vector(posteriors, k, s0)
        store_vector(posteriors, k + 1, s1)
        store_vector(posteriors, k + 2, s2)
        store_vector(posteriors, k + 3, s3)
        best = maximum(best, maximum(maximum(s0, s1), maximum(s2, s3)))
    normalizer = broadcast(0)  # log Σ_k e^s_k = best + log Σ_k e^(s_k − best), which cannot underflow
    for k in range(component_count):
        posterior = exp(load_vector(posteriors, k) - best)
        store_vector(posteriors, k, posterior)
        normalizer = normalizer + posterior
    return best + log(normalizer), normalizer


@kernel
def _select_frames(scores: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each state the frames on which `scores` reaches `thresholds`, (states, frames), and their count."""
    frames = np.empty(scores.shape[::-1], np.uint32)
    frame_counts = np.zeros(scores.shape[1], np.uint32)
    states = np.empty(scores.shape[1] + 1, np.uint32)
    for t in range(len(scores)):
        frame_scores = scores[t]
        threshold = thresholds[t]
        state_count = np.uint64(0)
        for state in range(np.uint64(len(frame_scores))):
            is_selected = (frame_scores[state] >= threshold) | (state < np.uint64(_ALWAYS_SELECTED_STATE_COUNT))
            state_count = append_if(is_selected, np.uint32(state), states, state_count)
        for index in range(state_count):
            frames[states[index], frame_counts[states[index]]] = t
            frame_counts[states[index]] += 1
    return frames, frame_counts


@kernel
def _score_selected_states(tables: GmmTables, features: np.ndarray, thresholds: np.ndarray, scores: np.ndarray) -> None:
    """Overwrite each of the approximate `scores` that reaches its frame's threshold with the mixture's score."""
    block = allocate_vectors(features.shape[1])
    posteriors = allocate_vectors(MAX_COMPONENTS)
    exact_scores = allocate_vectors(1)
    block[:] = 0
    frames, frame_counts = _select_frames(scores, thresholds)
    for state in range(len(frame_counts)):
        for start in range(0, frame_counts[state], SIMD_WIDTH):
            selected = frames[state, start : min(start + SIMD_WIDTH, frame_counts[state])]
            for lane in range(np.uint64(len(selected))):
                for d in range(np.uint64(len(block))):
                    block[d, lane] = features[selected[lane], d]
            store_vector(exact_scores, 0, score_block(tables, state, block, posteriors)[0])
            for lane in range(np.uint64(len(selected))):
                scores[selected[lane], np.uint64(state)] = exact_scores[0, lane]
