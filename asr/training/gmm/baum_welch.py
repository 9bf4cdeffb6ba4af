"""Embedded Baum-Welch training: EM for the phone HMMs, concatenated according to each utterance's transcript.

E step      γ_t(j) and ξ_t(j, j), by forward-backward over each utterance's graph     `run_e_step`
statistics  Σ γ, Σ γ x and Σ γ x² for each Gaussian; Σ ξ for each state               statistics.py
update      w, μ, σ² and a_jj, as ratios of those sums                                updates.py
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from asr.acoustic.alignment import GMM_ACOUSTIC_SCALE, Alignment, align_utterances
from asr.acoustic.gmm import GmmScorer
from asr.acoustic.phones import compute_offsets
from asr.errors import InputError
from asr.features.transforms import FEATURE_DIM
from asr.model.record import TrainingPass
from asr.support.workers import WorkerPool
from asr.training.data.dataset import FeatureTable, TrainingUtterance, Utterances, count_frames
from asr.training.gmm.statistics import (
    MAX_FRAMES_PER_STATE,
    FrameBlocks,
    Occupancy,
    accumulate_stats,
    count_transitions,
    gather_frames,
    group_posteriors_by_state,
)
from asr.training.gmm.updates import (
    allocate_gaussians,
    create_flat_gmms,
    split_gaussians,
    update_gmms,
    update_self_loops,
)
from asr.training.state import Alignments, TrainingState

_EM_ITERATIONS_PER_SPLIT = 4
_FRAMES_PER_TASK = 40_000


def run_baum_welch(
    state: TrainingState,
    features: FeatureTable,
    utterances: Utterances,
    gaussian_counts: Iterable[float],
    **align_options: Any,
) -> TrainingState:
    """Run one EM iteration on `utterances` for each of `gaussian_counts`, the model's target size after it."""
    for gaussian_count in gaussian_counts:
        state = run_e_step(state, features, utterances, **align_options)
        state = run_m_step(state, features, gaussian_count)
    return state


def run_e_step(
    state: TrainingState, features: FeatureTable, utterances: Utterances, **align_options: Any
) -> TrainingState:
    """Align `utterances` and record their log likelihood. `align_options` are passed to `align_utterances`."""
    alignments = compute_alignments(state, features, utterances, **align_options)
    return record_pass(state, alignments, align_options.get("acoustic_scale", GMM_ACOUSTIC_SCALE))


def run_m_step(
    state: TrainingState, features: FeatureTable, gaussian_count: float = 0, *, reinitialize: bool = False
) -> TrainingState:
    """Re-estimate the self-loops and GMMs from `state.alignments`, and mix up to about `gaussian_count` Gaussians.

    With `reinitialize`, the GMMs restart from one Gaussian for each state, as they must after the tree has changed.
    """
    tree = state.model.tree
    gmms = state.model.gmms
    if reinitialize:
        gmms = create_flat_gmms(tree.state_count, np.zeros(FEATURE_DIM), np.ones(FEATURE_DIM))
    occupancy = group_posteriors_by_state(state.alignments, features, tree)
    mixture_sizes = allocate_gaussians(occupancy.compute_totals(), gaussian_count, tree.states_per_phone)

    def fit_states(subset: GmmScorer, frames: FrameBlocks, states: slice) -> GmmScorer:
        return fit_gmms(subset, frames, mixture_sizes[states], np.random.default_rng(states.start))

    gmms = refit_gmms(gmms, features, occupancy, state.dataset.workers, fit_states)
    self_loops = update_self_loops(*count_transitions(state.alignments, tree))
    return replace(state, model=replace(state.model, gmms=gmms, self_loops=self_loops))


def refit_gmms(
    gmms: GmmScorer,
    features: FeatureTable,
    occupancy: Occupancy,
    workers: WorkerPool,
    fit_states: Callable[[GmmScorer, FrameBlocks, slice], GmmScorer],
) -> GmmScorer:
    """Call `fit_states(subset, frames, states)` on ranges of states in parallel, and concatenate the new GMMs.

    Each range has few enough frames that they stay in the processor's cache.
    """

    def fit_range(bounds: tuple[int, int]) -> GmmScorer:
        start, stop = bounds
        frames = gather_frames(features.quantized, occupancy._replace(offsets=occupancy.offsets[start : stop + 1]))
        return fit_states(gmms.select_states(np.arange(start, stop)), frames, slice(start, stop))

    task_indices = np.diff(occupancy.offsets).clip(max=MAX_FRAMES_PER_STATE).cumsum() // _FRAMES_PER_TASK
    boundaries = [0, *(1 + np.flatnonzero(np.diff(task_indices))), len(task_indices)]
    subsets = list(workers.map(fit_range, pairwise(boundaries)))
    return GmmScorer(
        compute_offsets(np.concatenate([np.diff(subset.state_offsets) for subset in subsets])),
        np.concatenate([subset.weights for subset in subsets]),
        np.concatenate([subset.means for subset in subsets]),
        np.concatenate([subset.variances for subset in subsets]),
    )


def fit_gmms(gmms: GmmScorer, frames: FrameBlocks, mixture_sizes: np.ndarray, rng: np.random.Generator) -> GmmScorer:
    """Alternate EM within each state's mixture with splitting, until the mixtures have `mixture_sizes` Gaussians.

    The state posteriors γ_t(j) in `frames` stay fixed, so several iterations cost little.
    """
    while True:
        has_mixtures = len(gmms.weights) > len(mixture_sizes)
        for _ in range(_EM_ITERATIONS_PER_SPLIT if has_mixtures else 1):
            gmms = update_gmms(gmms, accumulate_stats(gmms.tables, frames))
        if (np.diff(gmms.state_offsets) >= mixture_sizes).all():
            return gmms
        gmms = split_gaussians(gmms, mixture_sizes, rng)


def compute_alignments(
    state: TrainingState, features: FeatureTable, utterances: Utterances, **align_options: Any
) -> dict[TrainingUtterance, Alignment]:
    """Run forward-backward over the graph of each of `utterances`. Those with no surviving path are omitted."""
    pronunciations = state.dataset.transcripts.pronunciations

    def align_batch(batch: Utterances) -> list[Alignment | None]:
        sentences = [utterance.word_ids for utterance in batch]
        batch_features = [features[utterance] for utterance in batch]
        return align_utterances(state.model, pronunciations, sentences, batch_features, **align_options)

    alignments = state.dataset.map_batches(align_batch, utterances)
    return {utterance: alignment for utterance, alignment in zip(utterances, alignments, strict=True) if alignment}


def record_pass(
    state: TrainingState, alignments: Alignments, acoustic_scale: float = GMM_ACOUSTIC_SCALE
) -> TrainingState:
    """Store `alignments` in `state`, and append their log likelihood per frame to `state.passes`.

    They must have been computed with the model and the fMLLRs of `state`, at `acoustic_scale`.
    """
    if not alignments:
        raise InputError("no recording is long enough for its transcript; check that the texts belong to the files")
    # p(x) = |det A| p(A x + b). Without this Jacobian, an fMLLR could gain likelihood by shrinking the features.
    log_dets = {speaker_id: float(np.linalg.slogdet(fmllr[:, :-1])[1]) for speaker_id, fmllr in state.fmllrs.items()}
    log_likelihood = sum(
        alignment.log_likelihood / acoustic_scale + utterance.frame_count * log_dets.get(utterance.speaker_id, 0)
        for utterance, alignment in alignments.items()
    )
    frame_log_likelihood = round(log_likelihood / count_frames(alignments), 4)
    training_pass = TrainingPass(state.stage_title, frame_log_likelihood, len(state.model.gmms.weights))
    return replace(state, alignments=alignments, passes=(*state.passes, training_pass))
