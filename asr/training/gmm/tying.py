"""Triphone training: state tying by phonetic decision trees, whose leaves are the tied states (pdf-ids, senones).

The *moments* of a set of frames are one row of 1 + 2 * dimensions values: their count, sums and sums of squares.
"""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import (
    HMM_STATE_COLUMN,
    LEFT_PHONE_COLUMN,
    RIGHT_PHONE_COLUMN,
    SPECIAL_PHONES,
    SYMBOL_COLUMN,
    WORD_POSITION_COUNT,
)
from asr.acoustic.tree import (
    NO_CHILD_COLUMN,
    QUESTION_COLUMN,
    WORD_POSITION_KEY,
    DecisionTree,
    build_monophone_tree,
    look_up_states,
)
from asr.support.compiled import kernel
from asr.training.data.dataset import FEATURE_QUANTIZATION_STEP, FeatureTable, count_frames, sample_utterances
from asr.training.data.phone_families import assign_family_ids
from asr.training.gmm.baum_welch import run_e_step, run_m_step
from asr.training.gmm.questions import WORD_POSITION_SETS, build_questions
from asr.training.gmm.statistics import Occupancy, group_posteriors
from asr.training.gmm.updates import VARIANCE_FLOOR, compute_model_size
from asr.training.state import TrainingState

_TRIPHONE_FRAMES = 500_000  # the first tree only provides alignments for later ones, so a subset is enough


class SplitThresholds(NamedTuple):
    min_frames: float  # in each child
    min_gain: float  # in log likelihood


_ML_SPLIT_THRESHOLDS = SplitThresholds(min_frames=80.0, min_gain=200.0)  # for GMMs estimated without a prior


def train_triphones(state: TrainingState) -> TrainingState:
    """Build the first triphone tree from monophone alignments, and realign with it."""
    utterances = sample_utterances(state.utterances, _TRIPHONE_FRAMES)
    features = state.compute_features(utterances)
    state = run_e_step(state, features, utterances)
    state = retie_states(state, features, gaussian_fraction=0.3)
    return run_e_step(state, features, utterances)


def retie_states(state: TrainingState, features: FeatureTable, gaussian_fraction: float) -> TrainingState:
    """Build a new tree from `state.alignments`, and new GMMs with `gaussian_fraction` of the full model's Gaussians."""
    model = state.model
    state_count, gaussian_count = compute_model_size(count_frames(state.alignments), model.frame_rate)
    max_states = max(state_count, len(model.phones) * model.states_per_phone)
    # The phones of a family share their roots, so á shares the states of a unless a split separates them.
    roots = build_monophone_tree(len(model.phones), assign_family_ids(model.phones), model.states_per_phone)
    contexts, moments = accumulate_context_moments(state, features)
    tree = grow_tree(roots, contexts, moments, model.phones, max_states)
    state = replace(state, model=replace(model, tree=tree))
    return run_m_step(state, features, gaussian_fraction * gaussian_count, reinitialize=True)


def get_first_speech_state(tree: DecisionTree) -> int:
    """Return the number of states of silence and unknown speech, which come first and are context-independent."""
    return len(SPECIAL_PHONES) * tree.states_per_phone


def grow_tree(
    tree: DecisionTree,
    contexts: np.ndarray,
    moments: np.ndarray,
    phones: Sequence[str],
    max_states: int,
    thresholds: SplitThresholds = _ML_SPLIT_THRESHOLDS,
) -> DecisionTree:
    """Split the leaf of `tree` that gains the most likelihood, until there are `max_states` or no split qualifies.

    `contexts` is (contexts, 4), and `moments` has a row for each context. In a split, the "no" child keeps the
    leaf's state id and the "yes" child gets the next free one.
    """
    if max_states <= tree.state_count:
        return tree
    center_phones, word_positions = np.divmod(contexts[:, SYMBOL_COLUMN], WORD_POSITION_COUNT)
    phone_moments = np.zeros((len(phones), tree.states_per_phone, moments.shape[1]))
    np.add.at(phone_moments, (center_phones, contexts[:, HMM_STATE_COLUMN]), moments)
    questions = build_questions(phones, phone_moments)
    key_rows = contexts[:, LEFT_PHONE_COLUMN], word_positions, contexts[:, RIGHT_PHONE_COLUMN], center_phones
    key_values = np.stack(key_rows).astype(np.int64)  # (keys, contexts), indexed by the tree's `*_KEY` constants
    split_queue: list[tuple] = []

    def enqueue_best_split(state: int, members: np.ndarray) -> None:
        gain, key, question = _find_best_split(
            members, key_values, moments, questions, len(WORD_POSITION_SETS), thresholds.min_frames
        )
        if gain > thresholds.min_gain:
            heapq.heappush(split_queue, (-gain, state, key, question, members))

    context_states = look_up_states(tree, contexts)
    state_count = tree.state_count
    for state in range(get_first_speech_state(tree), state_count):
        enqueue_best_split(state, np.flatnonzero(context_states == state))
    roots = tree.roots.copy()
    node_count = len(tree.internal_nodes)
    nodes = np.pad(tree.internal_nodes, ((0, max_states - state_count), (0, 0)))
    while split_queue and state_count < max_states:
        _, state, key, question, members = heapq.heappop(split_queue)
        for links in (roots, nodes[:node_count, NO_CHILD_COLUMN:]):
            links[links == ~state] = node_count
        nodes[node_count] = key, len(tree.questions) + question, ~state, ~state_count
        answers = questions[question, key_values[key, members]]
        enqueue_best_split(state, members[~answers])
        enqueue_best_split(state_count, members[answers])
        node_count += 1
        state_count += 1
    nodes = nodes[:node_count]
    used_questions, nodes[:, QUESTION_COLUMN] = np.unique(nodes[:, QUESTION_COLUMN], return_inverse=True)
    return DecisionTree(roots, nodes, np.concatenate([tree.questions, questions])[used_questions])


def accumulate_context_moments(state: TrainingState, features: FeatureTable) -> tuple[np.ndarray, np.ndarray]:
    """Accumulate the tree statistics: the contexts that have frames in `state.alignments`, and their moments."""
    # The four int16 values of a context are viewed as one int64, which is much faster to sort.
    packed_contexts = [alignment.contexts.view(np.int64)[:, 0] for alignment in state.alignments.values()]
    distinct = np.unique(np.concatenate(packed_contexts))
    labels = state.dataset.workers.map(lambda keys: np.searchsorted(distinct, keys).astype(np.int32), packed_contexts)
    occupancy = group_posteriors(state.alignments, features, list(labels), len(distinct))
    moments = _accumulate_moments(features.quantized, occupancy)
    has_frames = moments[:, 0] > 0
    return distinct.view(np.int16).reshape(-1, 4)[has_frames], moments[has_frames]


@kernel
def _accumulate_moments(quantized_features: np.ndarray, occupancy: Occupancy) -> np.ndarray:
    dimensions = quantized_features.shape[1]
    moments = np.zeros((len(occupancy.offsets) - 1, 1 + 2 * dimensions))
    for context in range(len(moments)):
        sums = moments[context, 1:]
        squares = moments[context, 1 + dimensions :]
        for entry in range(occupancy.offsets[context], occupancy.offsets[context + 1]):
            posterior = occupancy.posteriors[entry]
            frame = quantized_features[occupancy.frames[entry]]
            moments[context, 0] += posterior
            for d in range(dimensions):
                x = frame[d] * FEATURE_QUANTIZATION_STEP
                sums[d] += posterior * x
                squares[d] += posterior * x * x
    return moments


@kernel
def _find_best_split(
    members: np.ndarray,
    key_values: np.ndarray,
    moments: np.ndarray,
    questions: np.ndarray,
    position_question_count: int,
    min_frames: float,
) -> tuple[float, int, int]:
    """Return (log likelihood gain, key, question) for the best split of the contexts with the indices `members`.

    The first `position_question_count` of `questions` are about the word position, and the others about phones.
    """
    width = moments.shape[1]
    best = (0.0, 0, 0)
    parent = np.zeros(width)
    yes_child = np.zeros(width)
    no_child = np.zeros(width)
    for member in members:
        _add_moments(parent, moments[member])
    if parent[0] < 2 * min_frames:
        return best
    parent_log_likelihood = _compute_log_likelihood(parent)
    for key in range(len(key_values)):
        value_moments = np.zeros((questions.shape[1], width))
        for member in members:
            _add_moments(value_moments[key_values[key, member]], moments[member])
        if value_moments[key_values[key, members[0]], 0] == parent[0]:  # all members have the same value
            continue
        start = 0 if key == WORD_POSITION_KEY else position_question_count
        stop = position_question_count if key == WORD_POSITION_KEY else len(questions)
        for question in range(start, stop):
            for d in range(width):
                yes_child[d] = 0
            for value in range(len(value_moments)):
                if questions[question, value] and value_moments[value, 0] > 0:
                    _add_moments(yes_child, value_moments[value])
            if min_frames <= yes_child[0] <= parent[0] - min_frames:
                for d in range(width):
                    no_child[d] = parent[d] - yes_child[d]
                gain = _compute_log_likelihood(yes_child) + _compute_log_likelihood(no_child) - parent_log_likelihood
                if gain > best[0]:
                    best = (gain, key, question)
    return best


@kernel(allocates=False)
def _add_moments(total: np.ndarray, moments: np.ndarray) -> None:
    for d in range(len(total)):
        total[d] += moments[d]


@kernel(allocates=False)
def _compute_log_likelihood(moments: np.ndarray) -> float:
    """Return −½ N log Π_d σ²_d: the log likelihood of N frames under their best Gaussian, less a constant per frame."""
    dimensions = len(moments) // 2
    determinant = 1.0
    for d in range(dimensions):
        mean = moments[1 + d] / moments[0]
        determinant *= max(moments[1 + dimensions + d] / moments[0] - mean * mean, VARIANCE_FLOOR)
    return -0.5 * moments[0] * np.log(determinant)
