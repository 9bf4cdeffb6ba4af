"""Speaker adaptive training (SAT): Baum-Welch on features that are normalized by each speaker's fMLLR transform.

If no speaker has an fMLLR, `grow_mixtures` and `run_final_passes` are plain Baum-Welch.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from asr.acoustic.alignment import Alignment
from asr.acoustic.fmllr import (
    MIN_FMLLR_FRAMES,
    AlignedUtterance,
    align_and_estimate_fmllr,
    choose_fmllr_stride,
    estimate_fmllr,
)
from asr.acoustic.gmm import GmmScorer
from asr.training.data.dataset import FeatureTable, TrainingUtterance, Utterances, count_frames
from asr.training.gmm.baum_welch import compute_alignments, record_pass, run_e_step, run_m_step
from asr.training.gmm.tying import retie_states
from asr.training.gmm.updates import compute_model_size
from asr.training.state import TrainingState

_MAX_FMLLR_FRAMES = 15_000  # for each speaker, approximately


def start_sat(state: TrainingState) -> TrainingState:
    """Estimate each speaker's first fMLLR from `state.alignments`, and rebuild the tree on the adapted features."""
    samples = _sample_speakers(state.alignments)
    fmllrs = state.dataset.workers.map(partial(_estimate_initial_fmllr, state), samples.values())
    state = replace(state, fmllrs=dict(zip(samples, fmllrs, strict=True)))
    state = retie_states(state, state.compute_features(state.utterances), gaussian_fraction=0.25)
    return replace(state, alignments={})  # the caller would otherwise keep them in memory during the next stage


def grow_mixtures(state: TrainingState) -> TrainingState:
    """Mix up to the full number of Gaussians, on the whole training split."""
    state = _run_sat_passes(state, gaussian_fractions=(0.5, 0.5, 1, 1))
    return _train_unadapted_gmms(state, initial_gmms=None)


def run_final_passes(state: TrainingState) -> TrainingState:
    """Run two more passes on the unrefined model. They include any held-out speech that has been merged back."""
    model = state.coarse_model or state.model
    state = replace(state, model=model, coarse_model=None)
    state = _run_sat_passes(state, gaussian_fractions=(1, 1))
    return _train_unadapted_gmms(state, initial_gmms=model.gmms)


def _run_sat_passes(state: TrainingState, gaussian_fractions: Sequence[float]) -> TrainingState:
    """Run a pass for each of `gaussian_fractions` of the full model size. All but the last also update the fMLLRs.

    In the result, `model.gmms` are the SAT GMMs. Alignments and features take most of the memory, so the old ones
    are released before new ones are computed.
    """
    model = state.model
    _, gaussian_count = compute_model_size(count_frames(state.utterances), model.frame_rate)
    state = replace(state, model=replace(model, gmms=model.sat_gmms or model.gmms, sat_gmms=None))
    features = None
    for pass_number, gaussian_fraction in enumerate(gaussian_fractions, 1):
        state = replace(state, alignments={})
        if state.fmllrs and pass_number < len(gaussian_fractions):
            state = _align_and_update_fmllrs(state, features)
            del features
            features = state.compute_features(state.utterances)
        else:
            features = features or state.compute_features(state.utterances)
            state = run_e_step(state, features, state.utterances)
        state = run_m_step(state, features, gaussian_fraction * gaussian_count)
    return state


def _align_and_update_fmllrs(state: TrainingState, features: FeatureTable | None) -> TrainingState:
    """Run an E step and re-estimate the fMLLRs. `features` are the current adapted features, if already computed.

    Estimating a speaker's fMLLR aligns a sample of their utterances, so only the others are aligned separately.
    """
    samples = _sample_speakers(state.utterances)
    results = state.dataset.workers.map(partial(_reestimate_fmllr, state), samples.values())
    fmllrs = dict(state.fmllrs)
    alignments: dict[TrainingUtterance, Alignment | None] = {}
    for (speaker_id, sample), (fmllr, sample_alignments) in zip(samples.items(), results, strict=True):
        fmllrs[speaker_id] = fmllr
        alignments.update(zip(sample, sample_alignments, strict=True))
    remaining = [utterance for utterance in state.utterances if utterance not in alignments]
    alignments.update(compute_alignments(state, features or state.compute_features(remaining), remaining))
    ordered = {utterance: alignment for utterance in state.utterances if (alignment := alignments.get(utterance))}
    return replace(record_pass(state, ordered), fmllrs=fmllrs)


def _estimate_initial_fmllr(state: TrainingState, sample: Utterances) -> np.ndarray:
    """Estimate an fMLLR from the existing alignments of one speaker's `sample`."""
    aligned_utterances = [
        AlignedUtterance(features, features, state.alignments[utterance])
        for utterance, features in zip(sample, state.project_cepstra(sample), strict=True)
    ]
    stride = choose_fmllr_stride(len(sample))
    return estimate_fmllr(aligned_utterances, state.model.tree, state.model.gmms, stride=stride)


def _reestimate_fmllr(state: TrainingState, sample: Utterances) -> tuple[np.ndarray, list[Alignment | None]]:
    """Align one speaker's `sample` under their current fMLLR. Return an improved fMLLR, and the alignments."""
    return align_and_estimate_fmllr(
        state.model,
        state.dataset.transcripts.pronunciations,
        [utterance.word_ids for utterance in sample],
        state.project_cepstra(sample),
        state.fmllrs.get(sample[0].speaker_id),
        stride=choose_fmllr_stride(len(sample)),
    )


def _sample_speakers(utterances: Iterable[TrainingUtterance]) -> dict[int, Utterances]:
    """Return the utterances to estimate an fMLLR from, by speaker id, for each speaker with enough frames.

    The result is empty if there is only one such speaker, as SAT then has nothing to normalize.
    """
    utterances_by_speaker = defaultdict(list)
    for utterance in utterances:
        utterances_by_speaker[utterance.speaker_id].append(utterance)
    samples: dict[int, Utterances] = {
        speaker_id: group[:: 1 + count_frames(group) // _MAX_FMLLR_FRAMES]
        for speaker_id, group in utterances_by_speaker.items()
        if count_frames(group) >= MIN_FMLLR_FRAMES
    }
    return samples if len(samples) > 1 else {}


def _train_unadapted_gmms(state: TrainingState, initial_gmms: GmmScorer | None) -> TrainingState:
    """Move the SAT GMMs to `sat_gmms`, and train `gmms` on features without fMLLR, from `initial_gmms` if given.

    These are Kaldi's alignment model. The first decoding pass needs them, before a new speaker has an fMLLR.
    """
    model = state.model
    _, gaussian_count = compute_model_size(count_frames(state.utterances), model.frame_rate)
    model = replace(model, gmms=initial_gmms or model.gmms, sat_gmms=model.gmms if state.fmllrs else None)
    state = replace(state, model=model)
    return run_m_step(state, state.compute_unadapted_features(), gaussian_count, reinitialize=initial_gmms is None)
