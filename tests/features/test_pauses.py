"""The choice of cut points at pauses."""

import math

from asr.features.pauses import find_best_pause, split_at_pauses


def test_best_pause_is_the_first_maximum_in_the_closed_range():
    positions = [10, 20, 30, 40, 50]
    scores = [9, 3, 5, 5, 8]
    assert find_best_pause(positions, scores) == 0
    assert find_best_pause(positions, scores, 20, 40) == 2
    assert find_best_pause(positions, scores, 20, 50) == 4
    assert find_best_pause(positions, scores, 21, 29) is None
    assert find_best_pause(positions, scores, 20, 40, min_score=6) is None
    assert find_best_pause([], []) is None


def test_cuts_are_at_the_longest_allowed_pause_within_the_length_limits():
    positions = range(10, 130, 10)
    pause_lengths = [8, 2, 6, 4, 0, -1, -1, -1, 0, 2, 0, 0]
    # The first pause is too near the start. No cut is allowed from 60 to 80, so the third piece exceeds its limit.
    cuts = split_at_pauses(positions, pause_lengths, start=0, min_length=15, max_length=35)
    assert [positions[index] for index in cuts] == [30, 50, 90]


def test_zero_max_length_cuts_at_the_first_pause_after_min_length():
    positions = [5, 9, 15, 24, 26, 40, math.inf]
    cuts = split_at_pauses(positions, [0] * len(positions), start=5, min_length=10, max_length=0)
    assert [positions[index] for index in cuts] == [15, 26, 40]
