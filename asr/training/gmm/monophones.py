"""The flat start and monophone training: context-independent phone HMMs, from no initial alignments."""

from dataclasses import replace

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.tree import build_monophone_tree
from asr.training.data.dataset import TrainingSet, Utterances, iter_batches, sample_utterances
from asr.training.gmm.baum_welch import run_baum_welch
from asr.training.gmm.updates import create_flat_gmms
from asr.training.state import TrainingState

# These stages only provide alignments for later ones, so a subset of the corpus is enough.
_FLAT_START_FRAMES = 40_000
_MONOPHONE_FRAMES = 120_000

# One value for each Baum-Welch iteration:
_FLAT_START_ACOUSTIC_SCALES = 0.1, 0.1, 0.15, 0.2, 0.3, 0.4
_GAUSSIANS_PER_STATE = 1, 1, 2, 2, 3, 4, 6

_SILENCE_SELF_LOOP_PROB = 0.9
_SPEECH_SELF_LOOP_PROB = 0.65


def create_flat_model(dataset: TrainingSet, utterances: Utterances) -> AcousticModel:
    """Create monophones whose states all have the global mean and variance of `utterances`.

    Silence is initialized from the quietest tenth of the frames instead. Otherwise a phone that often begins a
    recording would learn the silence before it.
    """
    utterance_features = dataset.map_utterances(
        lambda utterance: dataset.front_end.compute_features(dataset.read_cepstra(utterance)),
        sample_utterances(utterances, _MONOPHONE_FRAMES),
    )
    features = np.concatenate(utterance_features)
    quiet_features = np.concatenate([x[x[:, 0] <= np.percentile(x[:, 0], 10)] for x in utterance_features])
    scale = np.float32(1.3) / (features.std(axis=0) + np.float32(1e-3))  # gives about unit variance within a state
    tree = build_monophone_tree(len(dataset.transcripts.phones))
    is_silence = np.arange(tree.state_count) < tree.states_per_phone
    gmms = create_flat_gmms(tree.state_count, features.mean(axis=0) * scale, features.var(axis=0) * scale**2)
    silence = create_flat_gmms(1, quiet_features.mean(axis=0) * scale, quiet_features.var(axis=0) * scale**2)
    gmms.means[is_silence] = silence.means
    gmms.variances[is_silence] = silence.variances
    self_loops = np.where(is_silence, _SILENCE_SELF_LOOP_PROB, _SPEECH_SELF_LOOP_PROB)
    front_end = replace(dataset.front_end, projection=dataset.front_end.projection * scale)
    return AcousticModel(front_end, dataset.transcripts.phones, tree, self_loops, gmms)


def run_flat_start(state: TrainingState) -> TrainingState:
    """Train single Gaussians on the shortest utterances, annealing the acoustic scale to avoid poor local optima."""
    sample = sample_utterances(state.utterances, _MONOPHONE_FRAMES)
    alignable = [
        utterance
        for utterance in sample
        if utterance.frame_count >= state.model.states_per_phone * len(state.dataset.get_phone_ids(utterance))
    ]
    ascending = sorted(alignable or sample, key=lambda utterance: utterance.frame_count)
    shortest = next(iter_batches(ascending, _FLAT_START_FRAMES))
    features = state.compute_features(shortest)
    for acoustic_scale in _FLAT_START_ACOUSTIC_SCALES:
        state = run_baum_welch(
            state, features, shortest, [0], beams=(600.0, 3000.0), min_posterior=0.005, acoustic_scale=acoustic_scale
        )
    return state


def train_monophones(state: TrainingState) -> TrainingState:
    """Grow the flat start's single Gaussians into mixtures."""
    utterances = sample_utterances(state.utterances, _MONOPHONE_FRAMES)
    gaussian_counts = [size * state.model.tree.state_count for size in _GAUSSIANS_PER_STATE]
    return run_baum_welch(state, state.compute_features(utterances), utterances, gaussian_counts, beams=(150.0, 600.0))


def train_seed_model(dataset: TrainingSet, utterances: Utterances) -> AcousticModel:
    """Train monophones on `utterances` from a flat start, for corpus cleanup before the main training."""
    state = TrainingState(dataset, create_flat_model(dataset, utterances), utterances)
    return train_monophones(run_flat_start(state)).model
