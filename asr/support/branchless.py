"""Branchless filtering for kernels.

Which items pass a pruning test is unpredictable, and a branch misprediction costs more than the test itself.
"""

from typing import Any

import numpy as np

from asr.support.compiled import kernel


@kernel(allocates=False)
def append_if(condition: bool, item: int, items: np.ndarray, count: Any) -> Any:
    """Append `item` to `items[:count]` if `condition` is true, and return the new count.

    `items[count]` is written in either case, so `items` needs one spare element.
    """
    items[count] = item
    return count + np.uint64(condition)
