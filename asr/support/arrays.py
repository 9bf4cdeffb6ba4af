"""Validation of arrays that are loaded from a file. Kernels do not check bounds, so corrupt data must not reach them.

The functions raise `ValueError` for a dtype, shape or value that training cannot produce. `name` identifies the array
in the message.
"""

import numpy as np

MAX_MAGNITUDE = 1e6  # far above any trained value, and its square does not overflow
MIN_PROBABILITY = 1e-30  # its logarithm is finite in float32

Shape = tuple[int | None, ...]  # None matches any size


def check_float_array(
    name: str, array: np.ndarray, shape: Shape, min_value: float = -MAX_MAGNITUDE, max_value: float = MAX_MAGNITUDE
) -> None:
    check_array(name, array, (np.float32, np.float64), shape, min_value, max_value)


def check_integer_array(
    name: str, array: np.ndarray, shape: Shape, min_value: float = -np.inf, max_value: float = np.inf
) -> None:
    check_array(name, array, (np.int32, np.int64), shape, min_value, max_value)


def check_array(
    name: str, array: np.ndarray, dtypes: tuple[type, ...], shape: Shape, min_value: float, max_value: float
) -> None:
    """Check that `array` has one of `dtypes`, matches `shape` and has values in [`min_value`, `max_value`]."""
    if array.dtype not in dtypes:
        raise ValueError(f"{name}: expected dtype {' or '.join(dtype.__name__ for dtype in dtypes)}, got {array.dtype}")
    if array.ndim != len(shape) or any(size not in (None, array.shape[axis]) for axis, size in enumerate(shape)):
        raise ValueError(f"{name}: expected shape {shape}, got {array.shape}")
    if array.size and not (min_value <= array.min() and array.max() <= max_value):  # NaN fails both comparisons
        raise ValueError(f"{name}: expected values in [{min_value}, {max_value}], got [{array.min()}, {array.max()}]")


def check_condition(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f"{name}: invalid or inconsistent values")
