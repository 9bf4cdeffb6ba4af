"""The HMM of a transcript with alternative word sequences, such as the readings of a number.

The transcript is a sequence of *slots*. The alternatives of one slot form a prefix tree whose leaves join again at the
next slot, so the graph's size is the sum of the slots' sizes. Each state between two words has an optional pause.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr.acoustic.graph import PAUSE_PROBABILITY, AlignmentGraph, PhoneGraph, expand_phone_graph
from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import (
    SILENCE,
    WORD_POSITION_COUNT,
    PronunciationTable,
    build_pronunciation_table,
    compute_offsets,
)
from asr.acoustic.transcripts import UNKNOWN_PRONUNCIATION
from asr.lexicon.dictionary import Lexicon
from asr.lexicon.transcript import Slot

_State = tuple[int, tuple[str, ...]]  # a slot's index and a prefix of its readings; sorted order is topological
_Links = list[tuple[int, float]]  # (target phone index, probability)


class WordArc(NamedTuple):
    source: _State
    target: _State
    word: str

    @property
    def slot_index(self) -> int:
        return self.source[0]


class WordGraph(NamedTuple):
    graph: AlignmentGraph
    arcs: list[WordArc]
    pronunciations: PronunciationTable  # with one entry for each of `arcs`

    def trace_arcs(self, nodes: np.ndarray) -> np.ndarray:
        """Return the indices of the `arcs` that a path takes, given its node at each frame."""
        variants = self.graph.variants[nodes[np.diff(nodes, prepend=-1) != 0]]
        arcs = self.pronunciations.variant_offsets.searchsorted(variants[variants >= 0], "right") - 1
        return arcs.astype(np.int32)


def build_word_graph(slots: Sequence[Slot], lexicon: Lexicon, acoustic: AcousticModel) -> WordGraph:
    """Build the HMM of `slots`. A word that `lexicon` lacks is the unknown phone."""
    arcs = sorted({arc for index, slot in enumerate(slots) for reading in slot for arc in _list_arcs(index, reading)})
    variants_by_word = {arc.word: lexicon.get(arc.word, [UNKNOWN_PRONUNCIATION]) for arc in arcs}
    pronunciations = build_pronunciation_table([arc.word for arc in arcs], variants_by_word, acoustic.phones)
    graph = expand_phone_graph(_build_phone_graph(arcs, pronunciations), acoustic.tree, acoustic.self_loops)
    return WordGraph(graph, arcs, pronunciations)


def _list_arcs(slot_index: int, reading: tuple[str, ...]) -> list[WordArc]:
    states = [(slot_index, reading[:length]) for length in range(len(reading))]
    return list(map(WordArc, states, [*states[1:], (slot_index + 1, ())], reading, strict=True))


def _build_phone_graph(arcs: Sequence[WordArc], pronunciations: PronunciationTable) -> PhoneGraph:
    """Lay out the start marker, then each state's pause and the variants of its arcs, then the end marker."""
    symbols = [SILENCE * WORD_POSITION_COUNT]
    variants = [-1]
    pauses: dict[_State, int] = {}
    entries: dict[_State, _Links] = defaultdict(list)  # to the first phones of the variants that leave each state
    exits = {0: arcs[0].source}  # the state that follows each word-final phone
    for arc_index, arc in enumerate(arcs):
        if arc.source not in pauses:
            pauses[arc.source] = len(symbols)
            symbols.append(SILENCE * WORD_POSITION_COUNT)
            variants.append(-1)
        for variant in range(*pronunciations.variant_offsets[arc_index : arc_index + 2]):
            first, *rest = pronunciations.symbols[slice(*pronunciations.symbol_offsets[variant : variant + 2])].tolist()
            entries[arc.source].append((len(symbols), pronunciations.probabilities[variant]))
            symbols += [first, *rest]
            variants += [variant, *[-1] * len(rest)]
            exits[len(symbols) - 1] = arc.target
    final_state = max(arc.target for arc in arcs)
    pauses[final_state] = len(symbols)
    entries[final_state] = [(len(symbols) + 1, 1.0)]
    symbols += [SILENCE * WORD_POSITION_COUNT] * 2
    variants += [-1] * 2

    links: list[_Links] = [[(index + 1, 1.0)] for index in range(len(symbols) - 1)] + [[]]
    for state, pause in pauses.items():
        links[pause] = entries[state]
    for index, state in exits.items():
        direct = [(target, (1 - PAUSE_PROBABILITY) * probability) for target, probability in entries[state]]
        links[index] = [(pauses[state], PAUSE_PROBABILITY), *direct]
    targets, probabilities = zip(*(link for phone_links in links for link in phone_links), strict=True)
    link_offsets = compute_offsets(list(map(len, links)))
    return PhoneGraph(np.array(symbols), np.array(variants), link_offsets, np.array(targets), np.array(probabilities))
