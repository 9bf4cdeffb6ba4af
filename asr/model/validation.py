"""Validation of an acoustic model that was read from a file. Each scorer validates its own arrays."""

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import MAX_PHONES, MAX_STATES_PER_PHONE, SPECIAL_PHONES, WORD_POSITION_COUNT
from asr.acoustic.tree import (
    CENTER_PHONE_KEY,
    KEY_COLUMN,
    LEFT_PHONE_KEY,
    NO_CHILD_COLUMN,
    QUESTION_COLUMN,
    DecisionTree,
)
from asr.audio.samples import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from asr.features.transforms import FEATURE_DIM, SPLICED_DIM
from asr.support.arrays import (
    MAX_MAGNITUDE,
    MIN_PROBABILITY,
    check_array,
    check_condition,
    check_float_array,
    check_integer_array,
)


def validate_acoustic_model(acoustic: AcousticModel) -> None:
    """Raise `ValueError` for the first part of `acoustic` whose type, shape or values training cannot produce."""
    phones = acoustic.phones
    check_condition(MIN_SAMPLE_RATE <= acoustic.front_end.sample_rate <= MAX_SAMPLE_RATE, "sample_rate")
    check_condition(all(isinstance(phone, str) for phone in phones) and len(set(phones)) == len(phones), "phones")
    check_condition(phones[:2] == SPECIAL_PHONES and len(phones[2:]) <= MAX_PHONES, "phones")
    _validate_tree(acoustic.tree, len(phones))
    state_count = acoustic.tree.state_count
    check_float_array("self_loops", acoustic.self_loops, (state_count,), MIN_PROBABILITY, 1 - 1 / MAX_MAGNITUDE)
    check_float_array("projection", acoustic.front_end.projection, (SPLICED_DIM, FEATURE_DIM))
    for scorer in filter(None, (acoustic.gmms, acoustic.sat_gmms, acoustic.net)):
        scorer.validate_arrays(state_count)


def _validate_tree(tree: DecisionTree, phone_count: int) -> None:
    roots, nodes, questions = tree
    check_array("tree.questions", questions, (np.bool_,), (None, max(phone_count, WORD_POSITION_COUNT)), 0, 1)
    check_integer_array("tree.roots", roots, (phone_count, None))
    check_condition(1 <= tree.states_per_phone <= MAX_STATES_PER_PHONE, "tree.roots")
    check_integer_array("tree.forks", nodes, (None, 4))
    check_integer_array("tree.forks", nodes[:, KEY_COLUMN], (None,), LEFT_PHONE_KEY, CENTER_PHONE_KEY)
    check_integer_array("tree.forks", nodes[:, QUESTION_COLUMN], (None,), 0, len(questions) - 1)

    # Apart from shared roots, exactly one link leads to each leaf and to each internal node.
    children = nodes[:, NO_CHILD_COLUMN:]
    links = np.sort(np.append(np.unique(roots), children))
    check_condition(np.array_equal(links, np.arange(-tree.state_count, len(nodes))), "tree")
    # A node follows its parent, so there is no cycle.
    check_condition(((children < 0) | (children > np.arange(len(nodes))[:, None])).all(), "tree.forks")
    check_condition((roots[: len(SPECIAL_PHONES)] < 0).all(), "tree.roots")  # these phones are context-independent
