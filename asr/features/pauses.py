"""Splitting at pauses: the choice of cut points that VAD, spotting, forced alignment and training share.

A caller lists its candidate cuts by position, in increasing order, and gives each a score, such as the pause's length.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np


def find_best_pause(
    positions: Sequence[float],
    scores: Sequence[float] | np.ndarray,
    min_position: float = -math.inf,
    max_position: float = math.inf,
    *,
    min_score: float = -math.inf,
) -> int | None:
    """Return the index of the highest score among the positions in [`min_position`, `max_position`].

    The first wins a tie. Return None if no candidate in that range reaches `min_score`.
    """
    start = bisect_left(positions, min_position)
    stop = bisect_right(positions, max_position)
    if start >= stop:
        return None
    best = start + int(np.argmax(scores[start:stop]))
    return best if scores[best] >= min_score else None


def split_at_pauses(
    positions: Sequence[float], pause_lengths: Sequence[float], start: float, min_length: float, max_length: float
) -> Iterator[int]:
    """Yield the indices of the pauses at which to cut, greedily from `start`.

    Pause `n` ends at the integer `positions[n]`, and is cut at its midpoint. A negative length forbids the cut. When a
    position is more than `max_length` after the last cut, the longest earlier pause that ends at least `min_length`
    after that cut is chosen. So the last position is never chosen: it only marks the end.
    """
    min_position = start + min_length
    for previous, position in pairwise(positions):
        if position - start <= max_length:
            continue
        best = find_best_pause(positions, pause_lengths, min_position, previous, min_score=0)
        if best is not None:
            yield best
            start = positions[best] - pause_lengths[best] // 2
            min_position = max(start + min_length, positions[best] + 1)
