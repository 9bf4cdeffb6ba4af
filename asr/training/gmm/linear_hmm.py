"""Dense forward-backward over a linear HMM, for a window of speech that may begin and end anywhere in a text.

Each state has a self-loop, a forward transition, and a skip over an optional pause. This is separate from
`asr.hmm.graph_forward_backward` for two reasons:

- Speed. The bootstrap's first models are too flat to prune by, so each frame here is a few vectorized float32 passes
  over all states. For 1,200 frames and 2,200 to 26,400 states, with random emissions, the sparse version took 12 times
  as long without a beam, and 4 to 5 times as long with a beam of 32 nats.
- Jumps. Any state may follow any other with a tiny probability, which passes over text that was not spoken, and
  keeps float32 from underflowing. A graph would need an arc for every pair of states.
"""

from typing import NamedTuple

import numpy as np

from asr.support.compiled import kernel

PAUSE_LABEL = 0
_JUMP_PROB = 1e-14
_MIN_POSTERIOR = 1e-4


class LinearHmm(NamedTuple):
    """Each array has one value for each state j."""

    labels: np.ndarray  # its column in the matrix of emission probabilities
    self_loop_probs: np.ndarray  # a_jj
    forward_probs: np.ndarray  # a_{j-1,j}
    skip_probs: np.ndarray  # a_{j-2,j}

    def slice_states(self, states: slice) -> LinearHmm:
        return LinearHmm(*(array[states] for array in self))


@kernel
def compute_forward(hmm: LinearHmm, b: np.ndarray, start_probs: np.ndarray, alpha: np.ndarray) -> None:
    """Fill `alpha`, (frames, states), up to a factor for each frame. The emissions `b` are (frames, labels)."""
    labels, self_loop_probs, forward_probs, skip_probs = hmm
    state_count = len(labels)
    jump_prob = np.float32(_JUMP_PROB / state_count)
    state_b = np.empty(state_count, np.float32)
    previous_2 = np.zeros(state_count + 2, np.float32)  # three views: α_{t-1}(j - 2), α_{t-1}(j - 1) and α_{t-1}(j)
    previous_1 = previous_2[1:]
    previous = previous_2[2:]
    for j in range(state_count):
        previous[j] = start_probs[j]
    for t in range(len(b)):
        _gather_emissions(b[t], labels, state_b)
        alpha_t = alpha[t]
        total = np.float32(0)
        for j in range(state_count):  # α_t(j) = b_j(x_t) Σ_i α_{t-1}(i) a_ij
            arcs = previous[j] * self_loop_probs[j] + previous_1[j] * forward_probs[j] + previous_2[j] * skip_probs[j]
            alpha_t[j] = state_b[j] * (arcs + jump_prob)
            total += alpha_t[j]
        for j in range(state_count):
            previous[j] = alpha_t[j] / total


@kernel
def compute_posteriors(
    hmm: LinearHmm, b: np.ndarray, end_probs: np.ndarray, alpha: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Run the backward pass. Return γ summed by label, (frames, labels), and each frame's most probable state."""
    labels, self_loop_probs, forward_probs, skip_probs = hmm
    state_count = len(labels)
    gamma = np.zeros(b.shape, np.float32)
    best_states = np.zeros(len(b), np.int64)
    jump_prob = np.float32(_JUMP_PROB / state_count)
    beta = end_probs.copy()
    state_b = np.empty(state_count, np.float32)
    forward_terms = np.zeros(state_count + 2, np.float32)  # by target state
    skip_terms = np.zeros(state_count + 2, np.float32)
    forward_terms_by_source = forward_terms[1:]
    skip_terms_by_source = skip_terms[2:]
    for t in range(len(b) - 1, -1, -1):
        alpha_t = alpha[t]
        total = np.float32(0)
        for j in range(state_count):  # γ_t(j) ∝ α_t(j) β_t(j)
            total += alpha_t[j] * beta[j]
        min_product = np.float32(_MIN_POSTERIOR) * total
        max_product = np.float32(0)
        for j in range(state_count):
            product = alpha_t[j] * beta[j]
            if product > min_product:
                gamma[t, labels[j]] += product / total
                if product > max_product:
                    max_product = product
                    best_states[t] = j
        _gather_emissions(b[t], labels, state_b)
        total = np.float32(0)
        for j in range(state_count):
            beta[j] *= state_b[j]
            forward_terms[j], skip_terms[j] = forward_probs[j] * beta[j], skip_probs[j] * beta[j]
            total += beta[j]
        for i in range(state_count):  # β_{t-1}(i) = Σ_j a_ij b_j(x_t) β_t(j)
            arcs = self_loop_probs[i] * beta[i] + forward_terms_by_source[i] + skip_terms_by_source[i]
            beta[i] = arcs / total + jump_prob
    return gamma, best_states


@kernel(allocates=False)
def _gather_emissions(label_b: np.ndarray, labels: np.ndarray, state_b: np.ndarray) -> None:
    """Set `state_b` to `label_b[labels]`. This gather is a separate loop so that the callers' loops vectorize."""
    for j in range(len(labels)):
        state_b[j] = label_b[labels[j]]
