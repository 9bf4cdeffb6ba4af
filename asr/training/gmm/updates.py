"""Parameter updates for GMMs and self-loops: maximum likelihood, MAP adaptation, and mixing up by splitting."""

from dataclasses import replace

import numpy as np

from asr.acoustic.gmm import GmmScorer
from asr.acoustic.phones import compute_offsets
from asr.hmm.algorithms import diagonal_moments
from asr.training.gmm.statistics import GmmStats

VARIANCE_FLOOR = 0.3  # features are scaled to about unit variance within a state
MAP_PRIOR_FRAMES = 20.0  # τ
_MIN_OCCUPANCY_FRAMES = 3.0  # a Gaussian with fewer frames keeps its mean and variance
_WEIGHT_FLOOR = 1e-5
_SELF_LOOP_RANGE = 0.1, 0.98
_UNSEEN_SELF_LOOP_PROB = 0.6
_VARIANCE_PRIOR_FRAMES = 20.0
_MAX_MIXTURE_SIZE = 64  # in training; a saved model may have up to twice as many Gaussians
_MIN_SILENCE_GAUSSIANS = 8  # in each silence state
_FLAT_START_SILENCE_GAUSSIANS = 4  # with more, silence can absorb a word while other states have one Gaussian
_MIN_FRAMES_PER_GAUSSIAN = 25.0
_SPLIT_PERTURBATION = 0.2  # in standard deviations


def update_gmms(gmms: GmmScorer, stats: GmmStats) -> GmmScorer:
    """Re-estimate `gmms` from `stats`, with floored and smoothed variances.

    μ = Σ γ x / Σ γ,   σ² = Σ γ x² / Σ γ − μ²,   w_jk = Σ_t γ_t(j, k) / Σ_t γ_t(j)
    """
    means, variances = diagonal_moments(*stats, np.full(1, VARIANCE_FLOOR, np.float32))
    variances = _smooth_variances(variances, stats.counts[:, None], gmms)
    has_low_count = stats.counts < _MIN_OCCUPANCY_FRAMES
    means[has_low_count] = gmms.means[has_low_count]
    variances[has_low_count] = gmms.variances[has_low_count]
    counts = stats.counts + np.float32(_WEIGHT_FLOOR)
    return GmmScorer(gmms.state_offsets, counts / _sum_over_mixtures(counts, gmms), means, variances)


def update_self_loops(self_loop_counts: np.ndarray, exit_counts: np.ndarray) -> np.ndarray:
    """Estimate each state's self-loop probability, a_jj = Σ_t ξ_t(j, j) / Σ_t γ_t(j)."""
    self_loops = np.full(len(exit_counts), _UNSEEN_SELF_LOOP_PROB)
    np.divide(self_loop_counts, self_loop_counts + exit_counts, out=self_loops, where=exit_counts > 0)
    return self_loops.clip(*_SELF_LOOP_RANGE)


def map_adapt_means(prior: GmmScorer, stats: GmmStats, tau: float = MAP_PRIOR_FRAMES) -> GmmScorer:
    """MAP-adapt the means of `prior`, each of which counts as `tau` frames: μ = (Σ γ x + τ μ_prior) / (Σ γ + τ)."""
    return replace(prior, means=(stats.sums + tau * prior.means) / (stats.counts[:, None] + tau))


def map_adapt_gmms(prior: GmmScorer, stats: GmmStats, tau: float, variance_tau: float) -> GmmScorer:
    """MAP-adapt the means, variances and weights of `prior`, with τ = `tau` and τ' = `variance_tau` frames.

    σ² = (Σ γ (x − μ)² + τ' σ²_prior) / (Σ γ + τ'),   w ∝ Σ γ + τ w_prior
    """
    means = map_adapt_means(prior, stats, tau).means
    counts = stats.counts[:, None]
    scatter = stats.squares - 2 * means * stats.sums + counts * means**2
    variances = ((scatter + variance_tau * prior.variances) / (counts + variance_tau)).clip(VARIANCE_FLOOR)
    weights = stats.counts + tau * prior.weights
    return GmmScorer(prior.state_offsets, weights / _sum_over_mixtures(weights, prior), means, variances)


def map_adapt_self_loops(
    prior: np.ndarray, self_loop_counts: np.ndarray, exit_counts: np.ndarray, tau: float
) -> np.ndarray:
    """MAP-adapt the self-loop probabilities `prior`, each of which counts as `tau` frames."""
    return update_self_loops(self_loop_counts + tau * prior, exit_counts + tau * (1 - prior))


def create_flat_gmms(state_count: int, mean: np.ndarray, variance: np.ndarray) -> GmmScorer:
    """Give each of `state_count` states the same single Gaussian."""
    means = np.tile(mean.astype(np.float32), (state_count, 1))
    variances = np.tile(variance.astype(np.float32), (state_count, 1)).clip(VARIANCE_FLOOR)
    return GmmScorer(np.arange(state_count + 1), np.ones(state_count, np.float32), means, variances)


def compute_model_size(frame_count: int, frame_rate: float) -> tuple[int, float]:
    """Return the numbers of tied states and of Gaussians that `frame_count` frames of speech can train."""
    hours = frame_count / frame_rate / 3600
    return round(900.0 * hours**0.7), 7500.0 * hours**0.85


def allocate_gaussians(state_frames: np.ndarray, gaussian_count: float, silence_state_count: int) -> np.ndarray:
    """Divide about `gaussian_count` Gaussians among states by a power of their occupancies `state_frames`.

    The first `silence_state_count` states get a minimum. Otherwise the phones next to a pause would learn its clicks,
    breaths and beeps. A `gaussian_count` of 0 gives the sizes for the flat start.
    """
    shares = state_frames**0.3
    sizes = shares * gaussian_count / shares.sum()
    min_silence_size = _MIN_SILENCE_GAUSSIANS if gaussian_count else _FLAT_START_SILENCE_GAUSSIANS
    sizes[:silence_state_count] = sizes[:silence_state_count].clip(min_silence_size)
    sizes = np.minimum(sizes, state_frames / _MIN_FRAMES_PER_GAUSSIAN)
    return np.rint(sizes).clip(1, _MAX_MIXTURE_SIZE).astype(np.int64)


def split_gaussians(gmms: GmmScorer, mixture_sizes: np.ndarray, rng: np.random.Generator) -> GmmScorer:
    """Mix up toward `mixture_sizes` by splitting the highest-weight Gaussians of each state, each at most once."""
    states = gmms.gaussian_states
    weight_ranks = np.argsort(np.lexsort((-gmms.weights, states))) - gmms.state_offsets[states]
    split_counts = mixture_sizes - np.diff(gmms.state_offsets)
    copy_counts = 1 + (weight_ranks < split_counts[states])
    copy_offsets = compute_offsets(copy_counts)
    weights = (gmms.weights / copy_counts).repeat(copy_counts).astype(np.float32)
    means = gmms.means.repeat(copy_counts, axis=0)
    variances = gmms.variances.repeat(copy_counts, axis=0)
    pair_starts = copy_offsets[:-1][copy_counts == 2]
    signs = rng.choice([-1, 1], means[pair_starts].shape)
    perturbations = _SPLIT_PERTURBATION * np.sqrt(variances[pair_starts]) * signs
    means[pair_starts] += perturbations
    means[pair_starts + 1] -= perturbations
    return GmmScorer(copy_offsets[gmms.state_offsets], weights, means, variances)


def _smooth_variances(variances: np.ndarray, counts: np.ndarray, gmms: GmmScorer) -> np.ndarray:
    """Shrink `variances` toward their mixture's mean variance, and that toward 1, the more so for low `counts`."""
    tau = _VARIANCE_PRIOR_FRAMES
    mixture_variances = (_sum_over_mixtures(counts * variances, gmms) + tau) / (_sum_over_mixtures(counts, gmms) + tau)
    return variances + tau / (counts + tau) * (mixture_variances - variances)


def _sum_over_mixtures(values: np.ndarray, gmms: GmmScorer) -> np.ndarray:
    """Return, for each Gaussian, the sum of `values` over the mixture that it belongs to."""
    return np.add.reduceat(values, gmms.state_offsets[:-1])[gmms.gaussian_states]
