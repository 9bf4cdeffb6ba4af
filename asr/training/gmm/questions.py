"""The questions of the phonetic decision tree: sets of phones, found by clustering, and sets of word positions."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import ward

from asr.acoustic.phones import WORD_POSITION_COUNT
from asr.training.data.phone_families import assign_family_ids, split_accent

# A word position is 0 (internal), 1 (initial), 2 (final) or 3 (a word of one phone).
WORD_POSITION_SETS = [0], [1], [2], [3], [1, 3], [2, 3], [1, 2]


def build_questions(phones: Sequence[str], moments: np.ndarray) -> np.ndarray:
    """Return a boolean row for each question: first `WORD_POSITION_SETS`, then sets of `phones`, largest first.

    `moments` is (phones, states per phone, 1 + 2 * dimensions), as described in tying.py.
    """
    phone_sets = _build_accent_sets(phones)
    for group_ids in {tuple(range(len(phones))), tuple(assign_family_ids(phones))}:
        phone_sets |= _cluster_phones(moments, np.array(group_ids))
    member_lists = [*WORD_POSITION_SETS, *sorted(map(sorted, phone_sets), key=lambda members: (-len(members), members))]
    questions = np.zeros((len(member_lists), max(len(phones), WORD_POSITION_COUNT)), np.bool_)
    for question, members in zip(questions, member_lists, strict=True):
        question[members] = True
    return questions


def _cluster_phones(moments: np.ndarray, group_ids: np.ndarray) -> set[frozenset[int]]:
    """Return all clusters that Ward's agglomerative clustering forms, run on the means of each HMM state in turn.

    Phones with the same value in `group_ids` start in one cluster.
    """
    _, states_per_phone, width = moments.shape
    group_moments = np.zeros((group_ids.max() + 1, states_per_phone, width))
    np.add.at(group_moments, group_ids, moments)
    phone_sets: set[frozenset[int]] = set()
    for hmm_state in range(states_per_phone):
        means = group_moments[:, hmm_state, 1 : 1 + width // 2] / (group_moments[:, hmm_state, :1] + 1)
        clusters = [frozenset(np.flatnonzero(group_ids == group).tolist()) for group in range(len(group_moments))]
        for left, right in ward(means)[:-1, :2].astype(int):
            clusters.append(clusters[left] | clusters[right])
        phone_sets.update(clusters)
    return phone_sets


def _build_accent_sets(phones: Sequence[str]) -> set[frozenset[int]]:
    """Return the set of `phones` with each mark, and the set of unmarked phones that have a marked variant."""
    split_phones = list(map(split_accent, phones))
    marked_bases = {base for base, accent in split_phones if accent}
    phones_by_mark = defaultdict(set)
    for phone_id, (base, accent) in enumerate(split_phones):
        if base in marked_bases:
            for mark in {accent, *accent}:
                phones_by_mark[mark].add(phone_id)
    return set(map(frozenset, phones_by_mark.values()))
