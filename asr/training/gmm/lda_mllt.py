"""LDA+MLLT: learning the projection of spliced cepstra.

Linear discriminant analysis (LDA) finds the directions that separate the tied states. The maximum likelihood linear
transform (MLLT, or semi-tied covariance) then rotates them to suit diagonal Gaussians.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import eigh

from asr.acoustic.fmllr import FmllrStats, optimize_transform
from asr.acoustic.phones import is_speech
from asr.acoustic.tree import look_up_states
from asr.features.mfcc import MEL_BAND_COUNT
from asr.features.pitch import PITCH_FEATURE_COUNT
from asr.features.transforms import FEATURE_DIM, SPLICED_DIM, splice_frames
from asr.support.compiled import kernel
from asr.training.data.dataset import FEATURE_QUANTIZATION_STEP, Utterances, iter_batches
from asr.training.gmm.baum_welch import run_e_step
from asr.training.gmm.statistics import group_posteriors_by_state
from asr.training.gmm.tying import get_first_speech_state, retie_states
from asr.training.state import TrainingState

_MIN_LDA_FRAMES = 5_000  # counted as self-loops in speech states
_MLLT_ITERATIONS = 10
_MAX_COVARIANCE_FRAMES = 600  # for each state
_FRAMES_PER_TASK = 40_000
_FRAMES_PER_PRODUCT = 2_000


def train_lda_mllt(state: TrainingState) -> TrainingState:
    """Replace the delta features with LDA+MLLT if there is enough speech, then rebuild the tree and realign."""
    speech_frames = sum(
        alignment.self_loop_counts[is_speech(alignment.contexts)].sum() for alignment in state.alignments.values()
    )
    if speech_frames >= _MIN_LDA_FRAMES:
        within, between = _compute_lda_covariances(state)
        # Regularize the high cepstra most, as they depend on the speaker and the room more than on the phone.
        relative_noise = (np.arange(MEL_BAND_COUNT) / 12) ** 4
        if state.model.front_end.has_pitch:
            relative_noise[-PITCH_FEATURE_COUNT:] = 0
        noise_variances = np.resize(0.01 + relative_noise, SPLICED_DIM) * (np.diag(within) + 1e-3)
        lda = estimate_lda(within + np.diag(noise_variances), between, FEATURE_DIM)
        mllt = estimate_mllt(*_compute_state_covariances(_replace_projection(state, lda)))
        state = _replace_projection(state, lda @ mllt)
    features = state.compute_features(state.utterances)
    state = retie_states(state, features, gaussian_fraction=0.5)
    return run_e_step(state, features, state.utterances)


def estimate_lda(within: np.ndarray, between: np.ndarray, dimensions: int) -> np.ndarray:
    """Return the `dimensions` columns v that solve `between` v = λ `within` v with the largest λ.

    They are scaled to unit within-class variance.
    """
    return eigh(between, within)[1][:, : -dimensions - 1 : -1].astype(np.float32, order="C")


def estimate_mllt(counts: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return the square matrix, applied on the right, that makes the states' `covariances` Σ_j most nearly diagonal.

    With the frame `counts` N_j, its transpose A maximizes Σ_j N_j (log |det A| − ½ Σ_d log σ²_jd), where
    σ²_jd = a_d Σ_j a_dᵀ (Gales, 1999). It is scaled to a mean within-state variance of 1.
    """
    size = covariances.shape[1]
    transform = np.eye(size)
    if not len(counts):
        return transform.astype(np.float32)
    flat_covariances = covariances.reshape(-1, size * size)
    for _ in range(_MLLT_ITERATIONS):
        quadratic = counts / _project_variances(transform, flat_covariances) @ flat_covariances  # Σ_j N_j Σ_j / σ²_jd
        quadratic = quadratic.reshape(size, size, size).astype(np.float64)
        transform = optimize_transform(FmllrStats(float(counts.sum()), np.zeros((size, size)), quadratic), transform, 5)
    mean_variances = _project_variances(transform, flat_covariances) @ counts / counts.sum()
    return (transform.T / np.sqrt(mean_variances)).astype(np.float32)


def compute_class_covariances(
    counts: np.ndarray, sums: np.ndarray, scatter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the within-class and between-class covariances.

    `counts` and `sums` have the number of frames and Σ x of each class, and `scatter` is Σ x xᵀ over all classes.
    """
    frame_count = counts.sum()
    global_mean = sums.sum(axis=0) / frame_count
    mean_scatter = sums.T @ (sums / counts.clip(1)[:, None]) / frame_count
    return scatter / frame_count - mean_scatter, mean_scatter - np.outer(global_mean, global_mean)


def _project_variances(transform: np.ndarray, flat_covariances: np.ndarray) -> np.ndarray:
    """Return σ²_jd = a_d Σ_j a_dᵀ for the rows a_d of `transform`, as (dimensions, states)."""
    outer_products = transform[:, :, None] * transform[:, None, :]
    return outer_products.reshape(len(transform), -1).astype(np.float32) @ flat_covariances.T


def _replace_projection(state: TrainingState, projection: np.ndarray) -> TrainingState:
    return replace(state, model=replace(state.model, front_end=replace(state.model.front_end, projection=projection)))


def _compute_lda_covariances(state: TrainingState) -> tuple[np.ndarray, np.ndarray]:
    """Return the within-class and between-class covariances of spliced cepstra, with tied states as the classes."""
    class_stats = np.zeros((state.model.tree.state_count, 1 + SPLICED_DIM))
    scatter = np.zeros((SPLICED_DIM, SPLICED_DIM))
    batches = iter_batches(state.alignments, _FRAMES_PER_TASK)
    for batch_stats, batch_scatter in state.dataset.workers.map(partial(_accumulate_lda_stats, state), batches):
        class_stats += batch_stats
        scatter += batch_scatter
    return compute_class_covariances(class_stats[:, 0], class_stats[:, 1:], scatter)


def _accumulate_lda_stats(state: TrainingState, utterances: Utterances) -> tuple[np.ndarray, np.ndarray]:
    """Return [count, Σ x] for each state, and Σ x xᵀ, over frames with a posterior above 0.5 in a speech state."""
    tree = state.model.tree
    first_speech_state = get_first_speech_state(tree)
    class_stats = np.zeros((tree.state_count, 1 + SPLICED_DIM), np.float32)
    scatter = np.zeros((SPLICED_DIM, SPLICED_DIM))
    for batch in iter_batches(utterances, _FRAMES_PER_PRODUCT):
        batch_frames = []
        for utterance in batch:
            alignment = state.alignments[utterance]
            states = look_up_states(tree, alignment.contexts)[alignment.nodes]
            is_used = (alignment.posteriors > 0.5) & (states >= first_speech_state)
            frames = splice_frames(state.dataset.read_cepstra(utterance))[alignment.frames[is_used]]
            _add_class_stats(class_stats, states[is_used], frames)
            batch_frames.append(frames)
        x = np.concatenate(batch_frames)
        scatter += x.T @ x
    return class_stats, scatter


def _compute_state_covariances(state: TrainingState) -> tuple[np.ndarray, np.ndarray]:
    """Return the occupancy N_j and the full covariance Σ_j of each speech state with at least `FEATURE_DIM` frames."""
    features = state.compute_features(list(state.alignments))
    occupancy = group_posteriors_by_state(state.alignments, features, state.model.tree)
    tied_states = np.flatnonzero(np.diff(occupancy.offsets) >= FEATURE_DIM)
    tied_states = tied_states[tied_states >= get_first_speech_state(state.model.tree)]
    covariances = np.empty((len(tied_states), FEATURE_DIM, FEATURE_DIM), np.float32)
    for index, tied_state in enumerate(tied_states):
        start, stop = occupancy.offsets[tied_state : tied_state + 2]
        entries = slice(start, stop, 1 + (stop - start) // _MAX_COVARIANCE_FRAMES)
        gamma = occupancy.posteriors[entries]
        x = features.quantized[occupancy.frames[entries]] * FEATURE_QUANTIZATION_STEP
        x -= gamma @ x / gamma.sum()
        covariances[index] = (x.T * gamma) @ x / gamma.sum() + 1e-3 * np.eye(FEATURE_DIM, dtype=np.float32)
    return occupancy.compute_totals()[tied_states], covariances


@kernel
def _add_class_stats(class_stats: np.ndarray, classes: np.ndarray, frames: np.ndarray) -> None:
    """Add [1, x] for each x of `frames` to the row of its class."""
    for t in range(len(frames)):
        stats = class_stats[classes[t]]
        frame = frames[t]
        stats[0] += 1
        for d in range(len(frame)):
            stats[1 + d] += frame[d]
