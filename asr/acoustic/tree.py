"""The phonetic decision trees that map phones in context (triphones) to tied states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import (
    DEFAULT_STATES_PER_PHONE,
    HMM_STATE_COLUMN,
    LEFT_PHONE_COLUMN,
    RIGHT_PHONE_COLUMN,
    SYMBOL_COLUMN,
    WORD_POSITION_COUNT,
)
from asr.support.compiled import kernel

KEY_COLUMN, QUESTION_COLUMN, NO_CHILD_COLUMN, YES_CHILD_COLUMN = range(4)  # of an internal node
LEFT_PHONE_KEY, WORD_POSITION_KEY, RIGHT_PHONE_KEY, CENTER_PHONE_KEY = range(4)  # what its question is about


class DecisionTree(NamedTuple):
    """One tree for each HMM state of a phone, or of a family of phones.

    A *link* of 0 or more is an index into `internal_nodes`. The link `~s` is a leaf: the tied state `s`.
    """

    roots: np.ndarray  # (phones, states per phone) links. Phones that share a tree have equal rows.
    internal_nodes: np.ndarray  # (internal nodes, 4): a key, a question and two links
    questions: np.ndarray  # (questions, phones): the phones, or word positions, for which the answer is yes

    @property
    def states_per_phone(self) -> int:
        return self.roots.shape[1]

    @property
    def state_count(self) -> int:
        """The number of tied states."""
        return len(np.unique(self.roots)) + len(self.internal_nodes)

    def compute_phone_state_mask(self) -> np.ndarray:
        """Return whether each phone can reach each tied state, (phones, states), by a breadth-first traversal."""
        mask = np.zeros((len(self.roots), self.state_count), np.bool_)
        links = self.roots.ravel()
        phones = np.arange(self.roots.size) // self.states_per_phone
        while len(links):
            is_leaf = links < 0
            mask[phones[is_leaf], ~links[is_leaf]] = True
            nodes = self.internal_nodes[links[~is_leaf]]
            phones = phones[~is_leaf]
            answers = self.questions[nodes[:, QUESTION_COLUMN], phones]
            is_reachable = (nodes[:, [KEY_COLUMN]] != CENTER_PHONE_KEY) | (answers[:, None] == [False, True])
            links = nodes[:, NO_CHILD_COLUMN:][is_reachable]
            phones = phones.repeat(is_reachable.sum(axis=1))
        return mask


def build_monophone_tree(
    phone_count: int, families: Sequence[int] | None = None, states_per_phone: int = DEFAULT_STATES_PER_PHONE
) -> DecisionTree:
    """Build the tree with no questions. Phones with the same value in `families` share their states."""
    hmm_indices = np.arange(phone_count) if families is None else np.unique(families, return_inverse=True)[1]
    roots = ~(hmm_indices[:, None] * states_per_phone + np.arange(states_per_phone)).astype(np.int32)
    questions = np.zeros((0, max(phone_count, WORD_POSITION_COUNT)), np.bool_)
    return DecisionTree(roots, np.zeros((0, 4), np.int32), questions)


@kernel(allocates=False)
def look_up_state(tree: DecisionTree, left_phone: int, symbol: int, right_phone: int, hmm_state: int) -> int:
    """Return the tied state of one context."""
    phone = symbol // WORD_POSITION_COUNT
    link = tree.roots[phone, hmm_state]
    while link >= 0:
        key = tree.internal_nodes[link, KEY_COLUMN]
        if key == LEFT_PHONE_KEY:
            value = left_phone
        elif key == RIGHT_PHONE_KEY:
            value = right_phone
        elif key == CENTER_PHONE_KEY:
            value = phone
        else:
            value = symbol % WORD_POSITION_COUNT
        answer = tree.questions[tree.internal_nodes[link, QUESTION_COLUMN], value]
        link = tree.internal_nodes[link, NO_CHILD_COLUMN + answer]
    return ~link


@kernel
def look_up_states(tree: DecisionTree, contexts: np.ndarray) -> np.ndarray:
    """Return the tied state of each row of `contexts`."""
    states = np.empty(len(contexts), np.int32)
    for index, context in enumerate(contexts):
        states[index] = look_up_state(
            tree,
            np.int64(context[LEFT_PHONE_COLUMN]),
            np.int64(context[SYMBOL_COLUMN]),
            np.int64(context[RIGHT_PHONE_COLUMN]),
            np.int64(context[HMM_STATE_COLUMN]),
        )
    return states
