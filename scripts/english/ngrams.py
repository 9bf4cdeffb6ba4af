"""One n-gram model from many texts, by Bayesian interpolation: a text weighs more after a history typical of it.

P(w | h) = Σ_i λ_i P_i(h w) / Σ_i λ_i P_i(h)
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from asr.lexicon.dictionary import Lexicon
from asr.lm.interpolated import compute_floored_log10
from asr.lm.kneser_ney import estimate_interpolated_model
from asr.lm.ngram import BOS_ID, EOS_ID, NgramModel
from asr.lm.pruning import build_normalized_model
from asr.lm.trie import ROOT, Trie
from asr.text.tokenizer import SENTENCE_END, SENTENCE_START
from english.texts import Text, join_random_sentences

VOCABULARY_SIZE = 85_000
ORDER = 4
UNKNOWN = "<unk>"  # the last word of each component. It separates its neighbours, and is dropped from the result
_MAX_BACKGROUND_FREQUENCY = 1e-5  # a more frequent word is in the text anyway
_MIN_NGRAM_FREQUENCY = 2.5e-8  # for an n-gram to be listed, before pruning
_EM_ITERATIONS = 100


class Component(NamedTuple):
    """The model of one text."""

    model: NgramModel
    frequencies: np.ndarray  # relative word frequencies, which Kneser-Ney's unigram probabilities are not

    @classmethod
    def from_word_ids(cls, word_ids: np.ndarray, words: list[str], background: np.ndarray) -> Self:
        """The mass that is discounted from the unigrams is distributed as `background`, rather than uniformly."""
        model = estimate_interpolated_model(words, word_ids, ORDER)
        uniform_probability = 1 / (len(words) - 1)
        model.masses[1 + EOS_ID : 1 + len(words)] += model.backoffs[ROOT] * (background[EOS_ID:] - uniform_probability)
        counts = np.bincount(word_ids, minlength=len(words)) + 0.1
        return cls(model.to_backoff_model(), counts / counts.sum())

    def compute_joint_probabilities(self, trie: Trie) -> np.ndarray:
        """Return P_i(h w) for each n-gram of `trie`, which has the same words."""
        joint = np.ones(len(trie), np.float32)
        joint[trie.levels[0]] = self.frequencies
        nodes = np.zeros(len(trie), np.int32)
        nodes[trie.levels[0]] = 1 + np.arange(len(self.frequencies))
        for level in trie.levels[1:]:
            parents = trie.parents[level]
            if trie is self.model.trie:
                log10_probabilities = self.model.log10_probabilities[level]
            else:
                nodes[level] = self.model.trie.extend_histories(nodes[parents], trie.last_words[level])
                log10_probabilities = self.model.score_ngrams(nodes[parents], nodes[level])
            joint[level] = joint[parents] * 10**log10_probabilities
        return joint


def build_language_model(
    texts: Sequence[Text],
    development_texts: Sequence[tuple[float, Text]],
    lexicon: Lexicon,
    frequencies: Mapping[str, float],
) -> NgramModel:
    """`development_texts`, each with its weight, choose the λ_i. `frequencies` are of words in general English."""
    counts = Counter(chain.from_iterable(chain.from_iterable(texts)))
    token_count = counts.total()
    vocabulary = heapq.nlargest(
        VOCABULARY_SIZE, lexicon, lambda word: counts[word] / token_count + frequencies.get(word, 0)
    )
    words = [SENTENCE_START, SENTENCE_END, *sorted(vocabulary), UNKNOWN]
    capped_frequencies = (min(frequencies.get(word, 1e-8), _MAX_BACKGROUND_FREQUENCY) for word in words[EOS_ID:])
    background = np.array([0, *capped_frequencies])
    background /= background.sum()
    components = [
        Component.from_word_ids(encode_text(join_random_sentences(text), words), words, background) for text in texts
    ]
    weights = estimate_weights(components, [(weight, encode_text(text, words)) for weight, text in development_texts])
    return interpolate_components(components, weights)


def encode_text(text: Iterable[list[str]], words: Sequence[str]) -> np.ndarray:
    """Return `text` as indices into `words`, with sentence boundaries."""
    word_ids = {word: index for index, word in enumerate(words)}
    unknown_id = word_ids[UNKNOWN]
    sentences = ([BOS_ID, *(word_ids.get(word, unknown_id) for word in sentence), EOS_ID] for sentence in text)
    return np.fromiter(chain.from_iterable(sentences), np.int32)


def estimate_weights(components: Sequence[Component], texts: Iterable[tuple[float, np.ndarray]]) -> np.ndarray:
    """Minimize the perplexity of each of `texts` by EM, and return the weighted mean of the solutions."""
    total = np.zeros(len(components))
    for text_weight, word_ids in texts:
        is_scored = (word_ids >= EOS_ID) & (word_ids < len(components[0].frequencies) - 1)
        probabilities = np.array([10 ** component.model.score_text(word_ids)[is_scored] for component in components]).T
        weights = np.ones(len(components))
        for _ in range(_EM_ITERATIONS):
            weights = (probabilities * weights / (probabilities @ weights)[:, None]).mean(axis=0)
        total += text_weight * weights
    return total / total.sum()


def interpolate_components(components: Sequence[Component], weights: np.ndarray) -> NgramModel:
    words = components[0].model.words[:-1]
    trie = _collect_frequent_ngrams(components, weights, len(words))
    without_unknown = [component._replace(frequencies=component.frequencies[:-1]) for component in components]
    joint = weights @ [component.compute_joint_probabilities(trie) for component in without_unknown]
    probabilities = joint / joint[trie.parents]
    unigrams = weights @ [10 ** component.model.log10_probabilities[trie.levels[0]] for component in components]
    probabilities[ROOT] = 1
    probabilities[trie.levels[0]] = unigrams / unigrams.sum()
    return build_normalized_model(words, trie, compute_floored_log10(probabilities))


def _collect_frequent_ngrams(components: Sequence[Component], weights: np.ndarray, word_count: int) -> Trie:
    """Return all the unigrams, and the n-grams without `UNKNOWN` that are frequent in any weighted component."""
    max_order = max(component.model.order for component in components)
    ngrams_by_order = [[np.arange(word_count)[:, None]], *([] for _ in range(max_order - 1))]
    for component, weight in zip(components, weights, strict=True):
        trie = component.model.trie
        is_frequent = weight * component.compute_joint_probabilities(trie) >= _MIN_NGRAM_FREQUENCY
        for order, level in enumerate(trie.levels[1:], 2):
            ngrams = trie.get_ngrams(order)[is_frequent[level]]
            ngrams_by_order[order - 1].append(ngrams[(ngrams < word_count).all(axis=1)])
    return Trie.from_ngrams(word_count, list(map(np.concatenate, ngrams_by_order)))[0]
