"""Finite-state grammars, which the decoder uses instead of an n-gram model: JSGF to NFA, and determinization.

In a grammar without weights, the arcs of a state and ending there are equally probable. With weights, a sentence has
the probability of its best parse: alternatives are normalized by weight, or else uniform, and an optional or repeated
item is taken with probability 0.5. A *cost* is a negative natural log probability.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asr.errors import InputError
from asr.lm.jsgf import MAX_NESTING_DEPTH, Expansion, Rules, read_rules
from asr.lm.ngram import OOV_ID, Automaton
from asr.support.files import StrPath
from asr.text.numbers import verbalize_numbers

_MAX_STATES = 200_000
_MAX_DUPLICATION_STEPS = 100_000  # the budget for DFA states that differ from another only in their residual costs
_MAX_ARC_COST = 80  # the decoder sums probabilities in float32, which underflows near e^-87
_NFA_START, _NFA_FINAL = 0, 1

_Subset = dict[int, float]  # a DFA state: its NFA states, each with its residual cost


class GrammarMatch(NamedTuple):
    """The result of `Grammar.match_prefix` for a word sequence."""

    sentence_length: int  # of its longest prefix that is a sentence, or 0
    is_complete: bool  # the whole sequence is a sentence
    can_continue: bool  # the grammar has an arc after the whole sequence


@dataclass(frozen=True)
class Grammar:
    """A deterministic weighted acceptor whose start state is 0. A word id is an index into `words`."""

    words: list[str]
    arcs: list[dict[int, int]]  # for each state, word id to target state
    costs: list[dict[int, float]]  # for each state, word id to arc cost
    final_costs: list[float]  # infinite for a non-final state

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: word_id for word_id, word in enumerate(self.words)}

    def match_prefix(self, word_ids: Iterable[int]) -> GrammarMatch:
        """Follow the arcs for `word_ids` from the start state, until a word has no arc."""
        state = sentence_length = 0
        for length, word_id in enumerate(word_ids, 1):
            if word_id not in self.arcs[state]:
                return GrammarMatch(sentence_length, is_complete=False, can_continue=False)
            state = self.arcs[state][word_id]
            if self.final_costs[state] < math.inf:
                sentence_length = length
        return GrammarMatch(sentence_length, self.final_costs[state] < math.inf, bool(self.arcs[state]))

    def accepts_sentence(self, words: Sequence[str]) -> bool:
        return self.match_prefix(self._word_ids.get(word, OOV_ID) for word in words).is_complete

    def to_automaton(self) -> Automaton:
        """Return the grammar in the decoder's array form, with no back-off arcs."""
        word_ids, targets = np.array([arc for arcs in self.arcs for arc in sorted(arcs.items())], np.int32).T
        costs = np.array([costs[word_id] for costs in self.costs for word_id in sorted(costs)], np.float32)
        return Automaton(
            start_state=0,
            arc_offsets=np.cumsum([0, *map(len, self.arcs)]).astype(np.int32),
            word_ids=word_ids,
            weights=-costs.clip(max=_MAX_ARC_COST),
            targets=targets,
            backoff_targets=np.full(len(self.arcs), -1, np.int32),
            backoff_weights=np.zeros(len(self.arcs), np.float32),
            final_weights=-np.array(self.final_costs, np.float32),
        )


def read_grammar(path: StrPath, vocabulary: Container[str] = ()) -> Grammar:
    """Compile the union of the public rules of the JSGF file `path`. Numbers are verbalized within `vocabulary`."""
    rules = read_rules(path)
    if not rules.public_names:
        raise InputError("has no public rule; write one such as: public <answer> = yes | no;", path)
    grammar = _Determinizer(_Nfa(rules, path, vocabulary)).build_grammar()
    is_final = [cost < math.inf for cost in grammar.final_costs]
    if not grammar.words or not any(is_final):
        raise InputError("allows no sentence; check its public rules", path)
    return grammar if rules.has_weights else _build_uniform_grammar(grammar.words, grammar.arcs, is_final)


def build_phrase_grammar(phrases: Iterable[Sequence[str]], *, repeated: bool = False) -> Grammar:
    """Return a grammar that accepts one of `phrases`. With `repeated`, they are single words and form a word loop."""
    word_ids: dict[str, int] = {}
    arcs: list[dict[int, int]] = [{}]
    final_states = set()
    for phrase in phrases:
        state = 0
        for word in phrase:
            word_id = word_ids.setdefault(word, len(word_ids))
            state = arcs[state].setdefault(word_id, 1 if repeated else len(arcs))
            if state == len(arcs):
                arcs.append({})
        final_states.add(state)
    if repeated:
        arcs[1] = arcs[0]
    return _build_uniform_grammar(list(word_ids), arcs, [state in final_states for state in range(len(arcs))])


def _build_uniform_grammar(words: list[str], arcs: list[dict[int, int]], is_final: list[bool]) -> Grammar:
    """Return a grammar in which each state's `arcs`, and ending there if it `is_final`, are equally probable."""
    choice_counts = np.add(list(map(len, arcs)), is_final)
    state_costs = np.log(choice_counts.clip(1), dtype=np.float32)
    costs = [dict.fromkeys(state_arcs, cost) for state_arcs, cost in zip(arcs, state_costs.tolist(), strict=True)]
    return Grammar(words, arcs, costs, np.where(is_final, state_costs, np.inf).tolist())


class _Nfa:
    """`rules` expanded into a nondeterministic automaton with epsilon arcs, from `_NFA_START` to `_NFA_FINAL`."""

    def __init__(self, rules: Rules, path: StrPath, vocabulary: Container[str]) -> None:
        self._rules = rules
        self._path = path
        self._vocabulary = vocabulary
        self._step_count = 0
        self.arcs: list[list[tuple[str, int, float]]] = [[], []]  # (word, target, cost)
        self._epsilon_arcs: list[list[tuple[int, float]]] = [[], []]  # (target, cost)
        for name, cost in zip(rules.public_names, self._compute_costs([1.0] * len(rules.public_names)), strict=True):
            self._add_paths(Expansion("rule", name), _NFA_START, _NFA_FINAL, cost, {}, 0)

    def _add_paths(
        self, item: Expansion, start: int, end: int, cost: float, active_rules: dict[str, tuple[int, int]], depth: int
    ) -> None:
        """Add the paths from the state `start` to `end` that accept `item`, with `cost` on their first arcs.

        `active_rules` has the (start, end) states of each rule that is being expanded, for right recursion.
        """
        self._count_steps(1)
        if depth > 5 * (MAX_NESTING_DEPTH + 1):
            raise InputError(f"rules are nested more than {MAX_NESTING_DEPTH} deep; flatten them", self._path)
        if item.kind == "word":
            words = verbalize_numbers([item.content], self._vocabulary)
            if words != [item.content]:
                item = Expansion("sequence", [Expansion("word", word) for word in words])
        match item.kind:
            case "word":
                self.arcs[start].append((item.content, end, cost))
            case "alternatives":
                branch_costs = self._compute_costs([weight for weight, _ in item.content])
                for (_, branch), branch_cost in zip(item.content, branch_costs, strict=True):
                    self._add_paths(branch, start, end, cost + branch_cost, active_rules, depth + 1)
            case "sequence" if not item.content:
                self._epsilon_arcs[start].append((end, cost))
            case "sequence":
                states = [start, *(self._add_state() for _ in item.content[1:]), end]
                for index, child in enumerate(item.content):
                    self._add_paths(
                        child, states[index], states[index + 1], 0 if index else cost, active_rules, depth + 1
                    )
            case "repeat":
                loop_start = self._add_state()
                loop_end = self._add_state()
                self._epsilon_arcs[start].append((loop_start, cost))
                self._epsilon_arcs[loop_end] += zip((loop_start, end), self._compute_costs([1.0, 1.0]), strict=True)
                self._add_paths(item.content, loop_start, loop_end, 0, active_rules, depth + 1)
            case "rule" if item.content in active_rules:
                rule_start, rule_end = active_rules[item.content]
                if rule_end != end:
                    message = f"{item.content} refers to itself before its end; use + or * to repeat"
                    raise InputError(message, self._path, item.line_number)
                self._epsilon_arcs[start].append((rule_start, cost))
            case "rule" if item.content in self._rules.expansions:
                rule_start = self._add_state()
                self._epsilon_arcs[start].append((rule_start, cost))
                active_rules = active_rules | {item.content: (rule_start, end)}
                self._add_paths(self._rules.expansions[item.content], rule_start, end, 0, active_rules, depth + 1)
            case "rule":
                message = f"there is no rule {item.content}; define it or check its spelling"
                raise InputError(message, self._path, item.line_number)

    def _compute_costs(self, weights: list[float]) -> list[float]:
        """Return −log(weight / Σ weights) for each of `weights`, or zeros if the grammar has no weights."""
        if not self._rules.has_weights:
            return [0.0] * len(weights)
        log_weights = np.log(weights)
        return (np.logaddexp.reduce(log_weights) - log_weights).tolist()

    def compute_epsilon_closure(self, queue: list[tuple[float, int]]) -> _Subset:
        """Return the epsilon closure of the (cost, state) pairs in `queue`, with minimum costs (Dijkstra)."""
        subset: _Subset = {}
        heapq.heapify(queue)
        while queue:
            cost, state = heapq.heappop(queue)
            if state not in subset:
                subset[state] = cost
                for target, arc_cost in self._epsilon_arcs[state]:
                    heapq.heappush(queue, (cost + arc_cost, target))
        self._count_steps(len(subset))
        return subset

    def _add_state(self) -> int:
        self.arcs.append([])
        self._epsilon_arcs.append([])
        return len(self.arcs) - 1

    def _count_steps(self, step_count: int) -> None:
        """Add `step_count` to the work of expansion and determinization, and raise `InputError` at the limit."""
        self._step_count += step_count
        if self._step_count > 10 * _MAX_STATES:
            raise InputError(f"expands past the limit of about {_MAX_STATES:,} states; use an n-gram model", self._path)


class _Determinizer:
    """The weighted subset construction (Mohri, 1997)."""

    def __init__(self, nfa: _Nfa) -> None:
        self._nfa = nfa
        self._subsets: list[_Subset] = []  # by DFA state
        # DFA states, by their NFA states and then by their residual costs.
        self._states: dict[frozenset[int], dict[tuple[float, ...], int]] = defaultdict(dict)
        self._duplication_steps = 0

    def build_grammar(self) -> Grammar:
        word_ids: dict[str, int] = {}
        arcs: list[dict[int, int]] = []
        costs: list[dict[int, float]] = []
        self._find_or_add_state([(0.0, _NFA_START)])
        for subset in self._subsets:  # this list grows during the loop
            targets_by_word = defaultdict(list)
            for state, residual in subset.items():
                for word, target, cost in self._nfa.arcs[state]:
                    targets_by_word[word].append((residual + cost, target))
            arcs.append({})
            costs.append({})
            for word, targets in sorted(targets_by_word.items()):
                word_id = word_ids.setdefault(word, len(word_ids))
                min_cost, _ = min(targets)
                arcs[-1][word_id] = self._find_or_add_state([(cost - min_cost, state) for cost, state in targets])
                costs[-1][word_id] = min_cost
        return Grammar(list(word_ids), arcs, costs, [subset.get(_NFA_FINAL, math.inf) for subset in self._subsets])

    def _find_or_add_state(self, nfa_states: list[tuple[float, int]]) -> int:
        """Return the DFA state for the epsilon closure of the (residual cost, state) pairs `nfa_states`.

        Loops that accept the same words at different costs give infinitely many residuals for the same NFA states.
        After `_MAX_DUPLICATION_STEPS` the first such DFA state is reused, which changes costs but not the language.
        """
        subset = self._nfa.compute_epsilon_closure(nfa_states)
        states = self._states[frozenset(subset)]
        residuals = tuple(round(subset[state], 6) for state in sorted(subset))
        if residuals not in states:
            if states:
                self._duplication_steps += len(subset) * (1 + sum(len(self._nfa.arcs[state]) for state in subset))
                if self._duplication_steps > _MAX_DUPLICATION_STEPS:
                    return next(iter(states.values()))
            states[residuals] = len(self._subsets)
            self._subsets.append(subset)
        return states[residuals]
