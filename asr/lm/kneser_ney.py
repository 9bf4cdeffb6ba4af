"""N-gram estimation from text, with interpolated modified Kneser-Ney smoothing."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count

import numpy as np

from asr.errors import InputError
from asr.lm.interpolated import InterpolatedModel
from asr.lm.ngram import BOS_ID, BOS_NODE, EOS_ID, MAX_ORDER, SPELLED_TOKEN, NgramModel
from asr.lm.trie import ROOT, Trie, search_sorted, split_into_blocks
from asr.support.files import StrPath, read_text
from asr.text.orthography import Orthography
from asr.text.tokenizer import (
    MAX_VOCABULARY_SIZE,
    SENTENCE_END,
    SENTENCE_START,
    is_tag,
    is_unspaced,
    normalize_word,
    segment_unspaced_words,
)

# For counts of 0, 1, 2 and more, where the text is too small or too regular to estimate discounts from.
_DEFAULT_DISCOUNTS = np.array([0, 0.5, 1.0, 1.5])
# The fraction of the discounted unigram mass that <spelled> gets. Spelling would give about the rest to known words.
_SPELLED_FRACTION = 0.9
_MAX_SAMPLED_LINES = 5_000


def read_sentences(
    paths: Iterable[StrPath], read_lines: Callable[[StrPath], list[str]] = lambda path: read_text(path).split("\n")
) -> Iterator[list[str]]:
    """Yield the words of each line that has any. `read_lines` returns the lines of one of `paths`."""
    for path in paths:
        lines = read_lines(path)
        sentences: Iterator[list[str]] = filter(None, _tokenize_lines(lines))
        if is_unspaced("\n".join(lines[:: 1 + len(lines) // _MAX_SAMPLED_LINES])):
            sentences = map(segment_unspaced_words, sentences)
        if (first_sentence := next(sentences, None)) is None:
            raise InputError("holds no words; give a text with one sentence a line", path)
        yield first_sentence
        yield from sentences


def _tokenize_lines(lines: list[str]) -> Iterator[list[str]]:
    """Yield each line's words without its tags, which are never recognized. `<unk>` stays, as it stands for a word."""
    for words in map(Orthography(lines).tokenize_transcript, lines):
        characters = "".join(words)
        if "[" in characters or "<" in characters or "+" in characters:
            words = [word for word in words if word == "<unk>" or not is_tag(word)]
        yield words


def estimate_kneser_ney(sentences: Iterable[list[str]], order: int = 2, vocabulary: Iterable[str] = ()) -> NgramModel:
    """Estimate a model of `order` from `sentences` of normalized words.

    Words of `vocabulary` that the sentences lack get a uniform part of the discounted unigram mass. If `<spelled>` is
    among them, the model has an open vocabulary: that token stands for all OOV words, and gets most of the mass.
    """
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the n-gram order must be from 1 to {MAX_ORDER}, got {order}")
    return estimate_interpolated_model(*_encode_sentences(sentences, vocabulary), order).to_backoff_model()


def estimate_interpolated_model(words: list[str], text: np.ndarray, order: int) -> InterpolatedModel:
    """Estimate a model of `order` from `text`: int32 indices into `words`, with <s> and </s> around each sentence."""
    return _smooth_counts(words, *_count_ngrams(text, len(words), order))


def _encode_sentences(sentences: Iterable[list[str]], vocabulary: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """Return the sorted words, and `sentences` as one array of word ids with <s> and </s> around each."""
    provisional_ids: dict[str, int] = defaultdict(count(2).__next__, {SENTENCE_START: BOS_ID, SENTENCE_END: EOS_ID})
    text = array("i")
    for sentence in sentences:
        text.fromlist([BOS_ID, *map(provisional_ids.__getitem__, sentence), EOS_ID])
        if len(provisional_ids) > MAX_VOCABULARY_SIZE + 2:
            raise InputError(
                f"the text is over the limit of {MAX_VOCABULARY_SIZE:,} different words; leave out the rarest"
            )
    if len(provisional_ids) == 2:
        raise InputError("the text has no words to build a language model from")
    markers = [SENTENCE_START, SENTENCE_END]
    words = markers + sorted({*provisional_ids, *map(normalize_word, vocabulary)}.difference(markers))
    word_ids = {word: word_id for word_id, word in enumerate(words)}
    return words, np.array([word_ids[word] for word in provisional_ids], np.int32)[np.frombuffer(text, np.intc)]


def _count_ngrams(text: np.ndarray, vocabulary_size: int, order: int) -> tuple[Trie, np.ndarray]:
    """Return the trie of the n-grams of `text` up to `order`, and the count of each node."""
    levels = [np.arange(vocabulary_size)]
    counts = [np.zeros(1, int), np.bincount(text, minlength=vocabulary_size)]
    histories = text[:-1] + 1  # the node of the n-gram that ends at each position
    next_words = text[1:]
    while len(levels) < order:
        histories[next_words == BOS_ID] = ROOT  # no n-gram crosses into the next sentence
        keys, key_counts = _count_keys(histories, next_words, vocabulary_size)
        if not len(keys):
            break
        if len(levels) + 1 < order:
            first_node = 1 + sum(map(len, levels))
            for block in split_into_blocks(slice(0, len(histories))):
                indices = search_sorted(keys, histories[block].astype(np.int64) * vocabulary_size + next_words[block])
                histories[block] = np.where(histories[block] == ROOT, ROOT, first_node + indices)
            histories = histories[:-1]
            next_words = next_words[1:]
        levels.append(keys)
        counts.append(key_counts)
    return Trie.from_levels(levels), np.concatenate(counts, dtype=np.int32)


def _count_keys(histories: np.ndarray, word_ids: np.ndarray, vocabulary_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique trie keys and their counts. Unlike `np.unique` this sorts in place, to limit peak memory."""
    keys = histories.astype(np.int64)
    keys *= vocabulary_size
    keys += word_ids
    keys.sort()
    keys = keys[np.searchsorted(keys, vocabulary_size) :]  # smaller keys have the empty history
    boundaries = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]])[: len(keys) + 1])
    return keys[boundaries[:-1]], np.diff(boundaries).astype(np.int32)


def _smooth_counts(words: list[str], trie: Trie, raw_counts: np.ndarray) -> InterpolatedModel:
    """Compute the terms of P(w | h) = (c(h w) − D) / c(h) + λ(h) P(w | h without its first word)."""
    # Continuation counts: a lower-order n-gram counts once for each distinct word that precedes it.
    counts = np.bincount(trie.suffixes, minlength=len(trie)).astype(np.int32)
    np.copyto(counts, raw_counts, where=counts == 0)  # the highest order, and n-grams that start with <s>
    counts[[ROOT, BOS_NODE]] = 0
    masses = np.zeros(len(trie))
    backoffs = np.ones(len(trie))
    for level in trie.levels:
        parents = trie.parents[level]
        discounts = _estimate_discounts(counts[level])[counts[level].clip(max=3)]  # D
        totals = np.bincount(parents, counts[level])  # c(h)
        # λ(h) = Σ D / c(h)
        np.divide(np.bincount(parents, discounts), totals, out=backoffs[: len(totals)], where=totals > 0)
        np.subtract(counts[level], discounts, out=masses[level])
        masses[level] /= totals[parents]  # (c(h w) − D) / c(h)
    spelled_fraction = _SPELLED_FRACTION if SPELLED_TOKEN in words else 0.0
    masses[1 + EOS_ID : 1 + len(words)] += (1 - spelled_fraction) * backoffs[ROOT] / (len(words) - 1)  # uniform
    if spelled_fraction:
        masses[1 + words.index(SPELLED_TOKEN)] += spelled_fraction * backoffs[ROOT]
    return InterpolatedModel(words, trie, masses, backoffs)


def _estimate_discounts(counts: np.ndarray) -> np.ndarray:
    """Return the discounts for a count of 0, 1, 2, and 3 or more, by Chen and Goodman's formula.

    D_k = k − (k + 1) · n_1 / (n_1 + 2 n_2) · n_(k+1) / n_k, where n_k is the number of `counts` that equal k.
    """
    n = np.array([np.count_nonzero(counts == k) for k in (1, 2, 3, 4)])
    if not n.all():
        return _DEFAULT_DISCOUNTS
    k = np.arange(1, 4)
    discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
    return np.append(0, discounts) if (discounts > 0).all() else _DEFAULT_DISCOUNTS
