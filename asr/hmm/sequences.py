"""Batches: one sequence or a list of sequences, concatenated so that a kernel processes them in one call."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from asr.errors import InputError


class SequenceBatch(NamedTuple):
    values: np.ndarray  # [T, ...]
    offsets: np.ndarray  # [S + 1] sequence s is values[offsets[s]:offsets[s + 1]]
    is_list: bool  # whether the caller passed a list, and so expects one result per sequence

    def unpack_step_results(self, results: np.ndarray) -> Any:
        """Split `results` [T, ...] into a list with one array per sequence, if the input was a list."""
        return [results[begin:end] for begin, end in pairwise(self.offsets.tolist())] if self.is_list else results

    def unpack_sequence_results(self, results: np.ndarray) -> Any:
        """Return `results` [S] if the input was a list, or else its only element."""
        return results if self.is_list else float(results[0])

    def drop_sequences(self, indices: tuple[int, ...]) -> SequenceBatch:
        lengths = np.diff(self.offsets)
        is_kept = np.isin(np.arange(len(lengths)), indices, invert=True)
        offsets = np.append(0, lengths[is_kept].cumsum())
        return SequenceBatch(self.values[is_kept.repeat(lengths)], offsets, self.is_list)


def build_batch(x: Any, *, has_vector_steps: bool = False) -> SequenceBatch:
    """Concatenate `x`, a sequence or a list of them. With `has_vector_steps`, a list of 1-D rows is one sequence."""
    try:
        is_list = _is_list_of_sequences(x, has_vector_steps)
        sequences = x if is_list else [x]
        lengths = [len(sequence) for sequence in sequences]
        if 0 in lengths:
            raise InputError(f"sequence {lengths.index(0)} is empty; a sequence needs at least one step")
        values = np.concatenate(sequences) if len(sequences) > 1 else np.asarray(sequences[0])
    except InputError:
        raise
    except TypeError, ValueError:
        raise InputError(
            "expected a sequence with one row per step, or a list of sequences with the same number of columns"
        ) from None
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return SequenceBatch(values, offsets, is_list)


def iter_chunk_slices(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield slices of `row_count` rows, small enough for a [chunk, column_count] array to fit in the CPU cache."""
    chunk_size = max(256 // column_count, 1) * 128
    return (slice(begin, begin + chunk_size) for begin in range(0, row_count, chunk_size))


def _is_list_of_sequences(x: Any, has_vector_steps: bool) -> bool:
    if not isinstance(x, list | tuple) or not x:
        return False
    element_ndim = np.ndim(x[0])
    if element_ndim != 1:
        return element_ndim > 1
    # [[3], [1], [2]] is one sequence written as a column.
    return not has_vector_steps and not all(isinstance(row, list | tuple) and len(row) == 1 for row in x)
