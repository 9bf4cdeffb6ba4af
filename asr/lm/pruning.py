"""Relative-entropy pruning of an n-gram model to a given size, with re-estimation.

Plain relative-entropy pruning degrades a Kneser-Ney model. Its lower orders are estimated only for contexts in which a
higher order is missing, so they give neither the probability of a history nor a good replacement for a pruned n-gram.
Here the expected frequency of each n-gram is computed from the model's stationary distribution. Each round then prunes
the n-grams with the lowest loss, and fits the rest to those frequencies by EM.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asr.errors import InputError
from asr.lm.interpolated import InterpolatedModel, compute_floored_log10
from asr.lm.ngram import BOS_NODE, EOS_ID, NgramModel
from asr.lm.trie import ROOT, Trie, split_into_blocks

_POWER_ITERATIONS = 6  # after this many words, the distribution of histories no longer depends on the initial one
_SIZE_SCHEDULE = (4, 2, 1.4, 1.15, 1)  # the size after each round, as a multiple of the final size
_EM_STEPS_PER_ROUND = 3
_MIN_HISTORY_PROBABILITY = 1e-14  # prevents division by zero for a history that never occurs
_MIN_BACKOFF_MASS = 1e-9  # a history that leaves less probability than this to back-off lists every word


class _Frequencies(NamedTuple):
    """For each trie node, its expected count per word of text: as an n-gram, and as a history."""

    ngrams: np.ndarray
    histories: np.ndarray


def prune_model(model: NgramModel, max_ngrams: int) -> NgramModel:
    """Return `model` pruned and normalized, with at most `max_ngrams` n-grams of all orders. Every unigram is kept."""
    if max_ngrams < len(model.words):
        raise InputError(f"max_ngrams must be at least {len(model.words)}, the number of unigrams, got {max_ngrams}")
    if sum(model.counts) <= max_ngrams:
        return model
    frequencies, visits = _compute_frequencies(model)
    for multiple in _SIZE_SCHEDULE:
        size = int(multiple * max_ngrams)
        if size < sum(model.counts):
            mask = _select_ngrams(model, visits, size)
            frequencies = _Frequencies(frequencies.ngrams[mask], frequencies.histories[mask])
            model = build_normalized_model(model.words, model.trie.select_nodes(mask), model.log10_probabilities[mask])
            for _ in range(_EM_STEPS_PER_ROUND):
                model, visits = _run_em_step(model, frequencies)
    return model


def _compute_frequencies(model: NgramModel) -> tuple[_Frequencies, np.ndarray]:
    """Return the frequencies in text sampled from `model`, and the visits to each history, direct or by back-off."""
    _, trie, masses, backoffs = InterpolatedModel.from_backoff_model(model)
    top_level = trie.levels[-1]
    history_count = top_level.start
    next_histories = np.concatenate([np.arange(history_count, dtype=np.int32), trie.suffixes[top_level]])
    next_histories[trie.last_words == EOS_ID] = BOS_NODE
    distribution = np.zeros(history_count)  # over the longest history at a word
    distribution[ROOT] = 1
    for _ in range(_POWER_ITERATIONS):
        visits = _accumulate_into_suffixes(trie, distribution.copy(), backoffs)
        distribution = np.zeros(history_count)
        for block in split_into_blocks(slice(1, len(trie))):
            np.add.at(distribution, next_histories[block], visits[trie.parents[block]] * masses[block])
        distribution = np.maximum(distribution / distribution.sum(), _MIN_HISTORY_PROBABILITY)
    visits = _accumulate_into_suffixes(trie, distribution.copy(), backoffs)
    # An n-gram occurs when it or a longer one emits its last word, or when its history backs off to emit that word.
    masses *= visits[trie.parents]
    ngrams = _accumulate_into_suffixes(trie, masses)
    for block in split_into_blocks(slice(trie.levels[0].stop, len(trie))):
        ngrams[block] += visits[trie.parents[block]] * 10 ** model.score_backoff(block)
    histories = np.zeros(len(trie))
    histories[:history_count] = _accumulate_into_suffixes(trie, distribution)
    return _Frequencies(ngrams, histories), visits


def _accumulate_into_suffixes(trie: Trie, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Add each node's entry of `values`, times `weights`, to its suffix's: in place, highest order first."""
    for level in reversed(trie.levels):
        if level.stop <= len(values):
            contributions = values[level] if weights is None else values[level] * weights[level]
            values[: level.start] += np.bincount(trie.suffixes[level], contributions, level.start)
    return values


def _select_ngrams(model: NgramModel, visits: np.ndarray, size: int) -> np.ndarray:
    """Return a prefix-closed mask of the `size` n-grams whose removal would raise the relative entropy most."""
    trie = model.trie
    losses = np.full(len(trie), np.inf, np.float32)
    for block in split_into_blocks(slice(trie.levels[0].stop, len(trie))):
        listed_scores = model.log10_probabilities[block]
        backoff_scores = model.score_backoff(block)
        divergences = 10**listed_scores * (np.log(10) * (listed_scores - backoff_scores) - 1) + 10**backoff_scores
        losses[block] = visits[trie.parents[block]] * divergences
    for level in reversed(trie.levels):
        np.maximum.at(losses, trie.parents[level], losses[level].copy())
    threshold = np.partition(losses, -1 - size)[-1 - size]
    mask = losses > threshold
    mask[np.flatnonzero(losses == threshold)[: 1 + size - mask.sum()]] = True  # in a tie, parents come first
    return mask


def _run_em_step(model: NgramModel, frequencies: _Frequencies) -> tuple[NgramModel, np.ndarray]:
    """Return `model` after one EM step toward `frequencies`, and the visits to each history.

    Back-off is treated as rejection sampling: words are drawn from the shorter history until one is not listed under
    the longer history. Each history is fitted to all of its draws, including the rejected ones.
    """
    trie = model.trie
    draws = frequencies.ngrams.copy()
    visits = frequencies.histories.copy()
    probabilities = np.ones(len(trie))
    for history_level, level in reversed(list(pairwise(trie.levels))):
        parents = trie.parents[level] - history_level.start
        history_count = history_level.stop - history_level.start
        level_draws = draws[level].clip(0)
        lower_order = _compute_lower_order_probabilities(model, level)
        acceptance = 1 - np.bincount(parents, lower_order, history_count)
        can_back_off = acceptance > _MIN_BACKOFF_MASS
        listed = np.bincount(parents, level_draws, history_count)
        unlisted = (visits[history_level] - listed).clip(_MIN_HISTORY_PROBABILITY * _MIN_BACKOFF_MASS) * can_back_off
        visits[history_level] = listed + unlisted
        probabilities[level] = level_draws / visits[history_level][parents]
        backoff_draws = np.divide(unlisted, acceptance, out=visits[history_level].copy(), where=can_back_off)
        np.add.at(draws, trie.suffixes[level], backoff_draws[parents] * lower_order - frequencies.ngrams[level])
        np.add.at(visits, trie.suffixes[history_level], backoff_draws - frequencies.histories[history_level])
    unigram_draws = draws[trie.levels[0]].clip(0)
    probabilities[trie.levels[0]] = unigram_draws / unigram_draws.sum()
    return build_normalized_model(model.words, trie, compute_floored_log10(probabilities)), visits


def build_normalized_model(words: list[str], trie: Trie, log10_probabilities: np.ndarray) -> NgramModel:
    """Return a model with `log10_probabilities`, and back-off weights that make each history's sum to one."""
    model = NgramModel(words, trie, log10_probabilities, np.zeros(len(trie)))
    for history_level, level in pairwise(trie.levels):
        parents = trie.parents[level] - history_level.start
        history_count = history_level.stop - history_level.start
        numerators = np.maximum(
            1 - np.bincount(parents, 10 ** log10_probabilities[level], history_count), _MIN_BACKOFF_MASS
        )
        denominators = 1 - np.bincount(parents, _compute_lower_order_probabilities(model, level), history_count)
        backoffs = np.divide(
            numerators, denominators, out=np.ones(history_count), where=denominators > _MIN_BACKOFF_MASS
        )
        model.log10_backoffs[history_level] = compute_floored_log10(backoffs)
    return model


def _compute_lower_order_probabilities(model: NgramModel, level: slice) -> np.ndarray:
    """Return P(w | h without its first word) for each n-gram h w in `level`."""
    return 10 ** (model.score_backoff(level) - model.log10_backoffs[model.trie.parents[level]])
