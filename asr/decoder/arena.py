"""Arena allocation and a hash table for kernels, which never allocate.

A kernel appends to an array that has spare capacity, and counts the items that it has `used`. When the capacity runs
out it returns, and its caller grows the array.
"""

from typing import Any

import numpy as np

from asr.support.compiled import kernel

NONE = -1

unsigned: Any = np.uint64  # an index of this type saves Numba's test for a negative one
int64: Any = np.int64  # an argument of any other integer type would make Numba compile a kernel again

_INITIAL_CAPACITY = 1 << 20  # pages are committed only when they are written
_BUCKET_COUNT = 250_007  # a prime


def define_record(**fields: Any) -> np.dtype:
    """Return a structured dtype whose `fields` can be read as attributes, in kernels and in plain Python."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def allocate_arena(dtype: np.dtype) -> np.ndarray:
    return np.empty(_INITIAL_CAPACITY, dtype)


def grow_array(array: np.ndarray, used_count: int, capacity: int) -> np.ndarray:
    """Return `array` if it has this `capacity`, or else a larger one with the same first `used_count` items."""
    if capacity <= len(array):
        return array
    larger = np.empty(3 * capacity, array.dtype)
    larger[:used_count].view(np.uint8)[:] = array[:used_count].view(np.uint8)  # NumPy copies records field by field
    return larger


def reserve_capacity[Arenas: Any](arenas: Arenas, spare_count: int) -> Arenas:
    """Return the named tuple `arenas` with `spare_count` free items in each array that its record `used` counts."""
    for name, used_count in zip(arenas.used.dtype.names, arenas.used.item(), strict=True):
        array = getattr(arenas, name)
        if used_count + spare_count > len(array):
            arenas = arenas._replace(**{name: grow_array(array, used_count, used_count + spare_count)})
    return arenas


HASH_ENTRY = define_record(key="i8", value="i4", next="i4")  # entry 0 ends each bucket's chain


def allocate_buckets() -> np.ndarray:
    return np.zeros(_BUCKET_COUNT, np.int32)


@kernel(allocates=False)
def find_hash_entry(entries: np.ndarray, buckets: np.ndarray, used: Any, kind: int, first: int, second: int) -> int:
    """Return the index in `entries` of the key (kind, first, second). A new key is inserted with the value `NONE`."""
    key = kind << 60 | first << 29 | second
    bucket = unsigned(key) % unsigned(_BUCKET_COUNT)
    index = int64(buckets[bucket])
    while index and entries[index].key != key:
        index = int64(entries[index].next)
    if not index:
        index = used.hash_entries
        used.hash_entries += 1
        entry = entries[index]
        entry.key = key
        entry.value = NONE
        entry.next = buckets[bucket]
        buckets[bucket] = index
    return index
