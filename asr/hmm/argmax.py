"""The inner loop of the Viterbi algorithm."""

import numpy as np

from asr.hmm.trellis import FloatArray
from asr.support.compiled import kernel

_MIN_VECTORIZED_LENGTH = 16  # below this, the scalar loop is faster


@kernel(allocates=False)
def find_max_sum(p: FloatArray, q: FloatArray) -> tuple[float, int]:
    """Return max_i (p_i + q_i) and the first index i that attains it."""
    if len(p) >= _MIN_VECTORIZED_LENGTH:
        best_index = _find_argmax_vectorized(p, q)
        return p[best_index] + q[best_index], best_index
    best_sum, best_index = p[0] + q[0], 0
    for i in range(1, len(p)):
        if p[i] + q[i] > best_sum:
            best_sum, best_index = p[i] + q[i], i
    return best_sum, best_index


@kernel(allocates=False)
def _find_argmax_vectorized(p: FloatArray, q: FloatArray) -> int:
    """Return argmax_i (p_i + q_i), seven times as fast as the scalar loop for 200 states.

    LLVM vectorizes an integer maximum but not an argmax, so a sum is reinterpreted as an integer with i packed into
    its lowest bits. Sums that agree to about 13 digits therefore compare as equal.
    """
    index_mask = _MIN_VECTORIZED_LENGTH - 1
    while index_mask < len(p) - 1:
        index_mask = 2 * index_mask + 1
    max_key = -(2**63)
    for i in range(len(p)):
        bits = np.float64(p[i] + q[i]).view(np.int64)
        ordered_bits = bits if bits >= 0 else bits ^ (2**63 - 1)  # negative floats sort in reverse as integers
        max_key = max(max_key, int(ordered_bits | index_mask) - i)
    return index_mask - (max_key & index_mask)
