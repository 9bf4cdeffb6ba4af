"""The lattice that a search produces: its best path with times and posteriors, N-best lists and alternative paths.

`backpointers.py` defines its nodes and arcs. An arc's *loss* is how far it scores below the best arc into its target
node, so the losses along any path add up to how far that path scores below the best path.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP). Here it is scaled by the acoustic scale, and includes the path's transition and graph costs.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import BEGINS_WORD, ENDS_WORD, UNKNOWN, WORD_POSITION_COUNT
from asr.decoder.confidence import WordHypothesis
from asr.decoder.graph import PAUSE, DecodingGraph
from asr.support.compiled import kernel

START_NODE = 0
NO_UNIT = -1
_POSTERIOR_SCALE = 0.6  # unscaled scores give overconfident posteriors
_TOLERANCE_SECONDS = 0.03  # by which another path's word may lie outside a word and still count toward its posterior
_TIME_BIN_SECONDS = 0.2  # alternative paths through the same word in the same bin are duplicates
_MAX_EXPANSIONS_PER_HYPOTHESIS = 20_000


class LatticeContext(NamedTuple):
    """What is needed, beside the nodes and arcs, to interpret a lattice."""

    graph: DecodingGraph
    frame_rate: float
    lookaheads: np.ndarray  # (nodes,) the LM look-ahead in each node's score
    offsets: np.ndarray  # (frames + 1,) the total that the search had subtracted from the scores
    upper_bounds: np.ndarray  # (frames + 1,) the cumulative score of each frame's best state


class ScoredArcs(NamedTuple):
    """Arcs in time order, with what each adds to a path's score."""

    sources: np.ndarray
    targets: np.ndarray
    acoustic_scores: np.ndarray  # times the acoustic scale
    graph_scores: np.ndarray  # the rest: the language model with its look-ahead, and the other weights
    units: np.ndarray  # the word or piece that the next phone completes, or NO_UNIT
    symbols: np.ndarray  # of the next phone


class AlternativePath(NamedTuple):
    """A path that has `units` instead of the best path's units `start:stop`."""

    start: int
    stop: int
    units: tuple[int, ...]
    loss: float
    arc: int  # one that this path takes, and the best path does not


class Lattice:
    def __init__(self, nodes: np.ndarray, arcs: np.ndarray, context: LatticeContext, *, is_complete: bool) -> None:
        """Each of `arcs` must lie on a path from the first of `nodes` to the last."""
        self.is_complete = is_complete  # whether the best path ends in a final state
        self.frame_rate = context.frame_rate
        self.frame_count = int(nodes["frame"][-1])
        self.score = float(context.offsets[-1] + nodes["score"][-1])
        self._nodes = nodes
        self._arcs = arcs
        self._context = context

        graph = context.graph
        branches = arcs["branch"]
        is_leaf = graph.child_offsets.take(branches) == graph.child_offsets.take(branches + 1)
        self._symbols = graph.symbols.take(branches)  # of the phone that follows each arc
        # The word or piece that this phone completes.
        self._units = np.where(
            is_leaf & (branches != PAUSE), graph.units.take(graph.start_ranks.take(branches)), NO_UNIT
        )
        self._target_frames = nodes["frame"].take(arcs["target"])

        self._losses = (nodes["score"].take(arcs["target"]) - arcs["score"]).astype(np.float64)
        self._weights = np.exp(-_POSTERIOR_SCALE * self._losses)
        self._alpha = np.zeros(len(nodes))
        self._beta = np.zeros(len(nodes))
        _run_forward_backward(arcs, self._weights, self._alpha, self._beta)
        self._posteriors = self._alpha.take(arcs["source"]) * self._weights * self._beta.take(arcs["target"])

        self._best_path = self._trace_best_path()
        path_nodes = nodes.take(arcs["target"][self._best_path])
        frames = self._path_frames = path_nodes["frame"]
        self._path_deficits = context.upper_bounds[frames] - context.offsets[frames] - path_nodes["score"]
        self.words = list(self._generate_best_words())
        self.units = [unit for word in self.words for unit in word.units]

    @property
    def ends_in_speech(self) -> bool:
        """Whether the last phone of the best path is a speech phone."""
        path = self._best_path
        return len(path) > 1 and bool(self._symbols[path[-2]] // WORD_POSITION_COUNT > UNKNOWN)

    def compute_cumulative_deficits(self) -> np.ndarray:
        """Return the best path's cumulative deficit at each frame boundary, (frames + 1,)."""
        return np.append(0, np.interp(np.arange(1, self.frame_count + 1), self._path_frames, self._path_deficits))

    def find_nbest(self, count: int, format_units: Callable[[Iterable[int]], str]) -> dict[str, float]:
        """Return up to `count` distinct texts with their losses, best first, by A* search from the last node."""
        incoming_arcs = defaultdict(list)
        columns = self._arcs["target"], self._arcs["source"], self._units, self._losses
        for target, *arc in zip(*(column.tolist() for column in columns), strict=True):
            incoming_arcs[target].append(arc)
        queue: list[tuple[float, int, tuple[int, ...]]] = [(0.0, len(self._nodes) - 1, ())]
        losses_by_text = {format_units(self.units): 0.0}  # the best path is first even in a tie
        visited: set[tuple[int, tuple[int, ...]]] = set()
        while queue and len(losses_by_text) < count and len(visited) < count * _MAX_EXPANSIONS_PER_HYPOTHESIS:
            loss, node, units = heapq.heappop(queue)
            if (node, units) in visited:
                continue
            visited.add((node, units))
            if node == START_NODE:
                losses_by_text.setdefault(format_units(units), loss)
            for source, unit, arc_loss in incoming_arcs[node]:
                heapq.heappush(queue, (loss + arc_loss, source, units if unit == NO_UNIT else (unit, *units)))
        return losses_by_text

    def find_alternative_paths(self, max_loss: float) -> list[AlternativePath]:
        """Return the best path through each competing word or pause, in increasing order of loss up to `max_loss`."""
        sources = self._arcs["source"]
        targets = self._arcs["target"]
        previous_arcs = self._nodes["best_arc"]
        remaining_losses, next_arcs = self._find_best_suffixes()
        path_losses = self._losses + remaining_losses[targets]
        best_units = self._select_units(self._best_path)
        unit_counts = (self._units[self._best_path] != NO_UNIT).cumsum().tolist()
        # For each node of the best path, the number of units before it.
        unit_indices = {START_NODE: 0} | dict(zip(targets[self._best_path].tolist(), unit_counts, strict=True))
        alternatives: dict[tuple, AlternativePath] = {}
        for arc in self._select_competing_arcs(path_losses, max_loss).tolist():
            path = deque([arc])
            while sources[path[0]] not in unit_indices:
                path.appendleft(previous_arcs[sources[path[0]]])
            while targets[path[-1]] not in unit_indices:
                path.append(next_arcs[targets[path[-1]]])
            start = unit_indices[sources[path[0]]]
            stop = unit_indices[targets[path[-1]]]
            units = self._select_units(np.array(path))
            if units != best_units[start:stop]:
                edit = _trim_common_units(best_units, start, stop, units)
                alternatives.setdefault(edit, AlternativePath(*edit, float(path_losses[arc]), arc))
        return list(alternatives.values())

    def boost_arcs(self, gains: Mapping[int, float]) -> Lattice:
        """Return the lattice in which each arc that is a key of `gains` scores that much more."""
        nodes = self._nodes.copy()
        arcs = self._arcs.copy()
        arc_scores = arcs["score"] - nodes["score"][arcs["source"]]
        arc_scores[list(gains)] += np.array(list(gains.values()), np.float32)
        nodes["score"], nodes["best_arc"] = _find_best_arcs(arcs["source"], arcs["target"], arc_scores)
        arcs["score"] = nodes["score"][arcs["source"]] + arc_scores
        return Lattice(nodes, arcs, self._context, is_complete=self.is_complete)

    def select_likely_arcs(self, min_posterior: float) -> ScoredArcs:
        """Return the arcs of the best path, and those whose posterior is at least `min_posterior`."""
        is_kept = self._posteriors >= min_posterior
        is_kept[self._best_path] = True
        arcs = self._arcs[is_kept]
        source_nodes = self._nodes.take(arcs["source"])
        offsets = self._context.offsets
        target_scores = arcs["score"] + offsets[self._target_frames[is_kept]]
        source_scores = source_nodes["score"] + offsets[source_nodes["frame"]]
        graph_scores = arcs["lookahead"] - self._context.lookaheads[arcs["source"]]
        acoustic_scores = target_scores - source_scores - graph_scores
        return ScoredArcs(
            arcs["source"], arcs["target"], acoustic_scores, graph_scores, self._units[is_kept], self._symbols[is_kept]
        )

    def _trace_best_path(self) -> np.ndarray:
        """Return the arcs of the best path, by backtracking from the last node."""
        best_arcs = self._nodes["best_arc"].tolist()
        sources = self._arcs["source"].tolist()
        path = []
        node = len(self._nodes) - 1
        while node != START_NODE:
            path.append(best_arcs[node])
            node = sources[path[-1]]
        return np.array(path[::-1])

    def _count_frames(self, seconds: float) -> int:
        return max(round(seconds * self.frame_rate), 1)

    def _select_units(self, path: np.ndarray) -> list[int]:
        return [unit for unit in self._units[path].tolist() if unit != NO_UNIT]

    def _find_best_suffixes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's least loss to the last node and the first arc of that path, by Viterbi in reverse."""
        last_node = len(self._nodes) - 1
        arcs = self._arcs[::-1]
        scores, best_arcs = _find_best_arcs(last_node - arcs["target"], last_node - arcs["source"], -self._losses[::-1])
        return -scores[::-1], len(arcs) - 1 - best_arcs[::-1]

    def _select_competing_arcs(self, path_losses: np.ndarray, max_loss: float) -> np.ndarray:
        """Return the arcs off the best path that end a unit or begin a pause: the best for each unit and time bin."""
        is_competing = ((self._units != NO_UNIT) | (self._arcs["branch"] == PAUSE)) & (path_losses < max_loss)
        is_competing[self._best_path] = False
        arcs = np.flatnonzero(is_competing)
        arcs = arcs[np.argsort(path_losses[arcs], kind="stable")]
        time_bins = self._target_frames[arcs].astype(np.int64) // self._count_frames(_TIME_BIN_SECONDS)
        first_indices = np.unique(self._units[arcs] + (time_bins << 32), return_index=True)[1]
        return arcs[np.sort(first_indices)]

    def _generate_best_words(self) -> Iterator[WordHypothesis]:
        """Yield the words of the best path. One that is truncated by the end of the audio is left out."""
        symbols = self._symbols[self._best_path]
        phones = (symbols // WORD_POSITION_COUNT).tolist()
        frames = self._path_frames.tolist()
        deficits = self._path_deficits.tolist()
        starts = np.flatnonzero(symbols & BEGINS_WORD).tolist()
        stops = (np.flatnonzero(symbols & ENDS_WORD) + 1).tolist()
        # The same spans, extended over the pauses beside each word.
        outer_spans = zip([0, *stops], [*starts[1:], len(symbols) - 1], strict=False)
        for start, stop, outer_span in zip(starts, stops, outer_spans, strict=False):
            units = self._select_units(self._best_path[start:stop])
            posterior = self._compute_word_posterior(units[-1], symbols[start:stop], frames[start], frames[stop])
            deficit = max(
                (deficits[last] - deficits[first]) / max(frames[last] - frames[first], 1)
                for first, last in ((start, stop), outer_span)
            )
            yield WordHypothesis(units, phones[start:stop], frames[start : stop + 1], min(posterior, 1.0), deficit)

    def _compute_word_posterior(self, unit: int, symbols: np.ndarray, start_frame: int, stop_frame: int) -> float:
        """Return the total posterior of the paths that have the same word at about the same frames."""
        tolerance = self._count_frames(_TOLERANCE_SECONDS)
        graph = self._context.graph
        if graph.word_state_count[0] == len(graph.final_weights):  # a closed vocabulary
            nearby = slice(*self._target_frames.searchsorted([start_frame - tolerance, stop_frame + tolerance]))
            return float(self._posteriors[nearby][self._units[nearby] == unit].sum())
        # A known word may also be spelled, so the paths that agree are those with the same phones.
        nearby = slice(*self._target_frames.searchsorted([start_frame - 3 * tolerance, stop_frame + tolerance]))
        return _compute_sequence_posterior(
            symbols, self._arcs[nearby], self._symbols[nearby], self._weights[nearby], self._alpha, self._beta
        )


def _trim_common_units(
    best_units: list[int], start: int, stop: int, units: list[int]
) -> tuple[int, int, tuple[int, ...]]:
    """Return the edit that replaces `best_units[start:stop]` with `units`, without their common prefix and suffix."""
    while units and start < stop and units[0] == best_units[start]:
        start += 1
        units = units[1:]
    while units and start < stop and units[-1] == best_units[stop - 1]:
        stop -= 1
        units = units[:-1]
    return start, stop, tuple(units)


def _find_best_arcs(sources: np.ndarray, targets: np.ndarray, arc_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's best score and best incoming arc, for one score on each arc."""
    weights = np.ones((1, 1), arc_scores.dtype)
    scores, best_arcs = run_viterbi(sources.astype(np.int64), targets.astype(np.int64), arc_scores[:, None], weights)
    return scores[:, 0], best_arcs[:, 0]


@kernel
def run_viterbi(
    sources: np.ndarray, targets: np.ndarray, terms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the best paths from node 0 over topologically sorted arcs, under several settings at once.

    The arcs' scores are `terms`, (arcs, terms), times `weights`, (terms, settings). Return each node's best score δ and
    best incoming arc ψ, both (nodes, settings).
    """
    node_count = targets.max() + 1
    setting_count = weights.shape[1]
    delta = np.full((node_count, setting_count), -np.inf, terms.dtype)
    psi = np.zeros((node_count, setting_count), np.int32)
    delta[0] = 0
    candidates = np.empty(setting_count, terms.dtype)
    for arc in range(len(sources)):
        source_scores = delta[sources[arc]]
        target_scores = delta[targets[arc]]
        best_arcs = psi[targets[arc]]
        for setting in range(setting_count):
            candidates[setting] = source_scores[setting]
        for term in range(len(weights)):
            for setting in range(setting_count):
                candidates[setting] += terms[arc, term] * weights[term, setting]
        for setting in range(setting_count):
            best_arcs[setting] = arc if candidates[setting] > target_scores[setting] else best_arcs[setting]
            target_scores[setting] = max(target_scores[setting], candidates[setting])
    return delta, psi


@kernel
def _compute_sequence_posterior(
    sequence: np.ndarray,
    arcs: np.ndarray,
    symbols: np.ndarray,
    weights: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
) -> float:
    """Return the probability that consecutive `arcs` of the path have the symbols `sequence`, by a forward pass."""
    min_node = arcs[0].target
    for arc in range(len(arcs)):
        min_node = min(min_node, arcs[arc].target)
    # For each node from `min_node` on: α of the paths that end there with each prefix of `sequence`.
    prefix_alpha = np.zeros((len(arcs), len(sequence)))
    posterior = 0.0
    for arc in range(len(arcs)):
        source, target = arcs[arc].source, arcs[arc].target
        for k in range(len(sequence)):
            if symbols[arc] == sequence[k] and (k == 0 or source >= min_node):
                probability = weights[arc] * (alpha[source] if k == 0 else prefix_alpha[source - min_node, k - 1])
                prefix_alpha[target - min_node, k] += probability
                posterior += probability * beta[target] * (k == len(sequence) - 1)
    return posterior


@kernel(allocates=False)
def _run_forward_backward(arcs: np.ndarray, weights: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> None:
    """Fill in each node's α, and its β divided by the total. The best path weighs 1, so underflow is harmless."""
    alpha[0] = 1
    for arc in range(len(arcs)):
        alpha[arcs[arc].target] += alpha[arcs[arc].source] * weights[arc]
    beta[-1] = 1 / alpha[-1]
    for arc in range(len(arcs) - 1, -1, -1):
        beta[arcs[arc].source] += weights[arc] * beta[arcs[arc].target]
