"""Case folding of a language model: merging the words that have the same normalized form."""

import numpy as np

from asr.lm.interpolated import InterpolatedModel, compute_floored_log10
from asr.lm.ngram import BOS_NODE, NgramModel
from asr.lm.trie import ROOT, Trie
from asr.text.orthography import normalize_words


def merge_case_variants(model: NgramModel) -> NgramModel:
    """Normalize every word of `model`.

    The probabilities of merged words are summed. Merged histories are averaged, weighted by their joint probabilities.
    """
    word_ids: dict[str, int] = {}
    new_word_ids = np.array([word_ids.setdefault(word, len(word_ids)) for word in normalize_words(model.words)])
    words = list(word_ids)
    old_trie = model.trie
    if len(words) == len(model.words):
        return NgramModel(words, old_trie, model.log10_probabilities, model.log10_backoffs)
    ngrams_by_order = [new_word_ids[old_trie.get_ngrams(order)] for order in range(1, model.order + 1)]
    trie, nodes_by_order = Trie.from_ngrams(len(words), ngrams_by_order)
    new_nodes = np.concatenate([[ROOT], *nodes_by_order])  # by old node

    joint = 10**model.log10_probabilities
    joint[BOS_NODE] = 1
    for level in old_trie.levels:
        joint[level] = np.maximum(joint[level] * joint[old_trie.parents[level]], np.finfo(float).tiny)
    weights = joint / np.bincount(new_nodes, joint)[new_nodes]

    _, _, masses, backoffs = InterpolatedModel.from_backoff_model(model)
    masses = np.bincount(new_nodes, weights[old_trie.parents] * masses)
    backoffs = np.bincount(new_nodes, weights * backoffs)
    merged = InterpolatedModel(words, trie, masses, backoffs).to_backoff_model()
    # A negative mass must not take an n-gram below the sum of its listed variants.
    floor = compute_floored_log10(np.bincount(new_nodes, weights[old_trie.parents] * 10**model.log10_probabilities))
    return NgramModel(words, trie, merged.log10_probabilities.clip(floor, 0), merged.log10_backoffs)
