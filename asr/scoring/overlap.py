"""Assign hypothesis words to reference segments that overlap in time.

A hypothesis interleaves the words of simultaneous speakers. A beam search over tuples of graph nodes, one node for
each active segment, minimizes the error count of the assignment. The segments are then scored as usual.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, islice, product
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from asr.annotations import Segment, Word
from asr.annotations.sclite import is_ignored
from asr.scoring.alternatives import Slots, WordGraph, collect_codes
from asr.scoring.edit_distance import map_positions
from asr.scoring.normalizer import Normalizer

_COLLAR_SECONDS = 0.5  # by which a word may lie outside an overlapping segment that it belongs to
_MAX_SEGMENT_DISTANCE = 4  # in segments, from an untimed word's initial segment to a candidate that it does not overlap
_ANCHOR_MARGIN_WORDS = 3  # an untimed word with this many matching words on each side keeps its segment
_BEAM_WIDTH_ERRORS = 4
_MAX_ACTIVE_STATES = 64
_MAX_READINGS = 48  # of one hypothesis token
_TOKEN = re.compile(r"(?:\{[^{}]*\}|\[[^\[\]]+\]|\S)+")

type State = tuple[tuple[int, int], ...]  # (segment index, node) of each active segment that has left its first node


class _Path(NamedTuple):
    errors: int
    moved_words: int  # assigned to another segment than their first candidate; breaks ties
    segment_index: int  # of the last word
    previous: _Path | None


def has_overlap(segments: Sequence[Segment]) -> bool:
    """Return whether any two of `segments` overlap in time."""
    return len(set(_label_clusters(segments))) < len(segments)


def assign_timed_words(
    normalizer: Normalizer, segments: Sequence[Segment], words: Sequence[Segment | Word], default_indices: Sequence[int]
) -> list[int]:
    """Return an index into `segments` for each of `words`. Outside overlaps it is that of `default_indices`."""
    neighbors = _find_neighbors(segments)
    candidates = []
    for word, default_index in zip(words, default_indices, strict=True):
        nearby = [
            index
            for index in neighbors[default_index]
            if segments[index].start - _COLLAR_SECONDS <= word.midpoint <= segments[index].end + _COLLAR_SECONDS
        ]
        candidates.append([default_index, *nearby])
    tokens = normalizer.encode_hypotheses([word.text for word in words], has_notation=True)
    references = normalizer.encode_references([segment.text for segment in segments])
    return _assign_tokens(normalizer.symbols.slots, segments, references, tokens, candidates)


def sort_untimed_words(
    normalizer: Normalizer, segments: Sequence[Segment], hypothesis: str, *, has_notation: bool
) -> str:
    """Return `hypothesis` with the words of overlapping `segments` regrouped in the order of those segments."""
    words = _TOKEN.findall(hypothesis)
    tokens = normalizer.encode_hypotheses(words, has_notation=has_notation)
    references = normalizer.encode_references([segment.text for segment in segments])
    reference_words = list(map(normalizer.symbols.get_first_reading, references))
    token_words = list(map(normalizer.symbols.get_first_reading, tokens))
    candidates = _find_untimed_candidates(segments, reference_words, token_words)
    assigned = _assign_tokens(normalizer.symbols.slots, segments, references, tokens, candidates)
    reordered = sorted(range(len(words)), key=assigned.__getitem__)
    # The search prunes, and does not see compounds, so the original order stays unless this one is closer.
    reference = "".join(reference_words)
    original_errors = Levenshtein.distance(reference, "".join(token_words))
    errors = Levenshtein.distance(reference, "".join([token_words[index] for index in reordered]))
    return " ".join([words[index] for index in reordered]) if errors < original_errors else hypothesis


def _find_untimed_candidates(segments: Sequence[Segment], references: list[str], tokens: list[str]) -> list[list[int]]:
    """List the segments that each of `tokens` may belong to, from an alignment with the joined `references`."""
    reference, hypothesis = "".join(references), "".join(tokens)
    anchored = set[int]()
    for block in Levenshtein.opcodes(hypothesis, reference):
        if block.tag == "equal":
            anchored.update(range(block.src_start + _ANCHOR_MARGIN_WORDS, block.src_end - _ANCHOR_MARGIN_WORDS))
    token_starts = list(accumulate(map(len, tokens), initial=0))[:-1]
    segment_starts = list(accumulate(map(len, references), initial=0))[:-1]
    neighbors = _find_neighbors(segments)
    candidates = []
    for token_start, position in zip(token_starts, map_positions(hypothesis, reference, token_starts), strict=True):
        index = bisect_right(segment_starts, position) - 1
        previous_index = bisect_right(segment_starts, max(position - 1, 0)) - 1  # an insertion may belong to either
        indices = [index]
        if token_start not in anchored:
            indices += neighbors[index]
            if neighbors[previous_index]:
                indices += [previous_index, *neighbors[previous_index]]
        candidates.append(list(dict.fromkeys(indices)))
    return candidates


def _label_clusters(segments: Sequence[Segment]) -> list[int]:
    """Label each segment, so that a chain of overlapping segments shares one label."""
    labels = list(range(len(segments)))
    label = 0
    cluster_end = 0.0
    for index in sorted(labels, key=lambda index: segments[index].start):
        if segments[index].start >= cluster_end:
            label = index
        labels[index] = label
        cluster_end = max(cluster_end, segments[index].end)
    return labels


def _find_neighbors(segments: Sequence[Segment]) -> list[list[int]]:
    """For each segment, list those that overlap it, and the nearest others of its cluster."""
    labels = _label_clusters(segments)
    order = sorted(range(len(segments)), key=lambda index: segments[index].start)
    neighbors: list[list[int]] = [[] for _ in segments]
    for rank, index in enumerate(order):
        for later_rank in range(rank + 1, len(order)):
            other = order[later_rank]
            is_near = later_rank - rank <= _MAX_SEGMENT_DISTANCE and labels[other] == labels[index]
            if not is_near and segments[other].start >= segments[index].end:
                break
            neighbors[index].append(other)
            neighbors[other].append(index)
    return neighbors


class _SegmentGraph:
    """The word graph of one reference segment, with the cost in errors of consuming hypothesis words."""

    def __init__(self, codes: str, slots: Slots, *, is_ignored: bool) -> None:
        self._is_ignored = is_ignored
        self._nodes = WordGraph("" if is_ignored else codes, slots, collect_codes(codes, slots)).nodes
        self._successors: list[list[int]] = [[] for _ in self._nodes]
        for index, node in enumerate(self._nodes):
            for source, _ in node.predecessors:
                self._successors[source].append(index)
        self._deletion_costs = [int(bool(node.word) and not node.is_optional) for node in self._nodes]
        self.remaining_words = [0] * len(self._nodes)  # the minimum deletion count from each node to the end
        for index in reversed(range(len(self._nodes) - 1)):
            costs = (self._deletion_costs[target] + self.remaining_words[target] for target in self._successors[index])
            self.remaining_words[index] = min(costs)
        self._arcs: dict[int, tuple[list[int], dict[str, list[tuple[int, int]]]]] = {}
        self._transitions: dict[tuple[int, tuple[str, ...]], dict[int, int]] = {}

    def consume_token(self, node: int, readings: tuple[str, ...]) -> dict[int, int]:
        """Return the error count of each node that some reading of a token leads to from `node`."""
        if self._is_ignored:
            return {node: 0}
        if (node, readings) not in self._transitions:
            best_costs: dict[int, int] = {}
            for reading in readings:
                costs = {node: 0}
                for word in reading:
                    costs = self._consume_word(costs, word)
                for target, cost in costs.items():
                    best_costs[target] = min(cost, best_costs.get(target, cost))
            self._transitions[node, readings] = best_costs
        return self._transitions[node, readings]

    def _consume_word(self, costs: dict[int, int], word: str) -> dict[int, int]:
        next_costs: dict[int, int] = {}
        for node, cost in costs.items():
            next_nodes, matches = self._get_arcs(node)
            arcs = [(node, 1), *((target, 1) for target in next_nodes), *matches.get(word, ())]
            for target, arc_cost in arcs:
                next_costs[target] = min(cost + arc_cost, next_costs.get(target, cost + arc_cost))
        return next_costs

    def _get_arcs(self, start: int) -> tuple[list[int], dict[str, list[tuple[int, int]]]]:
        """Return the word nodes that directly follow `start` and, by word, all later nodes with deletion costs."""
        if start not in self._arcs:
            deletions = {start: 0}
            next_nodes = []
            matches = defaultdict(list)
            for index in range(start + 1, len(self._nodes)):
                node = self._nodes[index]
                costs = [deletions[source] for source, _ in node.predecessors if source in deletions]
                if not costs:
                    continue
                deletions[index] = min(costs) + self._deletion_costs[index]
                if node.word:
                    matches[node.word].append((index, min(costs)))
                    if min(costs) == 0:
                        next_nodes.append(index)
            self._arcs[start] = next_nodes, matches
        return self._arcs[start]


def _assign_tokens(
    slots: Slots, segments: Sequence[Segment], references: list[str], tokens: list[str], candidates: list[list[int]]
) -> list[int]:
    """Choose one of `candidates[n]` for each of `tokens`, minimizing the error count over all `references`."""
    contested_indices = {index for indices in candidates if len(indices) > 1 for index in indices}
    graphs = {
        index: _SegmentGraph(references[index], slots, is_ignored=is_ignored(segments[index].text))
        for index in contested_indices
    }
    remaining_tokens = Counter(index for indices in candidates for index in indices)
    active: set[int] = set()
    paths: dict[State, _Path] = {(): _Path(0, 0, -1, None)}
    for token, indices in zip(tokens, candidates, strict=True):
        if indices[0] not in graphs:
            paths = {state: path._replace(segment_index=indices[0], previous=path) for state, path in paths.items()}
            continue
        remaining_tokens.subtract(indices)
        active.update(indices)
        finished = {index for index in indices if not remaining_tokens[index]}
        active -= finished
        paths = _extend_paths(paths, graphs, indices, _expand_readings(token, slots), finished)
        paths = _prune_paths(paths, graphs, {index: remaining_tokens[index] for index in active})
    assigned = []
    path = paths[()]
    while path.previous:
        assigned.append(path.segment_index)
        path = path.previous
    return assigned[::-1]


def _expand_readings(codes: str, slots: Slots, enclosing_slots: str = "") -> tuple[str, ...]:
    """Return the first `_MAX_READINGS` word sequences that `codes` stands for."""
    choices = []
    for code in codes:
        if code in enclosing_slots or code not in slots:
            choices.append([code])
        else:
            choices.append(
                [
                    words
                    for reading in slots[code].readings
                    for words in _expand_readings(reading, slots, enclosing_slots + code)
                ]
            )
    return tuple(map("".join, islice(product(*choices), _MAX_READINGS)))


def _extend_paths(
    paths: dict[State, _Path],
    graphs: dict[int, _SegmentGraph],
    indices: list[int],
    readings: tuple[str, ...],
    finished: set[int],
) -> dict[State, _Path]:
    """Consume one token in each segment of `indices`. `finished` segments add their deletions and leave the state."""
    extended: dict[State, _Path] = {}
    for state, path in paths.items():
        nodes = dict(state)
        for index in indices:
            moved_words = path.moved_words + (index != indices[0])
            for target, cost in graphs[index].consume_token(nodes.get(index, 0), readings).items():
                next_nodes = nodes | {index: target} if target else nodes.copy()
                errors = path.errors + cost
                for finished_index in finished:
                    errors += graphs[finished_index].remaining_words[next_nodes.pop(finished_index, 0)]
                next_state = tuple(sorted(next_nodes.items()))
                if next_state not in extended or (errors, moved_words) < extended[next_state][:2]:
                    extended[next_state] = _Path(errors, moved_words, index, path)
    return extended


def _prune_paths(
    paths: dict[State, _Path], graphs: dict[int, _SegmentGraph], remaining_tokens: dict[int, int]
) -> dict[State, _Path]:
    """Keep the best paths by their errors plus a lower bound on the deletions that are still to come."""
    bounds = {}
    for state, path in paths.items():
        nodes = dict(state)
        bounds[state] = path.errors
        for index, token_count in remaining_tokens.items():
            bounds[state] += max(graphs[index].remaining_words[nodes.get(index, 0)] - token_count, 0)
    best_states = sorted(bounds, key=bounds.__getitem__)[:_MAX_ACTIVE_STATES]
    threshold = bounds[best_states[0]] + _BEAM_WIDTH_ERRORS
    return {state: paths[state] for state in best_states if bounds[state] <= threshold}
