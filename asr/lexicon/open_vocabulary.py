"""Open-vocabulary recognition: a hybrid language model, in which a word n-gram backs off to a grapheme n-gram.

    P(OOV word w | h) = P(<spelled> | h) · P(the graphemes of w, then the end of the word)

The second factor is estimated on the vocabulary. Each word type counts once whatever its frequency, because OOV words
resemble the rare ones.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from asr.lexicon.dictionary import Pronunciation
from asr.lexicon.graphemes import Grapheme, GraphemeConverter
from asr.lm.kneser_ney import estimate_kneser_ney
from asr.lm.ngram import FIRST_WORD_ID, SPELLED_TOKEN, Automaton, NgramModel
from asr.text.tokenizer import is_numeric, is_tag

GRAPHEME_NGRAM_ORDER = 5  # a higher order predicts unseen Russian, Mboshi and English words no better
_MAX_TRAINING_WORDS = 50_000


class WordPiece(NamedTuple):
    """A grapheme with its word position: a subword unit that the decoder treats like a word."""

    text: str
    pronunciations: list[Pronunciation]
    begins_word: bool
    ends_word: bool


class OpenAutomaton(NamedTuple):
    automaton: Automaton  # its word id `len(lm.words) + n` is `pieces[n]`
    pieces: list[WordPiece]
    word_state_count: int  # the states from this one on are inside a spelled word


class _Arcs(NamedTuple):
    word_ids: np.ndarray
    weights: np.ndarray
    targets: np.ndarray


def build_open_automaton(lm: NgramModel, converter: GraphemeConverter, phones: Collection[str]) -> OpenAutomaton:
    """Return the automaton of `lm`, with a grapheme automaton attached where the unigram `<spelled>` is.

    The grapheme model is estimated on the words of `lm` that `converter` can pronounce with `phones`.
    """
    word_fsa = lm.to_automaton()
    word_state_count = len(word_fsa.final_weights)
    spellings = _split_training_words(lm.words, converter, frozenset(phones))
    if not spellings:
        return OpenAutomaton(word_fsa, [], word_state_count)
    grapheme_lm = estimate_kneser_ney(([text for text, _ in spelling] for spelling in spellings), GRAPHEME_NGRAM_ORDER)
    grapheme_fsa = grapheme_lm.to_automaton()
    pronunciations = {text: variants for spelling in spellings for text, variants in spelling}
    pieces = [
        WordPiece(text, pronunciations[text], begins_word, ends_word)
        for begins_word in (True, False)
        for text in grapheme_lm.words[FIRST_WORD_ID:]
        for ends_word in (False, True)
    ]

    # The word-initial pieces become arcs of state 0. The other pieces become the arcs of the new states.
    unigram_count = word_fsa.arc_offsets[1]
    spelled_arc = word_fsa.word_ids[:unigram_count].tolist().index(lm.word_ids[SPELLED_TOKEN])
    exit_state = word_fsa.targets[spelled_arc]
    start_arcs = _resolve_backoff_arcs(grapheme_fsa, grapheme_fsa.start_state)
    start_arcs = start_arcs._replace(weights=word_fsa.weights[spelled_arc] + start_arcs.weights)
    initial_count = len(pieces) // 2
    initial_arcs = _build_piece_arcs(start_arcs, grapheme_fsa, len(lm.words), word_state_count, exit_state)
    inner_arcs = _build_piece_arcs(
        _get_arcs(grapheme_fsa), grapheme_fsa, len(lm.words) + initial_count, word_state_count, exit_state
    )
    word_ids, weights, targets = (
        np.concatenate([original[:unigram_count], initial, original[unigram_count:], inner]).astype(original.dtype)
        for original, initial, inner in zip(_get_arcs(word_fsa), initial_arcs, inner_arcs, strict=True)
    )
    word_offsets = word_fsa.arc_offsets[1:] + initial_count
    arc_offsets = np.concatenate([[0], word_offsets, word_offsets[-1] + 2 * grapheme_fsa.arc_offsets[1:]])
    backoff_targets = np.r_[word_fsa.backoff_targets, -1, word_state_count + grapheme_fsa.backoff_targets[1:]]
    automaton = Automaton(
        start_state=word_fsa.start_state,
        arc_offsets=arc_offsets.astype(np.int32),
        word_ids=word_ids,
        weights=weights,
        targets=targets,
        backoff_targets=backoff_targets.astype(np.int32),
        backoff_weights=np.append(word_fsa.backoff_weights, grapheme_fsa.backoff_weights),
        final_weights=np.append(word_fsa.final_weights, np.full_like(grapheme_fsa.final_weights, -np.inf)),
    )
    return OpenAutomaton(automaton, pieces, word_state_count)


def _split_training_words(
    words: list[str], converter: GraphemeConverter, phones: frozenset[str]
) -> list[list[Grapheme]]:
    """Return the graphemes of a sample of `words`, omitting those that need a phone outside `phones`.

    Numbers are omitted too, as they are not pronounced as spelled. A word with tone digits starts with a letter.
    """
    words = [word for word in words if not is_tag(word) and (word[0].isalpha() or not is_numeric(word))]
    spellings = filter(None, map(converter.split_graphemes, words[:: 1 + len(words) // _MAX_TRAINING_WORDS]))
    return [
        spelling
        for spelling in spellings
        if all(phones.issuperset(variant.phones) for _, variants in spelling for variant in variants)
    ]


def _get_arcs(automaton: Automaton, span: slice = slice(None)) -> _Arcs:
    return _Arcs(automaton.word_ids[span], automaton.weights[span], automaton.targets[span])


def _resolve_backoff_arcs(automaton: Automaton, state: int) -> _Arcs:
    """Return one arc from `state` for every grapheme, with back-off applied to those that it does not list."""
    listed = _get_arcs(automaton, slice(*automaton.arc_offsets[state : state + 2]))
    if state == 0:
        return listed
    word_ids, weights, targets = _resolve_backoff_arcs(automaton, automaton.backoff_targets[state])
    arcs = _Arcs(word_ids, weights + automaton.backoff_weights[state], targets.copy())
    arcs.weights[listed.word_ids - FIRST_WORD_ID] = listed.weights
    arcs.targets[listed.word_ids - FIRST_WORD_ID] = listed.targets
    return arcs


def _build_piece_arcs(
    arcs: _Arcs, grapheme_fsa: Automaton, first_piece_id: int, state_offset: int, exit_state: int
) -> _Arcs:
    """Return two interleaved arcs for each of the grapheme `arcs`.

    The first continues the word, in the states from `state_offset` on. The second ends it, and goes to `exit_state`.
    """
    piece_ids = first_piece_id + 2 * (arcs.word_ids - FIRST_WORD_ID)
    continuing = _Arcs(piece_ids, arcs.weights, state_offset + arcs.targets)
    ending_weights = arcs.weights + grapheme_fsa.final_weights[arcs.targets]
    ending = _Arcs(piece_ids + 1, ending_weights, np.full(len(piece_ids), exit_state))
    return _Arcs(*(np.column_stack(pair).ravel() for pair in zip(continuing, ending, strict=True)))
