"""Anchors: word sequences at which a long recording certainly matches its transcript (Moreno and others, 1998).

The recording is decoded with a biased language model, estimated on the transcript alone, so even a weak acoustic model
recognizes much of it. An anchor is an n-gram that the hypothesis shares with the transcript, in order with the others.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from asr.acoustic.phones import SILENCE, SPECIAL_PHONES
from asr.acoustic.scorer import PruningConfig
from asr.alignment.backends import AlignmentBackend
from asr.decoder.beam_search import BeamSearch
from asr.decoder.graph import compile_vocabulary
from asr.lexicon.dictionary import Lexicon, Pronunciation
from asr.lexicon.transcript import TokenizedTranscript
from asr.lm.kneser_ney import estimate_kneser_ney

MIN_ANCHOR_WORDS = 3

_MAX_NGRAM_ORDER = 12
_MAX_MATCHES_PER_WORD = 20
_LM_TEXT_REPEATS = 8  # multiplies the n-gram counts, so that smoothing discounts them little
_PRUNING = PruningConfig(beam=14.0, max_active=100)


class AnchorWord(NamedTuple):
    """One word of an anchor. Its times and pauses are in search frames."""

    word_index: int  # in the transcript
    hypothesis_index: int  # among the recognized words
    start_frame: int
    stop_frame: int
    pause_before: int
    pause_after: int

    def is_successor_of(self, other: Self) -> bool:
        """Return whether this word directly follows `other` in both the transcript and the hypothesis."""
        return self.word_index == other.word_index + 1 and self.hypothesis_index == other.hypothesis_index + 1


def find_anchors(backend: AlignmentBackend, transcript: TokenizedTranscript) -> list[AnchorWord]:
    """Return the words of all anchors, in order. A number counts as one word, whatever its reading."""
    lexicon = transcript.lexicon | _pronounce_numbers(transcript)
    word_indices = [index for index, word in enumerate(transcript.words) if word in lexicon]
    reference = [transcript.words[index] for index in word_indices]
    if len(reference) < MIN_ANCHOR_WORDS:
        return []
    recognized = list(_decode_with_biased_lm(backend, reference, lexicon))
    if not recognized:
        return []
    hypothesis, starts, stops = zip(*recognized, strict=True)
    pauses = np.subtract([*starts, backend.segment_bounds[-1]], [0, *stops]).tolist()
    return [
        AnchorWord(word_indices[j], i, starts[i], stops[i], pauses[i], pauses[i + 1])
        for i, j in match_common_ngrams(hypothesis, reference)
    ]


def _pronounce_numbers(transcript: TokenizedTranscript) -> Lexicon:
    """Return a lexicon entry for each number, with each reading spoken fluently and with a pause after each word."""
    lexicon = Lexicon()
    for word, slot in {transcript.words[index]: slot for index, slot in transcript.readings.items()}.items():
        variants = []
        for reading in slot:
            first, *rest = (transcript.lexicon[part][0].phones for part in reading)
            variants.append((*first, *chain.from_iterable(rest)))
            variants.append((*first, *chain.from_iterable((SPECIAL_PHONES[SILENCE], *phones) for phones in rest)))
        lexicon[word] = list(map(Pronunciation, dict.fromkeys(variants)))
    return lexicon


def _decode_with_biased_lm(
    backend: AlignmentBackend, reference: list[str], lexicon: Lexicon
) -> Iterator[tuple[str, int, int]]:
    """Decode the recording with a trigram of `reference`. Yield each word with its start and stop frames."""
    lm = estimate_kneser_ney([reference] * _LM_TEXT_REPEATS, order=3)
    vocabulary = compile_vocabulary({word: lexicon[word] for word in reference}, lm, backend.acoustic.phones)
    search = BeamSearch(vocabulary.graph, backend.acoustic, backend.decoding_weights)
    for start, stop in pairwise(backend.segment_bounds):
        if start == stop:  # the segment is shorter than a search frame
            continue
        for word in search.decode(backend.compute_decoding_scores(start, stop), _PRUNING).words:
            boundaries = word.phone_boundaries
            yield vocabulary.format_units(word.units), start + boundaries[0], start + boundaries[-1]


def match_common_ngrams(hypothesis: Sequence[str], reference: Sequence[str]) -> list[tuple[int, int]]:
    """Return pairs (i, j) with hypothesis[i] = reference[j]: the words of the longest chain of common n-grams."""
    for order in range(MIN_ANCHOR_WORDS, _MAX_NGRAM_ORDER + 1):  # a text with a small vocabulary needs a higher order
        ngram_starts = defaultdict(list)
        # In descending order, so that an increasing subsequence has each i at most once.
        for j in range(len(reference) - order, -1, -1):
            ngram_starts[tuple(reference[j : j + order])].append(j)
        matches = [ngram_starts.get(tuple(hypothesis[i : i + order]), []) for i in range(len(hypothesis) - order + 1)]
        if sum(map(len, matches)) <= _MAX_MATCHES_PER_WORD * len(hypothesis):
            break
    pairs = [(-1, -1)]
    for i, j in _find_longest_increasing_subsequence([(i, j) for i, starts in enumerate(matches) for j in starts]):
        last_i, last_j = pairs[-1]
        pairs += [(i + offset, j + offset) for offset in range(order) if i + offset > last_i and j + offset > last_j]
    return pairs[1:]


def _find_longest_increasing_subsequence(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the longest subsequence of `pairs` whose second items increase, by patience sorting."""
    tail_values: list[int] = []  # [n] is the lowest value that ends a subsequence of length n + 1
    tail_indices = [-1]  # [n + 1] is the index in `pairs` of that value
    backpointers = []
    for index, (_, value) in enumerate(pairs):
        length = bisect_left(tail_values, value)
        backpointers.append(tail_indices[length])
        if tail_values[length : length + 1] != [value]:
            # Assigning to a slice appends if the subsequence is the longest so far.
            tail_values[length : length + 1] = [value]
            tail_indices[length + 1 : length + 2] = [index]
    subsequence = []
    index = tail_indices[-1]
    while index >= 0:
        subsequence.append(pairs[index])
        index = backpointers[index]
    return subsequence[::-1]
