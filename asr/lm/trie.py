"""An n-gram trie in flat arrays, with vectorized lookup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

ROOT = 0
_BLOCK_SIZE = 1 << 18


def split_into_blocks(span: slice) -> Iterator[slice]:
    """Split `span` into slices of at most `_BLOCK_SIZE` indices, which bounds the size of temporary arrays."""
    return (slice(start, min(start + _BLOCK_SIZE, span.stop)) for start in range(span.start, span.stop, _BLOCK_SIZE))


@dataclass(frozen=True, eq=False)
class Trie:
    """Each node is an n-gram, and its parent is that n-gram without its last word.

    Node 0 is the empty n-gram and node 1 + w is the unigram of word id w; bigrams follow, then trigrams, and so on.
    A node's key is `parent * vocabulary_size + last word id`, and nodes are sorted by key.
    """

    keys: np.ndarray  # (nodes,) int64
    counts: tuple[int, ...]  # the number of n-grams of each order

    @staticmethod
    def from_levels(keys_by_order: Sequence[np.ndarray]) -> Trie:
        """Build a trie from the sorted node keys of each order."""
        return Trie(np.concatenate([[-1], *keys_by_order], dtype=np.int64), tuple(map(len, keys_by_order)))

    @staticmethod
    def from_ngrams(vocabulary_size: int, ngrams_by_order: Sequence[np.ndarray]) -> tuple[Trie, list[np.ndarray]]:
        """Return the trie of the n-grams and their prefixes, and for each order the node of each n-gram.

        `ngrams_by_order[n - 1]` holds word ids in the shape (n-grams, n).
        """
        levels = [np.arange(vocabulary_size)]
        nodes = [ngrams[:, 0].astype(np.int64) + 1 for ngrams in ngrams_by_order]
        for column in range(1, len(ngrams_by_order)):
            keys = [
                prefixes * vocabulary_size + ngrams[:, column]
                for prefixes, ngrams in zip(nodes[column:], ngrams_by_order[column:], strict=True)
            ]
            unique_keys, indices = np.unique(np.concatenate(keys), return_inverse=True)
            first_node = 1 + sum(map(len, levels))
            nodes[column:] = np.split(first_node + indices, np.cumsum(list(map(len, keys[:-1])), dtype=int))
            levels.append(unique_keys)
        return Trie.from_levels(levels), nodes

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def vocabulary_size(self) -> int:
        return self.counts[0]

    @property
    def levels(self) -> list[slice]:
        """The nodes of each order, unigrams first."""
        return [slice(start, stop) for start, stop in pairwise(np.cumsum([1, *self.counts]).tolist())]

    @cached_property
    def parents(self) -> np.ndarray:
        return (self.keys // self.vocabulary_size).astype(np.int32).clip(ROOT)

    @cached_property
    def last_words(self) -> np.ndarray:
        return (self.keys % self.vocabulary_size).astype(np.int32)

    @cached_property
    def suffixes(self) -> np.ndarray:
        """For each node, the node of its longest proper suffix in the trie, which is its back-off target."""
        suffixes = np.zeros(len(self), np.int32)
        for level in self.levels[1:]:
            for block in split_into_blocks(level):
                suffixes[block] = self._find_nodes(suffixes[self.parents[block]], self.last_words[block], suffixes)
        return suffixes

    def extend_histories(self, histories: np.ndarray, word_ids: np.ndarray) -> np.ndarray:
        """For each node h in `histories` and w in `word_ids`, return the node of the longest suffix of h w."""
        return self._find_nodes(histories, word_ids, self.suffixes)

    def _find_nodes(self, histories: np.ndarray, word_ids: np.ndarray, suffixes: np.ndarray) -> np.ndarray:
        """Implement `extend_histories`. `suffixes` need only be complete up to the order of `histories`."""
        nodes = word_ids + 1
        pending = np.flatnonzero(histories != ROOT)
        histories = histories[pending]
        while len(pending):
            keys = histories.astype(np.int64) * self.vocabulary_size + word_ids[pending]
            candidates = search_sorted(self.keys, keys).clip(max=len(self) - 1)
            is_match = self.keys[candidates] == keys
            nodes[pending[is_match]] = candidates[is_match]
            backs_off = ~is_match & (suffixes[histories] != ROOT)
            pending = pending[backs_off]
            histories = suffixes[histories[backs_off]]
        return nodes

    def get_ngrams(self, order: int) -> np.ndarray:
        """Return the word ids of every n-gram of `order`, in the shape (n-grams, order)."""
        nodes = np.arange(len(self))[self.levels[order - 1]]
        ngrams = np.empty((len(nodes), order), np.int32)
        for column in reversed(range(order)):
            ngrams[:, column] = self.last_words[nodes]
            nodes = self.parents[nodes]
        return ngrams

    def select_nodes(self, mask: np.ndarray) -> Trie:
        """Return the trie of the nodes in the boolean `mask`, which must hold every unigram and each node's parent."""
        new_nodes = np.cumsum(mask) - 1
        keys = new_nodes[self.parents[mask]] * self.vocabulary_size + self.last_words[mask]
        keys[ROOT] = -1
        return Trie(keys, tuple(int(mask[level].sum()) for level in self.levels))


def search_sorted(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return `np.searchsorted(table, keys)`. Sorting `keys` first avoids most cache misses in a large `table`."""
    permutation = np.argsort(keys)
    indices = np.empty(len(keys), np.int64)
    indices[permutation] = np.searchsorted(table, keys[permutation])
    return indices
