"""State refinement: more tied states than a small corpus could train by maximum likelihood.

The tree is grown to twice its size, and each new state's GMM is MAP-adapted from that of its parent state.
"""

from dataclasses import replace

import numpy as np

from asr.acoustic.gmm import GmmScorer
from asr.acoustic.tree import NO_CHILD_COLUMN, DecisionTree
from asr.training.data.dataset import FeatureTable
from asr.training.gmm.baum_welch import refit_gmms
from asr.training.gmm.statistics import FrameBlocks, accumulate_stats, count_transitions, group_posteriors_by_state
from asr.training.gmm.tying import SplitThresholds, accumulate_context_moments, grow_tree
from asr.training.gmm.updates import map_adapt_gmms, map_adapt_self_loops
from asr.training.state import TrainingState

MAX_GAUSSIANS = 15_000  # more would slow recognition, and a corpus that trains so many gains little
MAX_SPEAKERS = 20  # a model of more speakers is for unseen speakers, whose errors finer states barely change
_MAP_SPLIT_THRESHOLDS = SplitThresholds(min_frames=20.0, min_gain=60.0)
_PRIOR_FRAMES = 12.0  # τ
_VARIANCE_PRIOR_FRAMES = 50.0  # τ'


def refine_states(state: TrainingState, doublings: int = 2) -> TrainingState:
    """Double the number of tied states `doublings` times, up to `MAX_GAUSSIANS`.

    Further Baum-Welch iterations would undo the MAP smoothing, so the input model is kept as `coarse_model`.
    """
    coarse_model = state.model
    max_states = coarse_model.tree.state_count * MAX_GAUSSIANS // len(coarse_model.gmms.weights)
    speakers = {utterance.source.speaker for utterance in state.utterances}
    if max_states <= coarse_model.tree.state_count or len(speakers) > MAX_SPEAKERS:
        return state
    features = state.compute_features(state.utterances)
    unadapted_features = state.compute_unadapted_features()
    contexts, moments = accumulate_context_moments(state, features)
    for _ in range(doublings):
        tree = state.model.tree
        target_states = min(2 * tree.state_count, max_states)
        finer_tree = grow_tree(tree, contexts, moments, coarse_model.phones, target_states, _MAP_SPLIT_THRESHOLDS)
        if finer_tree.state_count > tree.state_count:
            state = _adapt_model_to_tree(state, finer_tree, features, unadapted_features)
    return replace(state, coarse_model=coarse_model)


def _adapt_model_to_tree(
    state: TrainingState, tree: DecisionTree, features: FeatureTable, unadapted_features: FeatureTable
) -> TrainingState:
    """Give the model the larger `tree`, with each state's parameters MAP-adapted from those of its parent."""
    model = state.model
    workers = state.dataset.workers
    parents = find_parent_states(tree, model.tree.state_count)
    occupancy = group_posteriors_by_state(state.alignments, features, tree)
    transition_counts = count_transitions(state.alignments, tree)
    self_loops = map_adapt_self_loops(model.self_loops[parents], *transition_counts, _PRIOR_FRAMES)
    gmms = refit_gmms(model.gmms.select_states(parents), unadapted_features, occupancy, workers, _adapt_gmms)
    sat_gmms = None
    if model.sat_gmms:
        sat_gmms = refit_gmms(model.sat_gmms.select_states(parents), features, occupancy, workers, _adapt_gmms)
    return replace(state, model=replace(model, tree=tree, self_loops=self_loops, gmms=gmms, sat_gmms=sat_gmms))


def _adapt_gmms(prior: GmmScorer, frames: FrameBlocks, _states: slice) -> GmmScorer:
    return map_adapt_gmms(prior, accumulate_stats(prior.tables, frames), _PRIOR_FRAMES, _VARIANCE_PRIOR_FRAMES)


def find_parent_states(tree: DecisionTree, parent_count: int) -> np.ndarray:
    """Map each state of `tree` to the state that contained it when the tree had only `parent_count` states."""
    parents = np.arange(tree.state_count)
    for new_state in range(parent_count, len(parents)):
        link = len(tree.internal_nodes) - (len(parents) - new_state)  # the node whose split created `new_state`
        while link >= 0:  # the state that was split keeps its id on the "no" branch
            link = tree.internal_nodes[link, NO_CHILD_COLUMN]
        parents[new_state] = parents[~link]
    return parents
