"""Optimal segmentation of a token sequence: a cost for each break, and the set of breaks with the minimum total cost.

Subtitle cues, their lines and overlong sentences use the same break costs, with different limits and costs for spans.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from asr.text.phrasing import are_english_tokens, compute_cohesion, is_title
from asr.text.punctuation import ends_clause, ends_sentence, has_sentence_mark, starts_lowercase

PHRASE_PAUSE_SECONDS = 0.6  # ends a phrase in text without punctuation
BREATH_SECONDS = 0.15

# Costs are in arbitrary units. A break with a negative cost is made even if the tokens would fit without it.
_WORD_BOUNDARY_COST = 4.5
_CLAUSE_BOUNDARY_COST = 1.0
_SENTENCE_BOUNDARY_COST = -4.0
_COHESION_COST = 6.0  # added between words that belong together
_NO_SPACE_COST = 1.0  # added where there is no space, as the break may be inside a word
_NEWLINE_COST = -0.5  # added at a newline; small, as the text may only have been wrapped
_PAUSE_COST = -8.0  # added, times the square root of the pause in seconds
_PUNCTUATED_PAUSE_COST = -4.0  # the same in punctuated text, where punctuation is the more reliable cue
_MAX_PAUSE_SECONDS = 2.0  # a longer pause counts as this long


class Break(NamedTuple):
    cost: float
    ends_sentence: bool


def compute_break_costs(tokens: Sequence[str], pauses: Sequence[float]) -> list[Break]:
    """Return the break after each of `tokens`, which include their trailing punctuation and whitespace.

    `pauses` holds the seconds between consecutive tokens.
    """
    if not tokens:
        return []
    is_english = are_english_tokens(tokens)
    is_punctuated = any(map(has_sentence_mark, tokens))
    pause_cost = _PUNCTUATED_PAUSE_COST if is_punctuated else _PAUSE_COST
    breaks = []
    for (token, next_token), pause in zip(pairwise(tokens), pauses, strict=True):
        cost, is_sentence_end = _classify_boundary(token, next_token, pause, is_english, is_punctuated)
        cost += _NEWLINE_COST * ("\n" in token)
        cost += pause_cost * math.sqrt(min(max(pause, 0.0), _MAX_PAUSE_SECONDS))
        breaks.append(Break(cost, is_sentence_end))
    return [*breaks, Break(0.0, True)]


def _classify_boundary(token: str, next_token: str, pause: float, is_english: bool, is_punctuated: bool) -> Break:
    """Return the break between two tokens, without the cost terms for a newline and for the `pause` in seconds."""
    ends_line = "\n" in token
    if is_english and is_title(token) and not ends_line:
        return Break(_WORD_BOUNDARY_COST + _COHESION_COST, False)
    has_pause = pause >= BREATH_SECONDS and not starts_lowercase(next_token)
    ends_heading_or_verse = ends_line and (has_pause or not is_punctuated)
    if ends_heading_or_verse or ends_sentence(token.rstrip(), next_token, has_pause=has_pause):
        return Break(_SENTENCE_BOUNDARY_COST, True)
    if ends_clause(token, next_token):
        return Break(_CLAUSE_BOUNDARY_COST, False)
    cost = _WORD_BOUNDARY_COST + (_COHESION_COST * compute_cohesion(token, next_token) if is_english else 0.0)
    cost += _NO_SPACE_COST * (not token[-1:].isspace())
    is_cohesive = cost > _WORD_BOUNDARY_COST + _NO_SPACE_COST
    return Break(cost, not is_punctuated and pause >= PHRASE_PAUSE_SECONDS and not is_cohesive)


def find_min_cost_spans(
    token_count: int, list_spans: Callable[[int], Iterable[tuple[int, float]]]
) -> list[tuple[int, int]]:
    """Return the `(start, stop)` spans that cover `range(token_count)` at the minimum total cost.

    `list_spans(stop)` yields `(start, cost)` for each allowed span that ends at `stop`, and at least one. This is the
    dynamic program C(j) = min_i C(i) + cost(i, j), which takes linear time if spans have a bounded length.
    """
    min_costs = [0.0]
    best_starts = [0]
    for stop in range(1, token_count + 1):
        total_cost, best_start = min((min_costs[start] + cost, start) for start, cost in list_spans(stop))
        min_costs.append(total_cost)
        best_starts.append(best_start)
    boundaries = [token_count]
    while boundaries[-1]:
        boundaries.append(best_starts[boundaries[-1]])
    return list(pairwise(reversed(boundaries)))
