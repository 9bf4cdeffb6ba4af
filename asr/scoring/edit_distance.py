"""Levenshtein alignment of encoded transcripts, in which each character stands for one word."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

# Given an expected distance, RapidFuzz starts with a band around the diagonal, which is faster on long texts.
_EXPECTED_WORDS_PER_ERROR = 16
_MIN_ANCHOR_WORDS = 3  # this many consecutive matches end a mismatch region
_REGION_MARGIN_WORDS = 1  # matching words that a region includes at each end
_MAX_REGION_WORDS = 200  # a longer region is split, so that the time to search all regions stays linear


def compute_distances(references: list[str], hypotheses: list[str]) -> np.ndarray:
    """Return the edit distance between each of `references` and the hypothesis at the same index."""
    expected_distance = max(map(len, references), default=0) // _EXPECTED_WORDS_PER_ERROR
    return cpdist(references, hypotheses, scorer=Levenshtein.distance, score_hint=expected_distance, dtype=np.int64)


def compute_edits(reference: str, hypothesis: str, expected_distance: int | None = None) -> list[Any]:
    """Return a minimal edit script, as (operation, reference index, hypothesis index) tuples.

    The operation is "replace", "delete" or "insert".
    """
    return Levenshtein.editops(reference, hypothesis, score_hint=expected_distance).as_list()


def map_positions(source: Sequence[str], target: Sequence[str], positions: Sequence[int]) -> list[int]:
    """Map `positions` in `source` to the positions in `target` that an edit alignment pairs them with."""
    mapped: list[int] = []
    for block in Levenshtein.opcodes(source, target):
        offsets = range(block.src_end - block.src_start)
        mapped += [min(block.dest_start + offset, block.dest_end) for offset in offsets]
    mapped.append(len(target))
    return [mapped[position] for position in positions]


def find_mismatch_regions(reference: str, hypothesis: str) -> Iterator[tuple[slice, slice]]:
    """Yield disjoint slices of `reference` and `hypothesis` that cover all edits, with a margin of matching words."""
    start = end = None  # of the current region, as (reference index, hypothesis index)
    previous_end = 0  # in `reference`
    for operation, i, j in compute_edits(reference, hypothesis, len(reference) // _EXPECTED_WORDS_PER_ERROR):
        if start and end and (i - end[0] >= _MIN_ANCHOR_WORDS or max(i - start[0], j - start[1]) > _MAX_REGION_WORDS):
            margin = min(_REGION_MARGIN_WORDS, i - end[0])
            previous_end = end[0] + margin
            yield slice(start[0], previous_end), slice(start[1], end[1] + margin)
            start = None
        if not start:
            margin = min(_REGION_MARGIN_WORDS, i - previous_end)
            start = i - margin, j - margin
        end = i + (operation != "insert"), j + (operation != "delete")
    if start and end:
        yield slice(start[0], end[0] + _REGION_MARGIN_WORDS), slice(start[1], end[1] + _REGION_MARGIN_WORDS)
