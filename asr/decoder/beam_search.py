"""Time-synchronous Viterbi beam search over an utterance. `token_passing.py` has the work for each frame."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import BEGINS_WORD, ENDS_WORD
from asr.acoustic.scorer import PruningConfig
from asr.decoder.arena import grow_array, reserve_capacity
from asr.decoder.backpointers import allocate_backpointers, overwrite_backpointers, remove_dead_ends, reset_backpointers
from asr.decoder.graph import NOT_A_PIECE, DecodingGraph
from asr.decoder.graph_expansion import add_start_node
from asr.decoder.lattice import Lattice, LatticeContext
from asr.decoder.phone_lookahead import PhoneStates, compute_phone_lookahead
from asr.decoder.search_space import allocate_search_space, clear_search_space
from asr.decoder.token_passing import (
    HISTOGRAM_BIN_COUNT,
    STATUS,
    TokenLists,
    Transitions,
    add_final_node,
    process_frames,
)

_MAX_CACHED_SIZE = 200_000  # a search space with more nodes and exits is cleared between utterances, to bound memory


@dataclass(frozen=True)
class DecodingWeights:
    """The balance between the acoustic model and the language model."""

    acoustic_scale: float = 0.05  # the inverse of the language model weight
    word_weight: float = -0.6  # added for each word: minus the word insertion penalty
    pause_weight: float = 0.0  # added for each pause
    spelled_weight: float = 0.0  # in an open vocabulary, also added for each word that is spelled
    letter_weight: float = 0.0  # added for each grapheme of such a word
    second_pass_weight: float = 0.0  # of the text decoder's log probability, in lattice rescoring


class ActiveTokens(NamedTuple):
    states: np.ndarray  # (tokens,) the tied state of each
    deficits: np.ndarray  # (tokens,) how far its score is below the best: 0 or more


class BeamSearch:
    """Decodes utterances one at a time. It caches its search space, so it is not thread-safe."""

    def __init__(self, graph: DecodingGraph, acoustic: AcousticModel, weights: DecodingWeights) -> None:
        """Only the tree, the self-loops and the frame shift of `acoustic` are used."""
        self._graph = _add_piece_weights(graph, weights)
        self._tree = acoustic.tree
        self._frame_rate = acoustic.frame_rate
        self._phone_states = PhoneStates.from_mask(acoustic.phone_state_mask)
        scale = np.float32(weights.acoustic_scale)
        self_loop, forward = (scale * np.log([acoustic.self_loops, 1 - acoustic.self_loops])).astype(np.float32)
        self._transitions = Transitions(self_loop, forward, scale)
        self._space = allocate_search_space(graph, weights.word_weight, weights.pause_weight)
        self._table = allocate_backpointers()
        active, moving, leaving, crossing = np.empty((4, 0), np.uint32)
        histogram = np.zeros(HISTOGRAM_BIN_COUNT + 1, np.int64)
        self._tokens = TokenLists(active, moving, leaving, crossing, np.zeros(1, STATUS), histogram)
        self._status = self._tokens.status[0]
        self._start_node: int | None = None

    def decode(self, score_blocks: Iterable[np.ndarray], pruning: PruningConfig) -> Lattice:
        """Search a whole utterance, given in blocks of (frames, tied states)."""
        self.start_utterance(pruning)
        for scores in score_blocks:
            self.advance_frames(scores)
        return self.finish_utterance()

    def start_utterance(self, pruning: PruningConfig) -> None:
        """Drop the previous utterance's tokens, and put one token in the start node."""
        nodes = self._space.nodes
        active = self._get_active_nodes()
        nodes["score"][active] = nodes["entering_score"][active] = -np.inf
        nodes["is_active"][active] = False
        used = self._space.used[0]
        if self._start_node is None or used["nodes"] + used["exits"] > _MAX_CACHED_SIZE:
            clear_search_space(self._space)
            self._grow_arrays()
            self._start_node = add_start_node(self._space, self._graph, self._tree)
        reset_backpointers(self._table)

        start = self._space.nodes[self._start_node]
        start["score"] = start["lookahead"] - self._transitions.forward[start["state"]]  # so that it leaves with 0
        status = self._status
        self._tokens.status[:] = 0
        self._tokens.leaving[0] = status["best_node"] = self._start_node
        status["leaving_count"] = 1
        status["threshold"] = -np.inf
        status["beam"], status["max_active"], status["narrowing"] = pruning
        # For each boundary between frames: the total subtracted from the scores, and the last frame's best emission.
        self._offsets = [np.zeros(1)]
        self._max_scores = [np.zeros(1)]

    def advance_frames(self, scores: np.ndarray, frame_count: int | None = None) -> None:
        """Process `scores`, (frames, tied states). Frames after the first `frame_count` serve only as look-ahead."""
        scores = np.ascontiguousarray(scores, np.float32)
        state_count = len(self._transitions.self_loop)
        if scores.shape[1:] != (state_count,):
            raise ValueError(f"scores must have the shape (frames, {state_count}), got {scores.shape}")
        lookaheads, max_scores = compute_phone_lookahead(  # over the shortest duration of a phone
            scores, self._phone_states, self._transitions.acoustic_scale, self._tree.states_per_phone
        )
        scores = scores[:frame_count]
        offsets = np.empty(len(scores))
        self._max_scores.append(max_scores[:frame_count])
        self._offsets.append(offsets)
        t = 0
        while True:
            search_state = self._space, self._graph, self._tree, self._transitions, self._tokens, self._table
            t += process_frames(*search_state, scores[t:], lookaheads[t:], offsets[t:])
            if t == len(scores):
                break
            self._grow_arrays()

    def get_active_tokens(self) -> ActiveTokens:
        """Return the tokens that survived the last frame."""
        nodes = self._space.nodes.take(self._get_active_nodes())
        return ActiveTokens(nodes["state"].astype(np.int64), self._status["best_score"] - nodes["score"])

    def get_partial_lattice(self) -> Lattice:
        """Return the paths of all active tokens, which may end inside a word. This changes no later result.

        A lattice arc that none of these paths uses can never be used. Such arcs are removed from the backpointers, so
        that the next call does not read them again.
        """
        nodes, arcs, _ = self._trace_paths(is_final=False)
        active = self._get_active_nodes()
        if len(active):
            earlier_arcs, final_arcs = np.split(arcs, [-len(active)])  # one final arc for each token, in reverse order
            overwrite_backpointers(self._table, nodes[:-1], earlier_arcs)
            self._space.nodes["backpointer"][active] = final_arcs["source"][::-1]
        return self._build_lattice(nodes, arcs, is_complete=False)

    def finish_utterance(self) -> Lattice:
        """Return the paths that end in a final state or, if there are none, the best partial path."""
        nodes, arcs, is_complete = self._trace_paths(is_final=True)
        return self._build_lattice(nodes, arcs, is_complete=is_complete)

    def _get_active_nodes(self) -> np.ndarray:
        return self._tokens.active[: self._status["active_count"]].astype(np.intp)

    def _trace_paths(self, *, is_final: bool) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the (nodes, arcs, is_complete) of a lattice that ends at this frame. Backpointers are unchanged."""
        self._table = reserve_capacity(self._table, int(self._status["active_count"]) + 1)
        table = self._table._replace(used=self._table.used.copy())
        is_complete = add_final_node(self._space, self._graph, self._transitions, self._tokens, table, is_final)
        return *remove_dead_ends(table), is_complete

    def _build_lattice(self, nodes: np.ndarray, arcs: np.ndarray, *, is_complete: bool) -> Lattice:
        self._offsets = [np.concatenate(self._offsets)]
        self._max_scores = [np.concatenate(self._max_scores)]
        lookaheads = self._space.junctions.take(nodes["junction"])["lookahead"]
        lookaheads[0] = 0  # the start node has no junction
        upper_bounds = self._max_scores[0].cumsum()
        context = LatticeContext(self._graph, self._frame_rate, lookaheads, self._offsets[0], upper_bounds)
        return Lattice(nodes, arcs, context, is_complete=is_complete)

    def _grow_arrays(self) -> None:
        """Enlarge each array that is too full for the next frame."""
        space = self._space = reserve_capacity(self._space, 2 * self._space.max_expansion_size)
        self._table = reserve_capacity(self._table, int(self._status["crossing_count"]))
        # A list holds each node or exit at most once.
        capacities = dict.fromkeys(("active", "moving", "leaving"), len(space.nodes)) | {"crossing": len(space.exits)}
        for name, capacity in capacities.items():
            array = grow_array(getattr(self._tokens, name), self._status[f"{name}_count"], capacity)
            self._tokens = self._tokens._replace(**{name: array})


def _add_piece_weights(graph: DecodingGraph, weights: DecodingWeights) -> DecodingGraph:
    """Add the weights for spelled words to the LM arcs of an open vocabulary's pieces.

    The search adds the word weight to every unit, so that is subtracted from a piece that does not end its word.
    """
    positions = graph.piece_positions
    if positions.max() == NOT_A_PIECE:
        return graph
    extra = weights.letter_weight + weights.spelled_weight * (positions & BEGINS_WORD > 0)
    extra = np.where(positions == NOT_A_PIECE, 0, extra - weights.word_weight * (positions & ENDS_WORD == 0))
    return graph._replace(lm_arc_weights=graph.lm_arc_weights + extra.astype(np.float32)[graph.lm_arc_ranks])
