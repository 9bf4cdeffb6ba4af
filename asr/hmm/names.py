"""Optional names for states and symbols. The algorithms use only indices, which follow the order of the names.

`kind` is "state" or "symbol", and is used in error messages.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asr.errors import InputError
from asr.hmm import checks

Names = Sequence[str] | None


def validate_names(names: Any, kind: str, count: int | None = None) -> Names:
    """Return `names` as a tuple of `count` distinct non-empty strings, or None if `names` is None."""
    if names is None:
        return None
    if not isinstance(names, Sequence | np.ndarray) or isinstance(names, str) or not all(map(_is_name, names)):
        raise InputError(f"the {kind} names must be a list of strings, none of them empty")
    if count not in (None, len(names)):
        raise InputError(f"there are {count} {kind}s but {len(names)} names; give one name per {kind}")
    if duplicates := [name for name, frequency in Counter(names).items() if frequency > 1]:
        raise InputError(f"two {kind}s are named '{duplicates[0]}'; make the names unique")
    return tuple(map(str, names))


def collect_names(values: ArrayLike) -> Names:
    """Return the distinct names in `values` in alphabetical order, or None if `values` are numbers."""
    array = np.asarray(values)
    return tuple(np.unique(array).tolist()) if is_name_array(array) else None


def encode_names(values: ArrayLike, kind: str, names: Names, count: int | None = None) -> np.ndarray:
    """Convert `values`, which are names or indices, to int64 indices [T]. Without `names`, `count` bounds them."""
    array = np.asarray(values)
    if names is not None and is_name_array(array):
        indices_by_name = {name: index for index, name in enumerate(names)}
        try:
            array = np.reshape([indices_by_name[name] for name in array.ravel().tolist()], array.shape)
        except KeyError as error:
            valid_names = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
            raise InputError(f"there is no {kind} named {error}; use one of {valid_names}") from None
    return checks.validate_indices(array, kind, count if names is None else len(names))


def decode_names(indices: np.ndarray, names: Names) -> np.ndarray:
    """Convert `indices` to `names`, unless that is None. The -1 of an impossible sequence becomes the empty string."""
    return indices if names is None else np.array([*names, ""])[indices]


def is_name_array(array: np.ndarray) -> bool:
    """Return whether `array` contains strings. A data frame's column stores them with the object dtype."""
    return array.dtype.kind == "U" or (array.dtype.kind in "OT" and all(map(_is_name, array.flat)))


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and value != ""
