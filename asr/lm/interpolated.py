"""The interpolated form of an n-gram model, in which probability mass can be moved between n-grams by addition."""

from typing import NamedTuple

import numpy as np

from asr.lm.ngram import BOS_NODE, LOG10_ZERO, NgramModel
from asr.lm.trie import ROOT, Trie, split_into_blocks


class InterpolatedModel(NamedTuple):
    """P(w | h) = masses[h w] + backoffs[h] · P(w | h without its first word), in linear probabilities."""

    words: list[str]
    trie: Trie
    masses: np.ndarray  # (trie nodes,) the discounted probability of each n-gram
    backoffs: np.ndarray  # (trie nodes,) the interpolation weight of each history

    @staticmethod
    def from_backoff_model(model: NgramModel) -> InterpolatedModel:
        """Convert `model`. A mass is negative where an n-gram is listed as less probable than by back-off."""
        masses = 10**model.log10_probabilities
        masses[[ROOT, BOS_NODE]] = 0
        for block in split_into_blocks(slice(model.trie.levels[0].stop, len(masses))):
            masses[block] -= 10 ** model.score_backoff(block)
        return InterpolatedModel(model.words, model.trie, masses, 10**model.log10_backoffs)

    def to_backoff_model(self) -> NgramModel:
        model = NgramModel(
            self.words, self.trie, compute_floored_log10(self.masses), compute_floored_log10(self.backoffs)
        )
        model.log10_probabilities[ROOT] = model.log10_backoffs[ROOT] = 0
        for level in self.trie.levels[1:]:  # each order needs the final probabilities of the order below
            for block in split_into_blocks(level):
                probabilities = self.masses[block] + 10 ** model.score_backoff(block)
                model.log10_probabilities[block] = compute_floored_log10(probabilities)
        return model


def compute_floored_log10(probabilities: np.ndarray) -> np.ndarray:
    """Return log10 of `probabilities`, with `LOG10_ZERO` as the floor."""
    floored = np.maximum(probabilities, 10**LOG10_ZERO)
    return np.log10(floored, out=floored)
