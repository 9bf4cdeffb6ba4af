"""One frame of Viterbi beam search, as token passing. `search_space.py` defines the terms.

    δ_t(j) = max_i [δ_{t-1}(i) + κ log a_ij] + κ log b_j(x_t),  where κ is the acoustic scale

A node has two incoming transitions: its self-loop, and one from its parent. So the parents first offer their tokens,
and each node then takes the better of two. Scores are natural logarithms on the language model's scale.
"""

from typing import Any, NamedTuple

import numpy as np

from asr.acoustic.tree import DecisionTree
from asr.decoder.arena import NONE, define_record, int64, unsigned
from asr.decoder.backpointers import Backpointers, add_arc, add_node
from asr.decoder.graph import PAUSE, DecodingGraph
from asr.decoder.graph_expansion import expand_children, expand_exits, find_junction
from asr.decoder.search_space import SearchSpace, is_full
from asr.support.branchless import append_if
from asr.support.compiled import kernel

HISTOGRAM_BIN_COUNT = 64

STATUS = define_record(
    frame_count="i8",  # of the frames that are done
    active_count="u8",  # the lengths of the four lists in `TokenLists`
    moving_count="u8",
    leaving_count="u8",
    crossing_count="u8",
    best_node="u4",  # the node with the best token
    best_score="f4",
    threshold="f4",  # a token below this may stay in its node, but may not leave it
    cutoff="f4",  # a token that is below this after emitting is dropped
    offset="f8",  # the total that has been subtracted from all scores
    beam="f4",  # as in `PruningConfig`
    max_active="f4",
    narrowing="f4",
)


class TokenLists(NamedTuple):
    """The indices of the nodes and exits that hold tokens."""

    active: np.ndarray  # the nodes that have a token
    moving: np.ndarray  # those whose token moves to the next HMM state of its phone
    leaving: np.ndarray  # those whose token leaves its phone
    crossing: np.ndarray  # the exits that the leaving tokens reach within the beam
    status: np.ndarray  # one record
    histogram: np.ndarray


class Transitions(NamedTuple):
    self_loop: np.ndarray  # (tied states,) κ log a_jj
    forward: np.ndarray  # (tied states,) κ log (1 - a_jj)
    acoustic_scale: np.float32  # κ


@kernel(allocates=False)
def process_frames(
    space: SearchSpace,
    graph: DecodingGraph,
    tree: DecisionTree,
    transitions: Transitions,
    tokens: TokenLists,
    table: Backpointers,
    scores: np.ndarray,
    phone_lookaheads: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Process frames of `scores` until they end or an array is full, and return their count. Fill in `offsets`."""
    status = tokens.status[0]
    for t in range(len(scores)):
        log_b = scores[t]
        # The best token can at least take its self-loop, so no token that falls a beam below that score will survive.
        state = space.nodes[status.best_node].state
        status.cutoff = status.threshold + transitions.self_loop[state] + transitions.acoustic_scale * log_b[state]

        _propagate_within_phones(space, transitions, tokens, log_b)
        _propagate_to_exits(space, transitions, tokens, phone_lookaheads[t])
        _expand_junctions(space, graph, tree, tokens)
        if is_full(space) or _would_overflow(table, int64(status.crossing_count)):
            return t  # the three steps above are idempotent, so the frame can be restarted
        _cross_boundaries(space, transitions, tokens, table, log_b)
        _add_emission_scores(space.nodes, transitions, tokens, log_b)
        _prune_tokens(space.nodes, transitions, tokens)

        status.frame_count += 1
        offsets[t] = status.offset
    return len(scores)


@kernel(allocates=False)
def _propagate_within_phones(
    space: SearchSpace, transitions: Transitions, tokens: TokenLists, log_b: np.ndarray
) -> None:
    """Offer each moving token to the next HMM states of its phone."""
    for index in range(tokens.status[0].moving_count):
        node = space.nodes[tokens.moving[index]]
        if not node.child_count and not is_full(space):
            expand_children(space, tokens.moving[index])
        score = node.score + transitions.forward[node.state] - node.lookahead
        _offer_token(
            space.nodes, transitions, tokens, log_b, node.first_child, node.child_count, score, node.backpointer
        )


@kernel(allocates=False)
def _propagate_to_exits(
    space: SearchSpace, transitions: Transitions, tokens: TokenLists, phone_lookaheads: np.ndarray
) -> None:
    """Copy each leaving token to its node's exits, one for each next phone, and list those within the beam.

    An exit's look-ahead replaces the node's. At a word end, that applies the language model. `phone_lookaheads` only
    decide whether a token is within the beam, and are not added to its score.
    """
    status = tokens.status[0]
    threshold = status.threshold
    crossing_count = unsigned(0)
    for index in range(status.leaving_count):
        node = space.nodes[tokens.leaving[index]]
        if not node.exit_count and not is_full(space):
            expand_exits(space, tokens.leaving[index])
        score = node.score + transitions.forward[node.state] - node.lookahead
        backpointer = node.backpointer
        for exit_index in range(node.first_exit, node.first_exit + node.exit_count):
            exit_ = space.exits[exit_index]
            exit_.score = score + exit_.lookahead
            exit_.backpointer = backpointer
            is_in_beam = exit_.score + phone_lookaheads[exit_.next_phone] > threshold
            crossing_count = append_if(is_in_beam, np.uint32(exit_index), tokens.crossing, crossing_count)
    status.crossing_count = crossing_count


@kernel(allocates=False)
def _expand_junctions(space: SearchSpace, graph: DecodingGraph, tree: DecisionTree, tokens: TokenLists) -> None:
    """Find the junction of each exit that a token takes for the first time."""
    for index in range(tokens.status[0].crossing_count):
        exit_ = space.exits[tokens.crossing[index]]
        if exit_.junction == NONE and not is_full(space):
            entry = space.lookaheads[exit_.entry]
            exit_.junction = find_junction(
                space,
                graph,
                tree,
                int64(entry.next_lm_state),
                entry.next_lookahead,
                int64(exit_.phone),
                int64(exit_.branch),
            )


@kernel(allocates=False)
def _would_overflow(table: Backpointers, crossing_count: int) -> bool:
    used = table.used[0]
    return used.nodes + crossing_count > len(table.nodes) or used.arcs + crossing_count > len(table.arcs)


@kernel(allocates=False)
def _cross_boundaries(
    space: SearchSpace, transitions: Transitions, tokens: TokenLists, table: Backpointers, log_b: np.ndarray
) -> None:
    """Merge the tokens at each junction in a lattice node, and offer the best to the next phone's first states."""
    status = tokens.status[0]
    used = table.used[0]
    first_new_node = used.nodes
    for index in range(status.crossing_count):
        exit_ = space.exits[tokens.crossing[index]]
        junction = space.junctions[np.uint32(exit_.junction)]
        cached_node = junction.lattice_node  # may be stale, as it is never cleared between frames or utterances
        if not (first_new_node <= cached_node < used.nodes and table.nodes[cached_node].junction == exit_.junction):
            junction.lattice_node = add_node(table, status.frame_count, exit_.junction)
        add_arc(table, exit_.backpointer, junction.lattice_node, exit_.branch, exit_.score, exit_.lookahead)
    for lattice_node in range(unsigned(first_new_node), unsigned(used.nodes)):
        merged = table.nodes[lattice_node]
        junction = space.junctions[np.uint32(merged.junction)]
        score = merged.score - junction.lookahead
        backpointer = np.int32(lattice_node)
        _offer_token(
            space.nodes, transitions, tokens, log_b, junction.first_child, junction.child_count, score, backpointer
        )


@kernel(allocates=False)
def _offer_token(
    nodes: np.ndarray,
    transitions: Transitions,
    tokens: TokenLists,
    log_b: np.ndarray,
    first_node: int,
    node_count: int,
    score: float,
    backpointer: int,
) -> None:
    """Offer a token, whose `score` has no look-ahead, to a run of nodes. Those where it will survive become active."""
    status = tokens.status[0]
    active_count = status.active_count
    cutoff = status.cutoff
    for node_index in range(first_node, first_node + node_count):
        node = nodes[node_index]
        entering_score = score + node.lookahead
        survives = entering_score + transitions.acoustic_scale * log_b[node.state] > cutoff
        node.entering_score = entering_score if survives else np.float32(-np.inf)
        node.entering_backpointer = backpointer
        active_count = append_if(survives & ~node.is_active, np.uint32(node_index), tokens.active, active_count)
        node.is_active |= survives
    status.active_count = active_count


@kernel(allocates=False)
def _add_emission_scores(nodes: np.ndarray, transitions: Transitions, tokens: TokenLists, log_b: np.ndarray) -> None:
    """Give each active node its new δ, less the previous frame's best score so that scores stay small."""
    status = tokens.status[0]
    cutoff = status.cutoff
    shift = status.best_score
    best_node = status.best_node
    best_delta = np.float32(-np.inf)
    active_count = unsigned(0)
    for index in range(status.active_count):
        node_index = tokens.active[index]
        node = nodes[node_index]
        state = node.state
        entering_score = node.entering_score
        self_loop_score = node.score + transitions.self_loop[state]
        # δ_t(j) = max(δ_{t-1}(j) + log a_jj, δ_{t-1}(i) + log a_ij) + log b_j(x_t)
        delta = max(self_loop_score, entering_score) + transitions.acoustic_scale * log_b[state]
        node.backpointer = node.entering_backpointer if entering_score > self_loop_score else node.backpointer

        survives = delta > cutoff
        node.score = delta - shift if survives else np.float32(-np.inf)
        node.entering_score = -np.inf
        node.is_active = survives
        active_count = append_if(survives, node_index, tokens.active, active_count)
        if delta > best_delta:
            best_delta = delta
            best_node = node_index
    status.active_count = active_count
    status.best_node = best_node
    status.best_score = nodes[best_node].score
    status.offset += shift


@kernel(allocates=False)
def _prune_tokens(nodes: np.ndarray, transitions: Transitions, tokens: TokenLists) -> None:
    """List the tokens that are close enough to the best to leave their state at the next frame."""
    status = tokens.status[0]
    has_few_tokens = status.active_count <= status.max_active
    beam = status.beam if has_few_tokens else _compute_adaptive_beam(nodes, tokens.active, tokens.histogram, status)
    threshold = status.threshold = np.float32(status.best_score - beam)
    moving_count = leaving_count = unsigned(0)
    for index in range(status.active_count):
        node_index = tokens.active[index]
        node = nodes[node_index]
        is_in_beam = node.score + transitions.forward[node.state] > threshold
        is_last_state = node.remaining_states == 0
        moving_count = append_if(is_in_beam & ~is_last_state, node_index, tokens.moving, moving_count)
        leaving_count = append_if(is_in_beam & is_last_state, node_index, tokens.leaving, leaving_count)
    status.moving_count = moving_count
    status.leaving_count = leaving_count


@kernel(allocates=False)
def _compute_adaptive_beam(nodes: np.ndarray, active: np.ndarray, histogram: np.ndarray, status: Any) -> float:
    """Histogram pruning: return the width w that holds max_active · exp((beam - w) / narrowing) tokens."""
    best_score = status.best_score
    bin_width = np.float64(status.beam) / HISTOGRAM_BIN_COUNT
    for index in range(len(histogram)):
        histogram[index] = 0
    for index in range(status.active_count):
        histogram[np.uint32(min((best_score - nodes[active[index]].score) / bin_width, HISTOGRAM_BIN_COUNT))] += 1
    bin_count = 1
    token_count = histogram[0]
    decay = np.exp(-bin_width / status.narrowing)
    max_token_count = status.max_active * np.exp(status.beam / status.narrowing)
    while bin_count < HISTOGRAM_BIN_COUNT and token_count < max_token_count:
        token_count += histogram[bin_count]
        max_token_count *= decay
        bin_count += 1
    return bin_count * bin_width


@kernel(allocates=False)
def add_final_node(
    space: SearchSpace,
    graph: DecodingGraph,
    transitions: Transitions,
    tokens: TokenLists,
    table: Backpointers,
    is_final: bool,
) -> bool:
    """Add a last lattice node, with an arc from each token or, if `is_final`, from each that can end a sentence.

    If there is no such token, as when the audio was truncated, add an arc from the best token and return False.
    """
    status = tokens.status[0]
    first_new_arc = table.used[0].arcs
    final_node = np.uint32(add_node(table, status.frame_count, np.int32(NONE)))
    for index in range(int64(status.active_count) - 1, -1, -1):
        node = space.nodes[tokens.active[index]]
        score = np.float32(-np.inf) if is_final else node.score
        lookahead = node.lookahead
        if is_final and node.remaining_states == 0:
            for arc in range(node.first_arc, node.first_arc + node.arc_count):
                if space.arcs[arc].branch == PAUSE:  # a sentence may end wherever a pause may begin
                    lm_state = space.lookaheads[node.table + space.arcs[arc].offset].next_lm_state
                    final_weight = transitions.forward[node.state] + graph.final_weights[lm_state]
                    if final_weight > -np.inf:
                        score = node.score - node.lookahead + final_weight
                        lookahead = graph.final_weights[lm_state]
        if score > -np.inf:
            add_arc(table, node.backpointer, final_node, np.int32(PAUSE), score, lookahead)
    if table.used[0].arcs > first_new_arc:
        return True
    best = space.nodes[status.best_node]
    add_arc(table, best.backpointer, final_node, np.int32(PAUSE), status.best_score, best.lookahead)
    return False
