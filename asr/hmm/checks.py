"""Validation of users' parameters and observations. A `validate_` function returns a converted array.

Invalid input raises an `InputError`, in which `name` identifies the argument.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asr.errors import InputError
from asr.hmm.trellis import FloatArray

_SUM_TOLERANCE = 1e-5  # accepts float32 probabilities


def validate_finite(values: ArrayLike, name: str) -> FloatArray:
    """Return `values` as a finite, C-contiguous float64 array, copying only if necessary."""
    try:
        array = np.asarray(values, np.float64, order="C")
    except TypeError, ValueError:
        raise InputError(f"{name} must be numbers, in rows of equal length") from None
    if not np.isfinite(array).all():
        index = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise InputError(f"{name} must be finite, but [{index}] is NaN or infinite; remove or replace it")
    return array


def validate_probabilities(values: ArrayLike, name: str, *axis_names: str) -> FloatArray:
    """Return `values` as a non-negative array that has one axis per `axis_names` and sums to one along the last."""
    array = validate_finite(values, name)
    if array.ndim != len(axis_names) or not array.size:
        raise InputError(f"{name} must have the shape [{', '.join(axis_names)}], got {list(array.shape)}")
    if array.min() < 0:
        raise InputError(f"{name} must not be negative, got {array.min():g}; give probabilities, not logarithms")
    row_sums = np.atleast_1d(array.sum(axis=-1))
    worst_row = np.abs(row_sums - 1).argmax()
    if abs(row_sums[worst_row] - 1) > _SUM_TOLERANCE:
        subject = f"row {worst_row} of {name}" if array.ndim == 2 else name
        is_transposed = array.ndim == 2 and np.abs(array.sum(axis=0) - 1).max() <= _SUM_TOLERANCE
        remedy = "the columns do, so transpose the array" if is_transposed else "divide by the sum"
        raise InputError(f"{subject} sums to {row_sums[worst_row]:g}, not one; {remedy}")
    return array


def validate_indices(values: ArrayLike, name: str, count: int | None) -> np.ndarray:
    """Return symbol or state indices as int64 [T], all in [0, `count`)."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"{name}s must have the shape [steps], got {list(array.shape)}; give several sequences as a list"
        )
    has_integral_floats = array.dtype.kind == "f" and np.isfinite(array).all() and not (array % 1).any()
    if array.dtype.kind not in "iub" and not has_integral_floats:
        raise InputError(f"{name}s must be whole numbers from 0, unless the model was given names for them")
    array = np.ascontiguousarray(array, np.int64)
    limit = 2**31 if count is None else count
    if array.view(np.uint64).max(initial=0) >= limit:  # a negative index is above any limit when read as unsigned
        raise InputError(f"{name} {array[(array < 0) | (array >= limit)][0]} is out of range; use 0 to {limit - 1}")
    return array


def validate_frames(values: ArrayLike, dimensions: int | None) -> FloatArray:
    """Return observations as float64 [T, D], where D is `dimensions` unless that is None. [T] is read as [T, 1]."""
    array = validate_finite(values, "observations")
    if array.ndim == 1 and dimensions in (1, None):
        return array[:, None]
    if array.ndim != 2 or dimensions not in (array.shape[1], None):
        is_transposed = array.ndim == 2 and len(array) == dimensions
        remedy = "transpose it" if is_transposed else "give one row per step, and several sequences as a list"
        raise InputError(
            f"a sequence must have the shape [steps, {dimensions or 'features'}], got {list(array.shape)}; {remedy}"
        )
    return array


def validate_posteriors(gamma: ArrayLike, step_count: int) -> FloatArray:
    """Return `gamma` as float64 [step_count, N]."""
    array = np.ascontiguousarray(gamma, np.float64)
    if array.ndim != 2 or len(array) != step_count:
        raise InputError(f"gamma must have the shape [{step_count} steps, states], got {list(array.shape)}")
    return array


def check_min_integer(value: int, name: str, minimum: int) -> None:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, got {value!r}")


def set_readonly_arrays(model: Any, **arrays: FloatArray) -> None:
    """Set read-only copies of `arrays` on the frozen dataclass `model`, so that its cached properties stay valid."""
    for name, array in arrays.items():
        copy = array.copy()
        copy.flags.writeable = False
        object.__setattr__(model, name, copy)
