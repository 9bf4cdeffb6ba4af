"""Forward, backward, Viterbi and Baum-Welch in textbook form, for T steps, N states and D features.

    start[j]     π_j        P(state j at the first step)
    a[i, j]      a_ij       P(state j at t + 1 | state i at t)
    b[x[t], j]   b_j(x_t)   P(x_t | state j at t); x[t] is the symbol, or t itself for continuous observations

Read `multiply(p, q)` as p q, `dot(p, q)` as Σ_i p_i q_i, and `normalize_product(p, q, total)` as p q / total. They do
not underflow, and the logarithms that are passed with a and b only make them faster. `rescale` divides a step's row by
a constant, which cancels in γ and ξ, and returns the logarithm of that constant. See `asr.hmm.underflow`.

A kernel is compiled, and writes its results to its last array parameters. Set NUMBA_DISABLE_JIT=1 to step through one.
"""

import numpy as np

from asr.hmm.argmax import find_max_sum
from asr.hmm.estimation import floor_covariances, normalize_counts
from asr.hmm.trellis import FloatArray
from asr.hmm.underflow import dot, log_sum, multiply, normalize_product, rescale
from asr.support.compiled import kernel

# 1. Evaluation: the likelihood of the observations, and the posteriors of the states.


@kernel(allocates=False)
def forward(
    start: FloatArray,
    a: FloatArray,
    log_a: FloatArray,
    b: FloatArray,
    log_b: FloatArray,
    x: np.ndarray,
    alpha: FloatArray,
    log_scales: FloatArray,
) -> float:
    """Fill `alpha` [T, N] with α_t(j) = P(x_1..x_t, state j at t), and return log P(x)."""
    step_count, state_count = alpha.shape
    for t in range(step_count):
        for j in range(state_count):  # α_1(j) = b_j(x_1) π_j, and α_t(j) = b_j(x_t) Σ_i α_{t-1}(i) a_ij
            predicted = dot(alpha[t - 1], a[:, j], log_a[:, j]) if t > 0 else start[j]
            alpha[t, j] = multiply(predicted, b[x[t], j], log_b[x[t], j])
        log_scales[t] = rescale(alpha[t])
    return log_sum(alpha[-1]) + log_scales.sum()  # P(x) = Σ_j α_T(j)


@kernel(allocates=False)
def backward(
    a: FloatArray,
    log_a: FloatArray,
    b: FloatArray,
    log_b: FloatArray,
    x: np.ndarray,
    beta: FloatArray,
    b_beta: FloatArray,
    log_scales: FloatArray,
) -> None:
    """Fill `beta` [T, N] with β_t(i) = P(x_{t+1}..x_T | state i at t), and `b_beta` with b_i(x_t) β_t(i), for ξ."""
    step_count, state_count = b_beta.shape
    for t in range(step_count - 1, -1, -1):
        for i in range(state_count):  # β_T(i) = 1, and β_t(i) = Σ_j a_ij b_j(x_{t+1}) β_{t+1}(j)
            beta[t, i] = dot(b_beta[t + 1], a[i], log_a[i]) if t < step_count - 1 else 1.0
            b_beta[t, i] = multiply(beta[t, i], b[x[t], i], log_b[x[t], i])
        log_scales[t] = rescale(b_beta[t])


@kernel(allocates=False)
def state_posteriors(alpha: FloatArray, beta: FloatArray, gamma: FloatArray) -> None:
    """Fill `gamma` [T, N] with γ_t(i) = P(state i at t | x). It may be the same array as `alpha`."""
    step_count, state_count = alpha.shape
    for t in range(step_count):
        likelihood = dot(alpha[t], beta[t])  # P(x) = Σ_i α_t(i) β_t(i), at any t
        for i in range(state_count):  # γ_t(i) = α_t(i) β_t(i) / P(x)
            gamma[t, i] = normalize_product(alpha[t, i], beta[t, i], likelihood)


@kernel(allocates=False)
def transition_posteriors(
    a: FloatArray, beta: FloatArray, b_beta: FloatArray, gamma: FloatArray, xi: FloatArray
) -> None:
    """Add ξ_t(i, j) = P(state i at t, state j at t + 1 | x) to `xi` [T - 1, N, N], or Σ_t ξ_t to `xi` [1, N, N]."""
    step_count, state_count = gamma.shape
    for t in range(step_count - 1):
        xi_t = xi[min(t, len(xi) - 1)]
        for i in range(state_count):
            gamma_i, beta_i = gamma[t, i], beta[t, i]
            if gamma_i > 0:
                # ξ_t(i, j) = α_t(i) a_ij b_j(x_{t+1}) β_{t+1}(j) / P(x), in which α_t(i) / P(x) = γ_t(i) / β_t(i)
                for j in range(state_count):
                    xi_t[i, j] += gamma_i * normalize_product(a[i, j], b_beta[t + 1, j], beta_i)


# 2. Decoding: the most probable path. It needs no sums of probabilities, so it runs in the log domain.


@kernel(allocates=False)
def viterbi(
    log_start: FloatArray, log_a: FloatArray, log_b: FloatArray, x: np.ndarray, log_delta: FloatArray, psi: np.ndarray
) -> None:
    """Fill `log_delta` and `psi`, both [T, N].

    δ_t(j) is the probability of the best path to state j at t, and the backpointer ψ_t(j) is its state at t - 1.
    """
    step_count, state_count = log_delta.shape
    for j in range(state_count):  # δ_1(j) = b_j(x_1) π_j
        log_delta[0, j] = log_b[x[0], j] + log_start[j]
        psi[0, j] = 0
    for t in range(1, step_count):
        for j in range(state_count):  # δ_t(j) = b_j(x_t) max_i δ_{t-1}(i) a_ij, and ψ_t(j) is that i
            best_score, psi[t, j] = find_max_sum(log_delta[t - 1], log_a[:, j])
            log_delta[t, j] = log_b[x[t], j] + best_score


@kernel(allocates=False)
def trace_back(log_delta: FloatArray, psi: np.ndarray, path: np.ndarray) -> float:
    """Fill `path` [T] with the best path q, and return log P(q, x)."""
    state = final_state = log_delta[-1].argmax()  # q_T = argmax_j δ_T(j)
    for t in range(len(path) - 1, -1, -1):
        path[t] = state
        state = psi[t, state]  # q_{t-1} = ψ_t(q_t)
    return log_delta[-1, final_state]


# 3. Training: the M step of Baum-Welch. It estimates the parameters as if the states were known, with γ and ξ, summed
# over all sequences, as the counts. `HiddenModel.fit` iterates it. `normalize_counts` divides a row by its sum.


def update_chain(start_counts: FloatArray, xi_sums: FloatArray, old_a: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the new π [N] and a [N, N]. A state with no outgoing counts in `xi_sums` keeps its row of `old_a`."""
    start = normalize_counts(start_counts)  # π_i ∝ γ_1(i)
    a = normalize_counts(xi_sums, old_a)  # a_ij = Σ_t ξ_t(i, j) / Σ_t Σ_k ξ_t(i, k)
    return start, a


@kernel
def symbol_counts(x: np.ndarray, gamma: FloatArray, symbol_count: int) -> FloatArray:
    """Return the expected counts [N, symbol_count] of the symbols `x` [T], to which the new b_j(k) is proportional."""
    step_count, state_count = gamma.shape
    counts = np.zeros((symbol_count, state_count))
    for t in range(step_count):
        for j in range(state_count):  # b_j(k) ∝ Σ_{t: x_t = k} γ_t(j)
            counts[x[t], j] += gamma[t, j]
    return counts.T


def gaussian_statistics(x: FloatArray, gamma: FloatArray, full: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the sufficient statistics of order 0, 1 and 2 for `x` [T, D] and `gamma` [T, N]. They are additive.

    `full` selects full covariance instead of diagonal.
    """
    counts = np.ones(len(x)) @ gamma  # Σ_t γ_t(j), as [N]
    sums = gamma.T @ x  # Σ_t γ_t(j) x_t, as [N, D]
    if full:
        return counts, sums, (gamma.T[:, None].copy() * x.T) @ x  # Σ_t γ_t(j) x_t x_tᵀ, as [N, D, D]
    return counts, sums, gamma.T @ x**2  # Σ_t γ_t(j) x_t², as [N, D]


def diagonal_moments(
    counts: FloatArray, sums: FloatArray, squares: FloatArray, variance_floor: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return means and variances [N, D]. A Gaussian with a zero count gets a zero mean and `variance_floor`."""
    counts = np.where(counts > 0, counts, 1)[..., None]
    means = sums / counts  # μ_j = Σ_t γ_t(j) x_t / Σ_t γ_t(j)
    variances = squares / counts - means**2  # σ_j² = Σ_t γ_t(j) (x_t - μ_j)² / Σ_t γ_t(j), expanded
    return means, np.maximum(variances, variance_floor)


def full_moments(
    counts: FloatArray, sums: FloatArray, products: FloatArray, variance_floor: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return means [N, D] and covariances [N, D, D], floored at `variance_floor` [N, D]."""
    counts = np.where(counts > 0, counts, 1)[:, None]
    means = sums / counts
    # Σ_j = Σ_t γ_t(j) (x_t - μ_j) (x_t - μ_j)ᵀ / Σ_t γ_t(j), expanded
    covariances = products / counts[:, None] - means[:, :, None] * means[:, None]
    return means, floor_covariances(covariances, variance_floor)
