"""The decoding graph: a lexicon's prefix tree and a language model, in flat arrays. The search composes them lazily.

- A *branch* is one phone in the prefix tree of all pronunciations. A leaf is one pronunciation's last phone.
- A *rank* is a pronunciation's index when they are sorted by their phones. Those below a branch are one range of ranks.
- An *LM state* is a history in the language model's automaton.
- An *LM arc* is one pronunciation of a word that a state lists. A state's arcs are sorted by rank, so those below a
  branch are one range of arcs.
- A *unit* is the label of an LM arc: a word or, in an open vocabulary, a *piece* of a word that is being spelled (see
  `lexicon/open_vocabulary.py`). What is said of words here also holds for pieces.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import (
    BEGINS_WORD,
    ENDS_WORD,
    SILENCE,
    WORD_POSITION_COUNT,
    PronunciationTable,
    build_pronunciation_table,
    compute_offsets,
)
from asr.errors import InputError
from asr.lexicon.dictionary import Lexicon
from asr.lexicon.graphemes import GraphemeConverter
from asr.lexicon.open_vocabulary import build_open_automaton
from asr.lm.grammar import Grammar
from asr.lm.ngram import SPELLED_TOKEN, NgramModel
from asr.text.tokenizer import is_tag

ROOT, PAUSE = 0, 1  # the branch between words, and its first child, which is silence
NOT_A_PIECE = -1


class DecodingGraph(NamedTuple):
    symbols: np.ndarray  # (branches,)
    child_offsets: np.ndarray  # (branches + 1,) branch b has the children child_offsets[b]:child_offsets[b + 1]
    start_ranks: np.ndarray  # (branches,) the first rank below each
    stop_ranks: np.ndarray  # (branches,) the rank after the last one below each
    units: np.ndarray  # (ranks,) indices into the vocabulary
    piece_positions: np.ndarray  # (ranks,) a piece's word position, or NOT_A_PIECE
    word_state_count: np.ndarray  # (1,) the LM states from this one on are inside a word, where no pause is allowed
    start_state: np.ndarray  # (1,) the initial LM state
    lm_arc_offsets: np.ndarray  # (LM states + 1,)
    lm_arc_ranks: np.ndarray  # (LM arcs,)
    lm_arc_weights: np.ndarray  # (LM arcs,) log P(word | state) + log P(pronunciation | word)
    lm_arc_targets: np.ndarray  # (LM arcs,) LM states
    backoff_targets: np.ndarray  # (LM states,) -1 for the empty history
    backoff_weights: np.ndarray  # (LM states,)
    final_weights: np.ndarray  # (LM states,) log P(</s> | state)


class CompiledVocabulary(NamedTuple):
    """The words that can be recognized: those in both the lexicon and the language model."""

    words: list[str]
    pieces: list[str]  # the units that follow the words. One that ends a word has a trailing space.
    pronunciations: PronunciationTable  # of all the units
    graph: DecodingGraph

    def format_units(self, units: Iterable[int]) -> str:
        word_count = len(self.words)
        texts = (f"{self.words[unit]} " if unit < word_count else self.pieces[unit - word_count] for unit in units)
        return "".join(texts).rstrip()


def compile_vocabulary(
    lexicon: Lexicon, lm: NgramModel | Grammar, phones: Sequence[str], converter: GraphemeConverter | None = None
) -> CompiledVocabulary:
    """Compile the decoding graph. The vocabulary is open if `lm` has `<spelled>` and there is a `converter`."""
    is_usable = np.array([word in lexicon and not is_tag(word) for word in lm.words])
    words = list(compress(lm.words, is_usable))
    if not words:
        raise InputError("the lexicon and the language model have no word in common; check that they belong together")
    if converter and isinstance(lm, NgramModel) and SPELLED_TOKEN in lm.words:
        automaton, pieces, word_state_count = build_open_automaton(lm, converter, phones)
    else:
        automaton = lm.to_automaton()
        pieces = []
        word_state_count = len(automaton.final_weights)
    is_usable = np.append(is_usable, np.ones(len(pieces), bool))
    positions = [BEGINS_WORD * piece.begins_word + ENDS_WORD * piece.ends_word for piece in pieces]
    piece_entries = [(piece.pronunciations, position) for piece, position in zip(pieces, positions, strict=True)]
    pronunciations = build_pronunciation_table(words, lexicon, phones, piece_entries)
    sorted_variants = _sort_variants(pronunciations)
    ranks = np.argsort(sorted_variants)
    variant_counts = np.diff(pronunciations.variant_offsets)
    units = np.arange(len(variant_counts), dtype=np.int32).repeat(variant_counts)[sorted_variants]

    # Each arc of the automaton becomes one LM arc for each variant of its word.
    arc_units = (np.cumsum(is_usable) - 1)[automaton.word_ids]
    copy_counts = variant_counts[arc_units] * is_usable[automaton.word_ids]
    copy_offsets = compute_offsets(copy_counts)
    arcs = np.arange(len(copy_counts)).repeat(copy_counts)
    variants = np.arange(len(arcs)) + (pronunciations.variant_offsets[arc_units] - copy_offsets[:-1])[arcs]
    lm_arc_offsets = copy_offsets[automaton.arc_offsets]
    lm_states = np.arange(len(lm_arc_offsets) - 1).repeat(np.diff(lm_arc_offsets))
    order = np.argsort(lm_states * len(ranks) + ranks[variants])
    arcs = arcs[order]
    variants = variants[order]

    graph = DecodingGraph(
        *_build_prefix_tree(pronunciations, sorted_variants),
        units=units,
        piece_positions=np.append(np.full(len(words), NOT_A_PIECE), positions).astype(np.int8)[units],
        word_state_count=np.array([word_state_count], np.int32),
        start_state=np.array([automaton.start_state], np.int32),
        lm_arc_offsets=lm_arc_offsets.astype(np.int32),
        lm_arc_ranks=ranks[variants].astype(np.int32),
        lm_arc_weights=(automaton.weights[arcs] + np.log(pronunciations.probabilities)[variants]).astype(np.float32),
        lm_arc_targets=automaton.targets[arcs],
        backoff_targets=automaton.backoff_targets,
        backoff_weights=automaton.backoff_weights,
        final_weights=automaton.final_weights,
    )
    return CompiledVocabulary(words, [piece.text + " " * piece.ends_word for piece in pieces], pronunciations, graph)


def _sort_variants(pronunciations: PronunciationTable) -> np.ndarray:
    """Return the variant of each rank. Big-endian bytes sort as the symbol sequences do, and faster."""
    offsets = (2 * pronunciations.symbol_offsets).tolist()
    encoded = pronunciations.symbols.astype(">u2").tobytes()
    return np.array(sorted(range(len(offsets) - 1), key=lambda index: encoded[offsets[index] : offsets[index + 1]]))


def _build_prefix_tree(
    pronunciations: PronunciationTable, sorted_variants: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the (symbols, child_offsets, start_ranks, stop_ranks) of the branches, in breadth-first order."""
    rank_count = len(sorted_variants)
    silence = SILENCE * WORD_POSITION_COUNT
    # For each depth, a row for each branch: its parent, symbol, start rank and stop rank.
    levels = [np.array([[-1, silence, 0, rank_count], [ROOT, silence, 0, 0]])]
    lengths = np.diff(pronunciations.symbol_offsets)[sorted_variants]
    ranks = np.arange(rank_count)
    parents = np.full(rank_count, ROOT)
    depth = 0
    while len(ranks):
        symbols = pronunciations.symbols[pronunciations.symbol_offsets[sorted_variants[ranks]] + depth]
        is_leaf = lengths[ranks] == depth + 1  # homophones get separate leaves
        has_new_prefix = (np.diff(symbols, prepend=-1) != 0) | (np.diff(parents, prepend=-1) != 0)
        starts_branch = is_leaf | np.roll(is_leaf, 1) | has_new_prefix
        firsts = np.flatnonzero(starts_branch)
        lasts = np.append(firsts[1:], len(ranks)) - 1
        branches = sum(map(len, levels)) + np.cumsum(starts_branch) - 1
        levels.append(np.stack([parents[firsts], symbols[firsts], ranks[firsts], ranks[lasts] + 1], axis=1))
        ranks = ranks[~is_leaf]
        parents = branches[~is_leaf]
        depth += 1
    parents, symbols, start_ranks, stop_ranks = np.concatenate(levels).T.astype(np.int32, order="C")
    child_offsets = np.searchsorted(parents, np.arange(len(parents) + 1)).astype(np.int32)
    return symbols, child_offsets, start_ranks, stop_ranks
