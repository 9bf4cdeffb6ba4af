"""Reference implementations: exhaustive enumeration of paths, and log-domain forward-backward for long sequences."""

import itertools

import numpy as np
from scipy.special import logsumexp


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


class Enumeration:
    """Exact inference results for one sequence, from all `paths` [P, T] and their log probabilities `scores` [P]."""

    def __init__(self, paths, scores, state_count):
        self.log_likelihood = logsumexp(scores)
        self.best_path = paths[scores.argmax()]
        self.best_score = scores.max()
        is_possible = self.best_score > -np.inf
        self.path_posteriors = np.exp(scores - self.log_likelihood) if is_possible else np.zeros(len(paths))
        one_hot = np.eye(state_count)[paths]
        self.gamma = np.einsum("p,pti->ti", self.path_posteriors, one_hot)
        self.xi = np.einsum("p,pti,ptj->tij", self.path_posteriors, one_hot[:, :-1], one_hot[:, 1:])


def enumerate_hmm(start, transitions, log_b, end=None):
    step_count, state_count = log_b.shape
    paths = np.array(list(itertools.product(range(state_count), repeat=step_count)))
    scores = log_b[np.arange(step_count), paths].sum(axis=1)
    scores += log(start)[paths[:, 0]] + log(transitions)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    if end is not None:
        scores += log(end)[paths[:, -1]]
    return Enumeration(paths, scores, state_count)


def compute_transition_counts(start, transitions, log_b):
    """Return Σ_t ξ_t [N, N], by the textbook recursions."""
    log_a = log(transitions)
    log_alpha = log(start) + log_b
    log_beta = np.zeros(log_b.shape)
    for t in range(1, len(log_b)):
        log_alpha[t] = np.logaddexp.reduce(log_alpha[t - 1, :, None] + log_a) + log_b[t]
        log_beta[-t - 1] = np.logaddexp.reduce(log_a + log_b[-t] + log_beta[-t], axis=1)
    log_xi = log_alpha[:-1, :, None] + log_a + (log_b + log_beta)[1:, None]
    return np.exp(log_xi - logsumexp(log_alpha[-1])).sum(axis=0)


def iter_segmentations(step_count, state_count, max_duration):
    """Yield (states, lengths) for every division of `step_count` steps into labelled segments."""
    for segment_count in range(1, step_count + 1):
        for boundaries in itertools.combinations(range(1, step_count), segment_count - 1):
            lengths = np.diff([0, *boundaries, step_count])
            if lengths.max() <= max_duration:
                for states in itertools.product(range(state_count), repeat=segment_count):
                    yield np.array(states), lengths


def enumerate_hsmm(start, transitions, durations, log_b):
    """Enumerate all segmentations. The result also has the expected `transition_counts` and `duration_counts`."""
    step_count, state_count = log_b.shape
    max_duration = durations.shape[1]
    paths, scores, transition_counts, duration_counts = [], [], [], []
    for states, lengths in iter_segmentations(step_count, state_count, max_duration):
        path = np.repeat(states, lengths)
        # The last segment is censored: it may have any duration from its observed length on.
        censored_durations = durations[states[-1]] * (np.arange(1, max_duration + 1) >= lengths[-1])
        factors = [start[states[0]], censored_durations.sum()]
        factors += [*transitions[states[:-1], states[1:]], *durations[states[:-1], lengths[:-1] - 1]]
        paths.append(path)
        scores.append(log(factors).sum() + log_b[np.arange(step_count), path].sum())
        transition_counts.append(np.zeros((state_count, state_count)))
        np.add.at(transition_counts[-1], (states[:-1], states[1:]), 1)
        duration_counts.append(np.zeros((state_count, max_duration)))
        np.add.at(duration_counts[-1], (states[:-1], lengths[:-1] - 1), 1)
        duration_counts[-1][states[-1]] += censored_durations / (censored_durations.sum() or 1)
    result = Enumeration(np.array(paths), np.array(scores), state_count)
    result.transition_counts = np.tensordot(result.path_posteriors, transition_counts, 1)
    result.duration_counts = np.tensordot(result.path_posteriors, duration_counts, 1)
    return result
