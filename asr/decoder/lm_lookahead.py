"""Language model look-ahead, which spreads a word's cost along its phones, with exact back-off.

A state's table is its back-off state's plus the back-off weight, except for the words that the state lists itself.
On the first branch where it lists none, a path moves to the back-off state. That changes no score, and lets paths
with different histories merge early.
"""

import numpy as np

from asr.decoder.arena import NONE, find_hash_entry, int64
from asr.decoder.graph import PAUSE, DecodingGraph
from asr.decoder.search_space import TABLE_KEY, SearchSpace
from asr.support.compiled import kernel


@kernel(allocates=False)
def find_lookahead_table(space: SearchSpace, graph: DecodingGraph, lm_state: int, branch: int) -> int:
    """Return the table for the children of `branch` in `lm_state`. Missing tables are added, shortest history first."""
    used = space.used[0]
    while True:
        missing_state = missing_entry = table = int64(NONE)
        state = lm_state
        while state >= 0 and table == NONE:
            entry = find_hash_entry(space.hash_entries, space.buckets, used, int64(TABLE_KEY), state, branch)
            table = int64(space.hash_entries[entry].value)
            if table == NONE:
                missing_state = state
                missing_entry = entry
                state = int64(graph.backoff_targets[state])
        if missing_state == NONE:
            return table
        space.hash_entries[missing_entry].value = used.lookaheads
        _add_table(space, graph, missing_state, branch, table)


@kernel(allocates=False)
def _add_table(space: SearchSpace, graph: DecodingGraph, lm_state: int, branch: int, backoff_table: int) -> None:
    """Append an entry for each child of `branch`, with log Σ P(w | history) over the words below that child."""
    used = space.used[0]
    first_child = graph.child_offsets[branch]
    backoff_weight = graph.backoff_weights[lm_state]
    backoff_probability = np.exp(backoff_weight)
    stop_arc = int64(graph.lm_arc_offsets[lm_state + 1])
    lm_arc = _bisect_left(
        graph.lm_arc_ranks, graph.start_ranks[branch], int64(graph.lm_arc_offsets[lm_state]), stop_arc
    )
    for child in range(first_child, graph.child_offsets[branch + 1]):
        entry = space.lookaheads[used.lookaheads]
        used.lookaheads += 1
        entry.lookahead = -np.inf
        entry.probability = 0
        entry.next_lm_state = lm_state
        entry.next_lookahead = 0
        if child == PAUSE:
            if lm_state < graph.word_state_count[0]:
                entry.lookahead = space.pause_weight
                entry.probability = np.exp(space.pause_weight)
            continue
        if backoff_table != NONE:
            backoff_entry = space.lookaheads[backoff_table + child - first_child]
            entry.lookahead = backoff_entry.lookahead + backoff_weight
            entry.probability = backoff_entry.probability * backoff_probability
            entry.next_lm_state = backoff_entry.next_lm_state
            entry.next_lookahead = backoff_entry.next_lookahead
        start_arc = lm_arc
        while lm_arc < stop_arc and graph.lm_arc_ranks[lm_arc] < graph.stop_ranks[child]:
            entry.probability += np.exp(graph.lm_arc_weights[lm_arc])
            lm_arc += 1
        if lm_arc == start_arc:  # the state lists no word below this child
            continue
        if graph.child_offsets[child] == graph.child_offsets[child + 1]:  # a word end: the exact log P(word | history)
            entry.lookahead = graph.lm_arc_weights[start_arc] + space.word_weight
            entry.next_lm_state = graph.lm_arc_targets[start_arc]
        else:
            entry.lookahead = entry.next_lookahead = np.log(entry.probability) if entry.probability else -np.inf
            entry.next_lm_state = lm_state


@kernel(allocates=False)
def _bisect_left(values: np.ndarray, value: int, low: int, high: int) -> int:
    """`bisect.bisect_left`, which Numba lacks."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low
