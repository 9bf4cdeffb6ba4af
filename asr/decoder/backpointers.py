"""The backpointer table, which the search writes and `Lattice` reads.

- A *lattice node* is a junction at a frame when tokens crossed it. Node 0 is the start, and nodes are in time order.
- A *lattice arc* is one phone, from a node to a later one. It names the branch that comes next. Each token that
  crosses adds one, although only the best token continues: the others are the alternatives. Arcs are in time order too.
"""

from typing import NamedTuple

import numpy as np

from asr.decoder.arena import NONE, allocate_arena, define_record
from asr.support.compiled import kernel

LATTICE_NODE = define_record(frame="i4", junction="i4", score="f4", best_arc="i4")  # the score is its best arc's
LATTICE_ARC = define_record(
    source="i4",
    target="i4",
    branch="i4",
    score="f4",  # of the whole path up to the target
    lookahead="f4",  # the part of that score which was added at this arc's exit
)
_USED = define_record(nodes="i8", arcs="i8")


class Backpointers(NamedTuple):
    nodes: np.ndarray
    arcs: np.ndarray
    used: np.ndarray  # one record, with the number of items in use in each array


def allocate_backpointers() -> Backpointers:
    return Backpointers(allocate_arena(LATTICE_NODE), allocate_arena(LATTICE_ARC), np.zeros(1, _USED))


def reset_backpointers(table: Backpointers) -> None:
    """Leave only the start node in `table`."""
    table.nodes[0] = (0, NONE, 0, 0)
    table.used[0] = (1, 0)


def overwrite_backpointers(table: Backpointers, nodes: np.ndarray, arcs: np.ndarray) -> None:
    table.nodes[: len(nodes)] = nodes
    table.arcs[: len(arcs)] = arcs
    table.used[0] = (len(nodes), len(arcs))


@kernel(allocates=False)
def add_node(table: Backpointers, frame: int, junction: int) -> int:
    """Append a lattice node and return its index. The next arc to be added must lead to it."""
    used = table.used[0]
    node = table.nodes[used.nodes]
    node.frame = frame
    node.junction = junction
    node.score = -np.inf
    node.best_arc = used.arcs
    used.nodes += 1
    return used.nodes - 1


@kernel(allocates=False)
def add_arc(table: Backpointers, source: int, target: int, branch: int, score: float, lookahead: float) -> None:
    """Append a lattice arc. The node `target` keeps its best incoming arc: Viterbi's max and ψ, where paths merge."""
    used = table.used[0]
    arc = table.arcs[used.arcs]
    arc.source = source
    arc.target = target
    arc.branch = branch
    arc.score = score
    arc.lookahead = lookahead
    node = table.nodes[target]
    if score > node.score:
        node.score = score
        node.best_arc = used.arcs
    used.arcs += 1


def remove_dead_ends(table: Backpointers) -> tuple[np.ndarray, np.ndarray]:
    """Return renumbered copies of the (nodes, arcs) from which a path leads to the last node, in the same order."""
    node_count, arc_count = table.used.item()
    is_live_node = np.zeros(node_count, np.bool_)
    is_live_arc = np.zeros(arc_count, np.bool_)
    _mark_paths_to_end(table.arcs, is_live_node, is_live_arc)
    node_indices = is_live_node.nonzero()[0]
    arc_indices = is_live_arc.nonzero()[0]
    nodes = table.nodes.take(node_indices)
    arcs = table.arcs.take(arc_indices)
    arcs["source"] = node_indices.searchsorted(arcs["source"])
    arcs["target"] = node_indices.searchsorted(arcs["target"])
    nodes["best_arc"] = arc_indices.searchsorted(nodes["best_arc"])
    return nodes, arcs


@kernel(allocates=False)
def _mark_paths_to_end(arcs: np.ndarray, is_live_node: np.ndarray, is_live_arc: np.ndarray) -> None:
    is_live_node[-1] = True
    for index in range(len(is_live_arc) - 1, -1, -1):
        if is_live_node[arcs[index].target]:
            is_live_node[arcs[index].source] = is_live_arc[index] = True
