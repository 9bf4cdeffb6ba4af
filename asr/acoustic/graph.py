"""The alignment graph (Kaldi's training graph): the HMM of one known word sequence. It is built in two steps.

1. A graph of phones, with each word's variants in parallel and an optional pause around each word. For "the":

       start ─┬─────────┬─┬─ DH ── AH ─┬─┬─────────┬─ end
              └─ pause ─┘ └─ DH ── IY ─┘ └─ pause ─┘

2. Each phone is expanded to its HMM states. Their tied states depend on the phone's left and right context, which
   differs from path to path. So the phone gets a *copy* for each pair of an incoming and an outgoing link. The first
   DH above has two: one after the start, and one after the pause. With monophones, the copies are identical.
"""

from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import (
    HMM_STATE_COLUMN,
    LEFT_PHONE_COLUMN,
    RIGHT_PHONE_COLUMN,
    SILENCE,
    SYMBOL_COLUMN,
    WORD_POSITION_COUNT,
    PronunciationTable,
)
from asr.acoustic.tree import DecisionTree, look_up_state
from asr.hmm.trellis import StateGraph
from asr.support.compiled import kernel

PAUSE_PROBABILITY = 0.5


class AlignmentGraph(NamedTuple):
    """A *node* is one HMM state of this graph. Its first arc is its self-loop."""

    topology: StateGraph
    states: np.ndarray  # (nodes,) tied states
    contexts: np.ndarray  # (nodes, 4)
    variants: np.ndarray  # (nodes,) the variant that begins here, or -1


class PhoneGraph(NamedTuple):
    """The graph of step 1. Its first and last phones only mark the start and the end."""

    symbols: np.ndarray  # (phones,)
    variants: np.ndarray  # (phones,) the variant that begins here, or -1
    link_offsets: np.ndarray  # (phones + 1,) phone p has the outgoing links link_offsets[p]:link_offsets[p + 1]
    targets: np.ndarray  # (links,) phones
    probabilities: np.ndarray  # (links,)


@kernel
def build_alignment_graph(
    words: np.ndarray, pronunciations: PronunciationTable, tree: DecisionTree, self_loops: np.ndarray
) -> AlignmentGraph:
    """Build the HMM of `words`, which are indices into `pronunciations`."""
    symbols, variants, next_pauses = _lay_out_phones(words, pronunciations)
    phones = _link_phones(symbols, variants, next_pauses, pronunciations.probabilities)
    return expand_phone_graph(phones, tree, self_loops)


@kernel
def expand_phone_graph(phones: PhoneGraph, tree: DecisionTree, self_loops: np.ndarray) -> AlignmentGraph:
    """Step 2: expand each phone into HMM states for each of its contexts. Links must lead to higher indices."""
    copy_offsets, target_copies, left_phones = _index_copies(phones)
    return _build_nodes(phones, copy_offsets, target_copies, left_phones, tree, self_loops)


@kernel
def _lay_out_phones(words: np.ndarray, pronunciations: PronunciationTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the phones in order: start, pause, the first word's variants, pause, the second word's, ..., pause, end.

    Return their symbols, their variants, and the index of the pause that may follow each. That is a pause's own index,
    and 0 inside a word.
    """
    variant_offsets = pronunciations.variant_offsets
    symbol_offsets = pronunciations.symbol_offsets
    phone_count = 3
    for word in words:
        phone_count += 1 + symbol_offsets[variant_offsets[word + 1]] - symbol_offsets[variant_offsets[word]]
    symbols = np.full(phone_count, SILENCE * WORD_POSITION_COUNT, np.int64)
    variants = np.full(phone_count, -1, np.int64)
    next_pauses = np.zeros(phone_count, np.int64)
    pause = next_pauses[0] = next_pauses[1] = 1
    for word in words:
        shift = pause + 1 - symbol_offsets[variant_offsets[word]]  # from an index in `pronunciations` to one here
        pause = shift + symbol_offsets[variant_offsets[word + 1]]
        next_pauses[pause] = pause
        for variant in range(variant_offsets[word], variant_offsets[word + 1]):
            for index in range(symbol_offsets[variant], symbol_offsets[variant + 1]):
                symbols[shift + index] = pronunciations.symbols[index]
            variants[shift + symbol_offsets[variant]] = variant
            next_pauses[shift + symbol_offsets[variant + 1] - 1] = pause
    return symbols, variants, next_pauses


@kernel
def _link_phones(
    symbols: np.ndarray, variants: np.ndarray, next_pauses: np.ndarray, variant_probabilities: np.ndarray
) -> PhoneGraph:
    """Link each phone to the next in its word or, at a word's end, to the pause and to the next word's variants."""
    phone_count = len(symbols)
    end = phone_count - 1
    max_variant_count = 1
    variant_count = 0
    for phone in range(phone_count):
        variant_count = 0 if next_pauses[phone] == phone else variant_count + (variants[phone] >= 0)
        max_variant_count = max(max_variant_count, variant_count)
    link_offsets = np.empty(phone_count + 1, np.int64)
    targets = np.empty(phone_count * (max_variant_count + 1), np.int64)
    probabilities = np.empty(len(targets), np.float64)
    link_count = 0
    for phone in range(end):
        link_offsets[phone] = link_count
        pause = next_pauses[phone]
        if pause != phone:
            targets[link_count] = pause if pause else phone + 1
            probabilities[link_count] = PAUSE_PROBABILITY if pause else 1.0
            link_count += 1
        word_probability = 1.0 if pause == phone else 1 - PAUSE_PROBABILITY
        target = pause + 1
        while pause and target < phone_count and next_pauses[target] != target:  # over the next word's phones
            if variants[target] >= 0 or target == end:
                variant_probability = variant_probabilities[variants[target]] if target < end else 1.0
                targets[link_count] = target
                probabilities[link_count] = word_probability * variant_probability
                link_count += 1
            target += 1
    link_offsets[end] = link_offsets[phone_count] = link_count
    return PhoneGraph(symbols, variants, link_offsets, targets, probabilities)


@kernel(allocates=False)
def _get_out_degree(phones: PhoneGraph, phone: int) -> int:
    return phones.link_offsets[phone + 1] - phones.link_offsets[phone]


@kernel
def _index_copies(phones: PhoneGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number each phone's copies by incoming link, and then by outgoing link.

    Return each phone's first copy, the first of the copies that each link leads to, and each copy's left phone.
    """
    phone_count = len(phones.symbols)
    targets = phones.targets
    in_degrees = np.zeros(phone_count, np.int64)
    incoming_indices = np.empty(phones.link_offsets[-1], np.int64)  # of each link, among its target's incoming links
    for link in range(len(incoming_indices)):
        incoming_indices[link] = in_degrees[targets[link]]
        in_degrees[targets[link]] += 1
    copy_offsets = np.zeros(phone_count + 1, np.int64)
    for phone in range(phone_count):
        copy_offsets[phone + 1] = copy_offsets[phone] + in_degrees[phone] * _get_out_degree(phones, phone)
    target_copies = np.empty(len(incoming_indices), np.int64)
    left_phones = np.empty(copy_offsets[phone_count], np.int64)
    for phone in range(phone_count):
        for link in range(phones.link_offsets[phone], phones.link_offsets[phone + 1]):
            copy_count = _get_out_degree(phones, targets[link])
            target_copies[link] = copy_offsets[targets[link]] + incoming_indices[link] * copy_count
            for copy in range(target_copies[link], target_copies[link] + copy_count):
                left_phones[copy] = phones.symbols[phone] // WORD_POSITION_COUNT
    return copy_offsets, target_copies, left_phones


@kernel
def _build_nodes(
    phones: PhoneGraph,
    copy_offsets: np.ndarray,
    target_copies: np.ndarray,
    left_phones: np.ndarray,
    tree: DecisionTree,
    self_loops: np.ndarray,
) -> AlignmentGraph:
    """Give each node its tied state and arcs: a_jj to itself, and 1 − a_jj forward, times any link's probability."""
    symbols, variants, link_offsets, targets, probabilities = phones
    states_per_phone = tree.roots.shape[1]
    end = len(symbols) - 1
    node_count = states_per_phone * copy_offsets[-1]
    max_out_degree = 1
    for phone in range(end):
        max_out_degree = max(max_out_degree, _get_out_degree(phones, phone))
    initial_weights = np.zeros(node_count)
    final_weights = np.zeros(node_count)
    arc_offsets = np.empty(node_count + 1, np.int32)
    arc_targets = np.empty(node_count * (max_out_degree + 1), np.int32)
    arc_probabilities = np.empty(len(arc_targets), np.float64)
    states = np.empty(node_count, np.int32)
    contexts = np.empty((node_count, 4), np.int16)
    node_variants = np.empty(node_count, np.int32)
    for link in range(link_offsets[1]):  # π
        for copy in range(target_copies[link], target_copies[link] + _get_out_degree(phones, targets[link])):
            initial_weights[states_per_phone * copy] = probabilities[link]
    arc_count = 0
    for phone in range(1, end):
        for copy in range(copy_offsets[phone], copy_offsets[phone + 1]):
            link = link_offsets[phone] + (copy - copy_offsets[phone]) % _get_out_degree(phones, phone)
            right_phone = symbols[targets[link]] // WORD_POSITION_COUNT
            for hmm_state in range(states_per_phone):
                node = states_per_phone * copy + hmm_state
                contexts[node, LEFT_PHONE_COLUMN] = left_phones[copy]
                contexts[node, SYMBOL_COLUMN] = symbols[phone]
                contexts[node, RIGHT_PHONE_COLUMN] = right_phone
                contexts[node, HMM_STATE_COLUMN] = hmm_state
                state = states[node] = look_up_state(tree, left_phones[copy], symbols[phone], right_phone, hmm_state)
                node_variants[node] = variants[phone] if hmm_state == 0 else -1
                arc_offsets[node] = arc_count
                arc_targets[arc_count] = node
                arc_probabilities[arc_count] = self_loops[state]
                arc_count += 1
                forward_probability = 1 - self_loops[state]
                if hmm_state < states_per_phone - 1:
                    arc_targets[arc_count] = node + 1
                    arc_probabilities[arc_count] = forward_probability
                    arc_count += 1
                elif targets[link] == end:
                    final_weights[node] = forward_probability * probabilities[link]
                else:  # to each copy of the next phone that has this incoming link
                    for offset in range(_get_out_degree(phones, targets[link])):
                        arc_targets[arc_count] = states_per_phone * (target_copies[link] + offset)
                        arc_probabilities[arc_count] = forward_probability * probabilities[link]
                        arc_count += 1
    arc_offsets[node_count] = arc_count
    topology = StateGraph(
        initial_weights, final_weights, arc_offsets, arc_targets[:arc_count], arc_probabilities[:arc_count]
    )
    return AlignmentGraph(topology, states, contexts, node_variants)
