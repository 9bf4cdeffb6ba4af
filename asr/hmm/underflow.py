"""Underflow-free arithmetic on probabilities, at nearly the speed of linear-domain floats.

A product of a few hundred probabilities underflows. Textbooks rescale α at each step, but that protects only the
states near the best one: another state can fall thousands of nats behind, become zero, and later prove to be on the
best path. The log domain protects all states, but needs an exponential for every term of every sum.

A *hybrid* number therefore stores a normal probability in the linear domain and a tiny one in the log domain. A
negative sign marks a logarithm. The operations work in the linear domain, and fall back to the log domain only if the
result is too small to be accurate.
"""

import math

import numpy as np

from asr.hmm.trellis import FloatArray
from asr.support.compiled import kernel

LOG_TINY = -645.0  # about log(1e-280); a smaller result is stored as a logarithm
TINY = math.exp(LOG_TINY)
MIN_SAFE_SUM = 1e-262  # omitting the tiny terms does not change a sum that is above this
_RESCALE_THRESHOLD = 1e-100  # a row is rescaled when it is all below this, so the product of two rows is still safe


@kernel(allocates=False)
def multiply(p: float, q: float, log_q: float) -> float:
    """Return the hybrid product p q of a hybrid `p` and a linear `q` ≤ 1, which may have underflowed to zero."""
    return p * q if p > 0 and p * q > TINY else from_log(to_log(p) + log_q)


@kernel(allocates=False)
def dot(p: FloatArray, q: FloatArray, log_q: FloatArray | None = None) -> float:
    """Return the hybrid sum Σ_i p_i q_i.

    `q` is hybrid like `p`, or linear if `log_q` is given. That saves a third of the time when many terms are tiny.
    """
    linear_sum = 0.0
    for i in range(len(p)):
        linear_sum += to_linear(p[i]) * (to_linear(q[i]) if log_q is None else q[i])
    if linear_sum > MIN_SAFE_SUM:
        return linear_sum
    log_total = -np.inf
    for i in range(len(p)):
        if q[i] != 0:
            log_total = log_add(log_total, to_log(p[i]) + (to_log(q[i]) if log_q is None else log_q[i]))
    return from_log(log_total)


@kernel(allocates=False)
def normalize_product(p: float, q: float, total: float) -> float:
    """Return p q / total in the linear domain, where p q is a term of `total`. The result is zero if `total` is."""
    if total > MIN_SAFE_SUM:
        return to_linear(p) * to_linear(q) / total
    return math.exp(to_log(p) + to_log(q) - to_log(total)) if total > -np.inf else 0.0


@kernel(allocates=False)
def log_sum(row: FloatArray) -> float:
    """Return log Σ_i row_i. `row` must have been through `rescale`, after which its tiny terms are negligible."""
    total = 0.0
    for i in range(len(row)):
        total += to_linear(row[i])
    return to_log(total)


@kernel(allocates=False)
def rescale(row: FloatArray) -> float:
    """Divide `row` in place by its maximum if that is below `_RESCALE_THRESHOLD`. Return the log of the divisor."""
    for i in range(len(row)):
        if row[i] > _RESCALE_THRESHOLD:
            return 0.0
    log_max = -np.inf
    for i in range(len(row)):
        row[i] = to_log(row[i])
        log_max = max(log_max, row[i])
    for i in range(len(row)):
        row[i] = from_log(row[i] - log_max) if log_max > -np.inf else 0.0
    return log_max


@kernel(allocates=False)
def to_linear(hybrid: float) -> float:
    """Convert `hybrid` to the linear domain, flushing a tiny value to zero."""
    return hybrid if hybrid > 0 else 0.0


@kernel(allocates=False)
def to_log(hybrid: float) -> float:
    return hybrid if hybrid < 0 else math.log(hybrid) if hybrid > 0 else -np.inf


@kernel(allocates=False)
def from_log(log_probability: float) -> float:
    return math.exp(log_probability) if log_probability > LOG_TINY else log_probability


@kernel(allocates=False)
def to_approximate_log(hybrid: float) -> float:
    """Approximate `to_log` from the bits of the float, which is much faster and at most 0.06 too low.

    `hybrid` must not be zero.
    """
    return hybrid if hybrid < 0 else (np.float64(hybrid).view(np.int64) - (1023 << 52)) * (math.log(2) / 2**52)


@kernel(allocates=False)
def log_add(a: float, b: float) -> float:
    """Return log(exp(a) + exp(b))."""
    high, low = (a, b) if a > b else (b, a)
    return high + math.log(1 + math.exp(low - high)) if low > high - 40 else high


def to_log_array(hybrid: np.ndarray) -> np.ndarray:
    """Apply `to_log` elementwise. Zero gives -inf without a warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(hybrid < 0, hybrid, np.log(hybrid))
