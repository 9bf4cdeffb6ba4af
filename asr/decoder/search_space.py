"""The search space: the decoding graph as HMM states. It is expanded lazily, and holds only what tokens have reached.

                ┌─ node ─── node ─── node ─┬─ exit ── junction ...
    junction ───┤                          └─ exit ── junction ...
                └─ node ─┬─ node ─── node ─── exit ── junction ...
                         └─ node ─── node ─── exit ── junction ...

Each of these is an index into the array of that name in `SearchSpace`:

- A *junction* is the boundary before a phone. It stands for that phone's branch of the prefix tree, the previous
  phone and a language model state. Paths that agree in those three merge here.
- An *arc* leads from a branch to one of its children. That fixes the right context, and so the phone's tied states.
- A *node* is an HMM state. A junction's arcs share nodes for as long as they share tied states, so they form a tree.
- An *exit* is where one arc leaves the phone's last state, for the next junction. It is a *word end* if that next
  phone is a word's last: the word is then known, and the language model moves to its next state.
- A *look-ahead* is the log probability of all the words that a path can still become. A *table* of them is a run of
  `lookaheads`, with one *entry* for each child of a branch, given one language model state.

A *token* is the best path into a node or an exit: its score, and a *backpointer* to the lattice node at which its
phone began. The score includes the look-ahead of that node or exit.
"""

from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import MAX_STATES_PER_PHONE
from asr.decoder.arena import HASH_ENTRY, allocate_arena, allocate_buckets, define_record
from asr.decoder.graph import DecodingGraph
from asr.lm.ngram import MAX_ORDER
from asr.support.compiled import kernel

NODE = define_record(
    score="f4",  # of the token that is here
    backpointer="i4",
    entering_score="f4",  # of the token that is offered to this node on this frame
    entering_backpointer="i4",
    state="u4",  # tied
    lookahead="f4",
    first_child="u4",  # the nodes of the phone's next HMM state: none until expanded, and none after the last
    child_count="u2",
    remaining_states="u1",  # the number of HMM states of the phone that follow this one
    is_active="?",  # whether it is in the list of nodes that have a token
    first_exit="u4",  # none until expanded, and none before the last HMM state
    exit_count="u2",
    arc_count="u2",  # of the arcs that share this node
    first_arc="i4",
    table="i4",  # of their look-aheads
)
EXIT = define_record(
    score="f4",  # of the token that last came here
    backpointer="i4",
    lookahead="f4",
    junction="i4",  # NONE until expanded
    branch="i4",  # of the next phone
    entry="i4",  # that branch's index in `lookaheads`
    phone="u2",  # the one that ends here
    next_phone="u2",
)
JUNCTION = define_record(
    lookahead="f4",
    first_child="u4",  # the nodes of the phone's first HMM state
    child_count="u2",
    lattice_node="u4",  # the one that was added when tokens last crossed here
)
ARC = define_record(
    states=("i4", (MAX_STATES_PER_PHONE,)),  # tied, indexed by `remaining_states`, and so in reverse order
    phone="u2",  # whose states they are
    next_phone="u2",
    branch="i4",  # of the next phone
    offset="i4",  # of that branch's entry in a look-ahead table
)
LOOKAHEAD = define_record(
    lookahead="f4",  # for a word end or a pause, this includes the word or pause weight
    probability="f4",  # of the same words, so that summing entries needs no exp
    next_lm_state="i4",  # the state at the next junction
    next_lookahead="f4",  # the look-ahead there, without the back-off weights and word ends that were applied before it
)
_USED = define_record(nodes="i8", exits="i8", junctions="i8", arcs="i8", lookaheads="i8", hash_entries="i8")

TABLE_KEY, ARCS_KEY, JUNCTION_KEY = range(3)  # the kinds of hash key


class SearchSpace(NamedTuple):
    nodes: np.ndarray
    exits: np.ndarray
    junctions: np.ndarray
    arcs: np.ndarray
    lookaheads: np.ndarray
    hash_entries: np.ndarray  # with `buckets`, a hash table of the tables, arcs and junctions that exist
    buckets: np.ndarray
    used: np.ndarray  # one record, with the number of items in use in each array
    max_expansion_size: int  # the most items that expanding one node or exit adds to any array
    word_weight: float
    pause_weight: float


def allocate_search_space(graph: DecodingGraph, word_weight: float, pause_weight: float) -> SearchSpace:
    max_child_count = int(np.diff(graph.child_offsets).max())
    return SearchSpace(
        nodes=allocate_arena(NODE),
        exits=allocate_arena(EXIT),
        junctions=allocate_arena(JUNCTION),
        arcs=allocate_arena(ARC),
        lookaheads=allocate_arena(LOOKAHEAD),
        hash_entries=allocate_arena(HASH_ENTRY),
        buckets=allocate_buckets(),
        used=np.zeros(1, _USED),
        max_expansion_size=(MAX_ORDER + 2) * (max_child_count + 4),
        word_weight=np.float64(word_weight),
        pause_weight=np.float64(pause_weight),
    )


def clear_search_space(space: SearchSpace) -> None:
    space.used[:] = space.buckets[:] = 0
    space.used["hash_entries"] = 1


@kernel(allocates=False)
def is_full(space: SearchSpace) -> bool:
    """Return whether the arrays must grow before anything more is expanded."""
    used = space.used[0]
    size = space.max_expansion_size
    return (
        (used.nodes + size > len(space.nodes))
        | (used.exits + size > len(space.exits))
        | (used.junctions + size > len(space.junctions))
        | (used.arcs + size > len(space.arcs))
        | (used.lookaheads + size > len(space.lookaheads))
        | (used.hash_entries + size > len(space.hash_entries))
    )
