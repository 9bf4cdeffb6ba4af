"""Utterance verification: a test of whether a transcript matches the audio that does not depend on the voice.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP). It is high for wrong text, but also for a voice or microphone unlike the training data. So the
transcript is compared with *decoys* on the same scores: its own words in random orders or, if those are too few, random
phones. Wrong text fits about as well as they do.

How much better the correct text fits depends on how well the model matches the voice. The deficit of a free phone loop
measures that without the text. The scores are unadapted, as fMLLR would fit the features to a wrong transcript too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from asr.acoustic.alignment import EXHAUSTIVE_BEAMS, find_best_nodes
from asr.acoustic.graph import AlignmentGraph, build_alignment_graph
from asr.acoustic.phones import (
    ENDS_WORD,
    HMM_STATE_COLUMN,
    SILENCE,
    SPECIAL_PHONES,
    SYMBOL_COLUMN,
    WORD_POSITION_COUNT,
    PronunciationTable,
)
from asr.acoustic.tree import NO_CHILD_COLUMN, DecisionTree
from asr.alignment.backends import AlignmentBackend
from asr.support.compiled import kernel

# Deficits are taken as ratios to the decoys' mean. The limit on the transcript's ratio rises with the phone loop's.
_BASE_RATIO_LIMIT = 0.4
_RATIO_LIMIT_SLOPE = 10.0
_MAX_WORD_DECOY_RATIO = 0.95
_MAX_PHONE_DECOY_RATIO = 0.91
_EARLY_ACCEPT_MARGIN = 0.2  # a ratio this far below the limit needs no more decoys
_DECOY_PAIR_COUNT = 4
_MAX_UNCHANGED_FRACTION = 0.25


class Verifier:
    """Compares one transcript with decoys, on one chunk of speech."""

    def __init__(self, backend: AlignmentBackend, graph: AlignmentGraph, scores: np.ndarray) -> None:
        """`graph` must have a path of as many frames as `scores`, (frames, states), which are modified in place."""
        self._acoustic = backend.acoustic
        self._deficit_scale = backend.deficit_scale
        scores -= scores.max(axis=1, keepdims=True)
        scores *= backend.acoustic_scale
        self._scores = scores
        nodes, self._deficit = self._align_graph(graph)
        frame_symbols = graph.contexts[nodes, SYMBOL_COLUMN]
        is_speech = frame_symbols // WORD_POSITION_COUNT != SILENCE
        phone_starts = find_phone_starts(graph, nodes)
        symbols = frame_symbols[phone_starts[is_speech[phone_starts]]]
        self._words = np.split(symbols, np.flatnonzero(symbols & ENDS_WORD)[:-1] + 1)
        groups = _group_states(self._acoustic.tree)
        loop_score = _score_phone_loop(scores, np.flatnonzero(is_speech), groups, self._acoustic.states_per_phone)
        self._loop_deficit = -self._deficit_scale * loop_score
        self.mean_loop_deficit = self._loop_deficit / is_speech.sum()  # per frame of the words

    def is_accepted(self) -> bool:
        """Return whether the transcript fits sufficiently better than the decoys. The result is deterministic."""
        if _has_varied_words(self._words):
            decoys = _generate_word_decoys(self._words)
            max_ratio = _MAX_WORD_DECOY_RATIO
        else:
            decoys = _generate_phone_decoys(self._words, len(self._acoustic.phones))
            max_ratio = _MAX_PHONE_DECOY_RATIO
        decoy_deficits: list[float] = []
        for _ in range(_DECOY_PAIR_COUNT):
            decoy_deficits += map(self._align_decoy, islice(decoys, 2))
            decoy_deficit = float(np.mean(decoy_deficits))
            limit = _BASE_RATIO_LIMIT * decoy_deficit + _RATIO_LIMIT_SLOPE * self._loop_deficit
            limit = min(limit, max_ratio * decoy_deficit)
            if self._deficit <= limit - _EARLY_ACCEPT_MARGIN * decoy_deficit:
                return True
        return self._deficit <= limit

    def _align_decoy(self, symbols: np.ndarray) -> float:
        """Return the total deficit of a sequence of `symbols`, with an optional pause after each word."""
        word_offsets = np.append(0, np.flatnonzero(symbols & ENDS_WORD) + 1)
        word_count = len(word_offsets) - 1
        pronunciations = PronunciationTable(
            np.arange(word_count + 1), np.ones(word_count), word_offsets, symbols.astype(np.int32)
        )
        word_ids = np.arange(word_count, dtype=np.int32)
        graph = build_alignment_graph(word_ids, pronunciations, self._acoustic.tree, self._acoustic.self_loops)
        _, deficit = self._align_graph(graph)
        return deficit

    def _align_graph(self, graph: AlignmentGraph) -> tuple[np.ndarray, float]:
        """Return the best path's nodes and its total deficit."""
        nodes = find_best_nodes(graph, self._scores, EXHAUSTIVE_BEAMS)
        assert nodes is not None
        return nodes, -self._deficit_scale * float(self._scores[np.arange(len(nodes)), graph.states[nodes]].sum())


def find_phone_starts(graph: AlignmentGraph, nodes: np.ndarray) -> np.ndarray:
    """Return the frames at which a path enters the first HMM state of a phone, given its `nodes`, (frames,)."""
    return np.flatnonzero((np.diff(nodes, prepend=-1) != 0) & (graph.contexts[nodes, HMM_STATE_COLUMN] == 0))


def _has_varied_words(words: Sequence[np.ndarray]) -> bool:
    """Return whether a shuffle is expected to leave at most `_MAX_UNCHANGED_FRACTION` of `words` in place."""
    counts = Counter(word.tobytes() for word in words)
    return sum(count**2 for count in counts.values()) <= _MAX_UNCHANGED_FRACTION * len(words) ** 2


def _generate_word_decoys(words: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the symbols of `words` in random word orders."""
    random = np.random.default_rng(0)
    while True:
        yield np.concatenate([words[index] for index in random.permutation(len(words))])


def _generate_phone_decoys(words: Sequence[np.ndarray], phone_count: int) -> Iterator[np.ndarray]:
    """Yield words of the same lengths, alternately of the same phones shuffled and of random phones."""
    random = np.random.default_rng(0)
    phones, word_positions = np.divmod(np.concatenate(words), WORD_POSITION_COUNT)
    while True:
        yield random.permutation(phones) * WORD_POSITION_COUNT + word_positions
        yield random.integers(len(SPECIAL_PHONES), phone_count, len(phones)) * WORD_POSITION_COUNT + word_positions


def _group_states(tree: DecisionTree) -> np.ndarray:
    """Return `states_per_phone * phone + hmm_state` for each tied state. Phones that share their trees count as one."""
    links = np.unique(tree.roots, axis=0).ravel()
    labels = np.arange(len(links))
    groups = np.zeros(tree.state_count, np.int64)
    while len(links):
        is_leaf = links < 0
        groups[~links[is_leaf]] = labels[is_leaf]
        links = tree.internal_nodes[links[~is_leaf], NO_CHILD_COLUMN:].ravel()
        labels = labels[~is_leaf].repeat(2)
    return groups


@kernel
def _score_phone_loop(scores: np.ndarray, frames: np.ndarray, groups: np.ndarray, states_per_phone: int) -> float:
    """Return the Viterbi score of `scores[frames]` in a phone loop. A group of tied states scores as its best one."""
    group_count = groups.max() + 1
    delta = np.full(group_count, -np.inf)
    emissions = np.empty(group_count, np.float32)
    best_exit = 0.0
    for frame in frames:
        emissions[:] = -np.inf
        for state in range(len(groups)):
            emissions[groups[state]] = max(emissions[groups[state]], scores[frame, state])
        for group in range(group_count - 1, -1, -1):
            incoming = delta[group - 1] if group % states_per_phone else best_exit
            delta[group] = max(delta[group], incoming) + emissions[group]
        best_exit = delta[states_per_phone - 1 :: states_per_phone].max()
    return delta.max()
