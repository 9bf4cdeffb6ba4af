"""On-the-fly graph expansion: each part of the search space is added when a token first needs it."""

import numpy as np

from asr.acoustic.phones import SILENCE, WORD_POSITION_COUNT
from asr.acoustic.tree import DecisionTree, look_up_state
from asr.decoder.arena import NONE, find_hash_entry, int64
from asr.decoder.graph import PAUSE, ROOT, DecodingGraph
from asr.decoder.lm_lookahead import find_lookahead_table
from asr.decoder.search_space import ARCS_KEY, JUNCTION_KEY, SearchSpace
from asr.support.compiled import kernel


def add_start_node(space: SearchSpace, graph: DecodingGraph, tree: DecisionTree) -> int:
    """Add the node that every path leaves before the first frame: a copy of a pause's last node, with no way in."""
    junction = find_junction(space, graph, tree, int(graph.start_state[0]), np.float32(0), SILENCE, PAUSE)
    node_index = space.junctions[junction].first_child
    while space.nodes[node_index].remaining_states:
        expand_children(space, node_index)
        node_index = space.nodes[node_index].first_child
    start_index = int(space.used[0].nodes)
    space.nodes[start_index] = space.nodes[node_index]
    space.used[0].nodes += 1
    return start_index


@kernel(allocates=False)
def expand_children(space: SearchSpace, node_index: int) -> None:
    """Add the nodes of the HMM state that follows a node within its phone."""
    node = space.nodes[node_index]
    node.first_child = space.used[0].nodes
    node.child_count = _add_nodes(
        space, int64(node.remaining_states) - 1, int64(node.first_arc), int64(node.arc_count), int64(node.table)
    )


@kernel(allocates=False)
def expand_exits(space: SearchSpace, node_index: int) -> None:
    """Add an exit for each arc of a phone's last node."""
    node = space.nodes[node_index]
    used = space.used[0]
    node.first_exit = used.exits
    node.exit_count = node.arc_count
    for arc_index in range(node.first_arc, node.first_arc + node.arc_count):
        arc = space.arcs[arc_index]
        exit_ = space.exits[used.exits]
        used.exits += 1
        exit_.junction = NONE
        exit_.branch = arc.branch
        exit_.entry = node.table + arc.offset
        exit_.lookahead = space.lookaheads[exit_.entry].lookahead
        exit_.phone = arc.phone
        exit_.next_phone = arc.next_phone


@kernel(allocates=False)
def find_junction(
    space: SearchSpace,
    graph: DecodingGraph,
    tree: DecisionTree,
    lm_state: int,
    lookahead: float,
    left_phone: int,
    branch: int,
) -> int:
    """Return the junction at which the phone of `branch` begins after `left_phone`. A new one gets its first nodes."""
    used = space.used[0]
    entries = space.hash_entries
    symbol = int64(graph.symbols[branch])
    if branch == PAUSE:  # silence is context-independent
        left_phone = int64(SILENCE)
    if graph.child_offsets[branch] == graph.child_offsets[branch + 1]:  # after a word or a pause, any word may follow
        branch = int64(ROOT)
    table = find_lookahead_table(space, graph, lm_state, branch)
    context = left_phone << 14 | symbol
    junction_entry = entries[find_hash_entry(entries, space.buckets, used, int64(JUNCTION_KEY), table, context)]
    if junction_entry.value == NONE:
        arcs_entry = entries[find_hash_entry(entries, space.buckets, used, int64(ARCS_KEY), branch, context)]
        first_child = int64(graph.child_offsets[branch])
        arc_count = int64(graph.child_offsets[branch + 1]) - first_child
        if arcs_entry.value == NONE:  # all language model states share the arcs
            arcs_entry.value = used.arcs
            used.arcs += arc_count
            _write_arcs(space.arcs[arcs_entry.value :], tree, left_phone, symbol, graph.symbols, first_child, arc_count)
        junction_entry.value = used.junctions
        junction = space.junctions[used.junctions]
        used.junctions += 1
        junction.lookahead = lookahead
        junction.lattice_node = 0
        junction.first_child = used.nodes
        junction.child_count = _add_nodes(space, tree.roots.shape[1] - 1, int64(arcs_entry.value), arc_count, table)
    return int64(junction_entry.value)


@kernel(allocates=False)
def _add_nodes(space: SearchSpace, remaining_states: int, first_arc: int, arc_count: int, table: int) -> int:
    """Add a node for each tied state that a run of arcs has at one HMM state, and return how many were added."""
    used = space.used[0]
    first_node = used.nodes
    arc = first_arc
    stop_arc = first_arc + arc_count
    while arc < stop_arc:
        start_arc = arc
        state = space.arcs[arc].states[remaining_states]
        probability = np.float32(0)
        while arc < stop_arc and space.arcs[arc].states[remaining_states] == state:
            entry = space.lookaheads[table + space.arcs[arc].offset]
            probability += entry.probability
            arc += 1
        node = space.nodes[used.nodes]
        used.nodes += 1
        node.state = state
        node.remaining_states = remaining_states
        node.first_arc = start_arc
        node.arc_count = arc - start_arc
        node.table = table
        node.lookahead = entry.lookahead if arc == start_arc + 1 else np.log(probability) if probability else -np.inf
        node.score = node.entering_score = -np.inf
        node.is_active = False
        node.backpointer = node.first_child = node.child_count = node.first_exit = node.exit_count = 0
    return used.nodes - first_node


@kernel(allocates=False)
def _write_arcs(
    arcs: np.ndarray,
    tree: DecisionTree,
    left_phone: int,
    symbol: int,
    symbols: np.ndarray,
    first_child: int,
    child_count: int,
) -> None:
    """Write an arc to each child branch. An insertion sort by tied states makes the arcs that share a node adjacent."""
    last_state = tree.roots.shape[1] - 1
    for offset in range(child_count):
        arc = arcs[offset + 1]  # scratch space, until the arc's index is known
        arc.phone = symbol // WORD_POSITION_COUNT
        arc.branch = first_child + offset
        arc.offset = offset
        arc.next_phone = symbols[first_child + offset] // WORD_POSITION_COUNT
        for hmm_state in range(last_state + 1):
            state = look_up_state(tree, left_phone, symbol, int64(arc.next_phone), hmm_state)
            arc.states[last_state - hmm_state] = state
        index = offset
        while index > 0 and _is_greater(arcs[index - 1].states, arc.states, last_state):
            arcs[index] = arcs[index - 1]
            index -= 1
        arcs[index] = arc


@kernel(allocates=False)
def _is_greater(states: np.ndarray, other_states: np.ndarray, last_state: int) -> bool:
    """Compare two arcs' tied states lexicographically, from the index `last_state` down."""
    index = last_state
    while index > 0 and states[index] == other_states[index]:
        index -= 1
    return states[index] > other_states[index]
