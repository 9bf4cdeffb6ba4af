"""Edit-distance alignment of two word graphs, for transcripts that have alternative readings.

An encoded transcript is a string of codes. A code stands for a word or for a *slot*, which lists several readings.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

# The error count decides first, then the rank of the readings. The small costs break ties much as sclite's weights do.
_ERROR_COST = 1 << 40
_SECONDARY_READING_COST = 1 << 20
_SUBSTITUTION_COST = _ERROR_COST + 4
_OPTIONAL_DELETION_COST = 2
_EMPTY_READING_COST = 1


class Slot(NamedTuple):
    readings: tuple[str, ...]  # encoded; they may contain other slots
    is_ranked: bool = True  # whether the first reading is preferred in a tie
    is_optional: bool = False  # whether its one word counts as correct when the hypothesis omits it


type Slots = Mapping[str, Slot]
type Origin = tuple[int, str]  # the first node index and the code of the outermost ranked slot that contains a word


class Node(NamedTuple):
    """The end of a word or, if `word` is empty, the start node or the point where the readings of a slot merge."""

    word: str
    predecessors: tuple[tuple[int, int], ...]  # (node index, arc cost)
    is_optional: bool = False
    origin: Origin | None = None

    @property
    def deletion_cost(self) -> int:
        return _OPTIONAL_DELETION_COST if self.is_optional else _ERROR_COST


class AlignedPair(NamedTuple):
    """One step of an alignment. A missing word is "", and a word outside any ranked slot has no origin."""

    reference: str
    hypothesis: str
    reference_origin: Origin | None
    hypothesis_origin: Origin | None


def collect_codes(codes: str, slots: Slots) -> set[str]:
    """Return `codes` and every code in any of their readings, recursively."""
    visited = set[str]()
    pending = set(codes)
    while pending:
        visited |= pending
        pending = set("".join(["".join(slots[code].readings) for code in pending if code in slots])) - visited
    return visited


def collect_secondary_codes(code: str, slots: Slots) -> set[str]:
    """Return the codes that the slot `code` can produce by any choice other than its first readings."""
    first_reading, *other_readings = slots[code].readings
    nested_slots = [nested for nested in first_reading if nested != code and nested in slots]
    codes = collect_codes("".join(other_readings), slots)
    return codes.union(*(collect_secondary_codes(nested, slots) for nested in nested_slots))


class WordGraph:
    """The readings of `codes` as an acyclic graph, with `nodes` in topological order.

    A secondary reading is pruned if it has none of `matchable_codes` and is no shorter than the first reading.
    """

    def __init__(self, codes: str, slots: Slots, matchable_codes: set[str]) -> None:
        self.nodes = [Node("", ())]
        self._slots = slots
        self._matchable_codes = matchable_codes
        self._add_path(codes, 0, "", False, None)

    def _add_path(self, codes: str, index: int, enclosing_slots: str, is_optional: bool, origin: Origin | None) -> int:
        """Append the nodes of `codes` after node `index`, and return the index of the path's last node."""
        for code in codes:
            if code in enclosing_slots or code not in self._slots:  # inside its own readings, a code is a plain word
                self.nodes.append(Node(code, ((index, 0),), is_optional, origin))
                index = len(self.nodes) - 1
            else:
                index = self._add_slot(code, index, enclosing_slots + code, is_optional, origin)
        return index

    def _add_slot(self, code: str, index: int, enclosing_slots: str, is_optional: bool, origin: Origin | None) -> int:
        """Append one path for each reading of the slot `code`, and return the index of the node where they merge."""
        slot = self._slots[code]
        if slot.is_ranked and not origin:
            origin = len(self.nodes), code
        arcs = []
        for rank, reading in enumerate(slot.readings):
            is_secondary = slot.is_ranked and rank > 0
            if is_secondary and len(reading) >= len(slot.readings[0]) and self._matchable_codes.isdisjoint(reading):
                continue
            end_index = self._add_path(reading, index, enclosing_slots, is_optional or slot.is_optional, origin)
            arcs.append((end_index, _SECONDARY_READING_COST * is_secondary + _EMPTY_READING_COST * (not reading)))
        if len(arcs) == 1:
            return arcs[0][0]
        self.nodes.append(Node("", tuple(arcs)))
        return len(self.nodes) - 1


def align_readings(reference: str, hypothesis: str, slots: Slots) -> list[AlignedPair]:
    """Return the lowest-cost alignment over all readings of the encoded `reference` and `hypothesis`."""
    rows = WordGraph(reference, slots, collect_codes(hypothesis, slots)).nodes
    columns = WordGraph(hypothesis, slots, collect_codes(reference, slots)).nodes
    costs: list[list[int]] = []  # costs[i][j] is the lowest cost of reaching reference node i and hypothesis node j
    for node in rows:
        if not node.predecessors:
            costs.append(_compute_cost_row(node, None, columns))
        elif node.word:
            costs.append(_compute_cost_row(node, costs[node.predecessors[0][0]], columns))
        else:
            incoming = ([cost + arc_cost for cost in costs[index]] for index, arc_cost in node.predecessors)
            costs.append(list(map(min, zip(*incoming, strict=True))))

    alignment = []
    i, j = len(rows) - 1, len(columns) - 1
    while i or j:
        row, column = rows[i], columns[j]
        transitions = _iterate_transitions(rows, columns, costs, i, j)
        _, i, j, reference_code, hypothesis_code = next(step for step in transitions if step[0] == costs[i][j])
        if reference_code or hypothesis_code:
            reference_origin = row.origin if reference_code else None
            hypothesis_origin = column.origin if hypothesis_code else None
            alignment.append(AlignedPair(reference_code, hypothesis_code, reference_origin, hypothesis_origin))
    return alignment[::-1]


def join_alignment(alignment: list[AlignedPair]) -> tuple[str, str]:
    """Return the reference codes and the hypothesis codes of `alignment`."""
    return "".join([pair.reference for pair in alignment]), "".join([pair.hypothesis for pair in alignment])


def _compute_cost_row(node: Node, previous_row: list[int] | None, columns: list[Node]) -> list[int]:
    """Return the costs of the reference `node` against all hypothesis nodes. The start node has no `previous_row`."""
    word = node.word
    deletion_cost = node.deletion_cost
    row = [previous_row[0] + deletion_cost if previous_row else 0]
    for j in range(1, len(columns)):
        hypothesis_word, predecessors, _, _ = columns[j]
        if not hypothesis_word:
            row.append(min([row[index] + arc_cost for index, arc_cost in predecessors]))
            continue
        previous_j = predecessors[0][0]
        best_cost = row[previous_j] + _ERROR_COST
        if previous_row:
            cost = previous_row[previous_j] + (0 if hypothesis_word == word else _SUBSTITUTION_COST)
            if cost < best_cost:  # much faster than `min`
                best_cost = cost
            cost = previous_row[j] + deletion_cost
            if cost < best_cost:
                best_cost = cost
        row.append(best_cost)
    return row


def _iterate_transitions(
    rows: list[Node], columns: list[Node], costs: list[list[int]], i: int, j: int
) -> Iterator[tuple[int, int, int, str, str]]:
    """Yield each transition into cell (`i`, `j`): (cost, previous i, previous j, reference code, hypothesis code)."""
    row, column = rows[i], columns[j]
    if i and not row.word:
        yield from ((costs[index][j] + arc_cost, index, j, "", "") for index, arc_cost in row.predecessors)
    elif j and not column.word:
        yield from ((costs[i][index] + arc_cost, i, index, "", "") for index, arc_cost in column.predecessors)
    else:
        previous_i = row.predecessors[0][0] if i else 0
        previous_j = column.predecessors[0][0] if j else 0
        if i and j:
            cost = costs[previous_i][previous_j] + (0 if row.word == column.word else _SUBSTITUTION_COST)
            yield cost, previous_i, previous_j, row.word, column.word
        if i:  # an omitted optional word is aligned with itself, so that it counts as correct
            yield costs[previous_i][j] + row.deletion_cost, previous_i, j, row.word, row.word if row.is_optional else ""
        if j:
            yield costs[i][previous_j] + _ERROR_COST, i, previous_j, "", column.word
