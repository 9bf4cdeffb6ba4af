"""Detecting data leakage: a language model trained on the transcripts would make the estimated WER far too low."""

from collections.abc import Sequence

import numpy as np

from asr.lm.ngram import BOS_ID, EOS_ID, NgramModel
from asr.lm.trie import ROOT
from asr.text.tokenizer import is_tag
from asr.training.data.vocabulary import count_words, has_many_singletons

# Thresholds on the excess n-gram hit rate. Other text of the same domain reaches 0.1, but then has OOV words.
_MAX_EXCESS_HIT_RATE = 0.15
_MAX_EXCESS_HIT_RATE_WITHOUT_OOVS = 0.03
_MIN_Z_SCORE = 3.0


def contains_transcripts(lm: NgramModel, transcripts: Sequence[list[str]]) -> bool:
    """Return whether `lm` lists implausibly many of the n-grams, or of the singleton words, of `transcripts`."""
    sentences = [tuple(word for word in words if not is_tag(word)) for words in transcripts]
    word_counts = count_words(transcripts)
    singleton_ids = [lm.word_ids.get(word) for word, count in word_counts.items() if count == 1]
    oov_count = singleton_ids.count(None)
    has_oovs = oov_count > 0.02 * len(singleton_ids)  # a few may be only spelling variants
    max_excess = _MAX_EXCESS_HIT_RATE if has_oovs else _MAX_EXCESS_HIT_RATE_WITHOUT_OOVS
    if _compute_excess_hit_rate(lm, set(sentences)) > max_excess:
        return True
    if not has_many_singletons(word_counts):  # a closed task, whose words can be listed without the transcripts
        return False
    # By the Good-Turing estimate, new text has about as many OOV words as words that the model saw only once.
    unigrams = lm.log10_probabilities[lm.trie.levels[0]]
    is_rarest = unigrams <= unigrams[EOS_ID + 1 :].min() + 0.01
    rarest_count = is_rarest[[word_id for word_id in singleton_ids if word_id is not None]].sum()
    return bool(rarest_count >= 10 * (oov_count + 1))


def _compute_excess_hit_rate(lm: NgramModel, sentences: set[tuple[str, ...]]) -> float:
    """Return the fraction of the n-grams of `sentences` that `lm` lists, minus the fraction that it expects to list.

    The result is 0 if the difference is not statistically significant.
    """
    trie = lm.trie
    sentence_ids = ((BOS_ID, *(lm.word_ids.get(word, -1) for word in words), EOS_ID) for words in sentences)
    word_ids = np.array([word_id for ids in sentence_ids for word_id in ids])
    nodes = np.full(len(word_ids), ROOT)
    for _ in range(lm.order):  # each iteration extends the histories by one word
        histories = np.where(word_ids > BOS_ID, np.roll(nodes, 1), ROOT)
        nodes = np.where(word_ids < 0, ROOT, trie.extend_histories(histories, word_ids.clip(BOS_ID)))
    nodes = nodes[histories != ROOT]
    histories = histories[histories != ROOT]
    hit_probs = np.bincount(trie.parents, 10.0**lm.log10_probabilities, len(trie))[histories].clip(max=1)
    excess_hits = (trie.parents[nodes] == histories).sum() - hit_probs.sum()
    standard_deviation = np.sqrt(hit_probs @ (1 - hit_probs))
    return float(excess_hits / len(word_ids)) if excess_hits > _MIN_Z_SCORE * standard_deviation else 0.0
