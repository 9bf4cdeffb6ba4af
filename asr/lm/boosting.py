"""Hotword boosting: adding words and phrases to an n-gram model, and raising their probabilities."""

from collections.abc import Iterable, Sequence

import numpy as np

from asr.lm.interpolated import compute_floored_log10
from asr.lm.ngram import LOG10_ZERO, NgramModel
from asr.lm.trie import ROOT, Trie

PHRASE_BOOST = 1e-3  # the probability that is added for each word or phrase
MAX_TOTAL_BOOST = 0.1  # a long list divides this equally
_MAX_NGRAM_BOOST = 0.5


def boost_phrases(lm: NgramModel, phrases: Iterable[Sequence[str]]) -> NgramModel:
    """Return `lm` with about `PHRASE_BOOST` added to the probability of each of `phrases`. No other one changes."""
    phrases = list(dict.fromkeys(map(tuple, phrases)))
    if lm.order == 1:
        phrases = list(dict.fromkeys((word,) for phrase in phrases for word in phrase))
    words = list(dict.fromkeys([*lm.words, *(word for phrase in phrases for word in phrase)]))
    ngram_boosts = _compute_ngram_boosts(lm, words, phrases)

    ngrams_by_order = []
    for order in range(1, lm.order + 1):
        boosted_ngrams = np.array([ngram for ngram in ngram_boosts if len(ngram) == order], int).reshape(-1, order)
        ngrams_by_order.append(np.vstack([lm.trie.get_ngrams(order), boosted_ngrams]))
    trie, nodes_by_order = Trie.from_ngrams(len(words), ngrams_by_order)
    nodes_and_counts = list(zip(nodes_by_order, lm.counts, strict=True))
    original_nodes = np.concatenate([[ROOT], *(nodes[:count] for nodes, count in nodes_and_counts)])
    boosted_nodes = np.concatenate([nodes[count:] for nodes, count in nodes_and_counts])

    model = NgramModel(words, trie, np.full(len(trie), np.nan), np.zeros(len(trie)))
    model.log10_probabilities[trie.levels[0]] = LOG10_ZERO
    model.log10_probabilities[original_nodes] = lm.log10_probabilities
    model.log10_backoffs[original_nodes] = lm.log10_backoffs
    boosts = np.zeros(len(trie))
    boosts[boosted_nodes] = [ngram_boosts[ngram] for ngram in sorted(ngram_boosts, key=len)]
    for level in trie.levels[1:]:
        unlisted = level.start + np.flatnonzero(np.isnan(model.log10_probabilities[level]))
        model.log10_probabilities[unlisted] = model.score_backoff(unlisted)
        # A listed n-gram shadows its suffix, so it gets the boost that it would have received by back-off.
        backoff_boosts = boosts[trie.suffixes[level]] * 10 ** model.log10_backoffs[trie.parents[level]]
        boosts[level] = np.maximum(boosts[level], backoff_boosts)
    changed_nodes = np.flatnonzero(boosts)
    probabilities = 10 ** model.log10_probabilities[changed_nodes] + boosts[changed_nodes]
    model.log10_probabilities[changed_nodes] = compute_floored_log10(probabilities).clip(max=0)
    return model


def _compute_ngram_boosts(
    lm: NgramModel, words: list[str], phrases: Sequence[Sequence[str]]
) -> dict[tuple[int, ...], float]:
    """Return the probability to add to each n-gram of `phrases`, keyed by indices into `words`.

    A phrase that starts with a frequent word, as `the who` does, needs only a small boost for its next word.
    """
    word_ids = {word: word_id for word_id, word in enumerate(words)}
    phrase_boost = min(PHRASE_BOOST, MAX_TOTAL_BOOST / len(phrases))
    unigrams = np.pad(10 ** lm.log10_probabilities[lm.trie.levels[0]], (0, len(words) - len(lm.words)))
    boosts: dict[tuple[int, ...], float] = {}
    for phrase in phrases:
        phrase_ids = [word_ids[word] for word in phrase]
        prefix_probability = 1.0
        for stop in range(1, len(phrase_ids) + 1):
            ngram = tuple(phrase_ids[max(stop - lm.order, 0) : stop])
            boost = min(phrase_boost / prefix_probability, _MAX_NGRAM_BOOST)
            boosts[ngram] = max(boost, boosts.get(ngram, 0))
            prefix_probability *= min(boost + unigrams[ngram[-1]], 1)
    return boosts
