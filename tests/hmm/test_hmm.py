"""HMM, HSMM and MarkovChain against enumeration, hmmlearn and known parameters."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hmm.hmm_reference import compute_transition_counts, enumerate_hmm, enumerate_hsmm, log
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from asr.hmm import HMM, HSMM, Categorical, Emissions, Gaussian, GaussianMixture, MarkovChain
from asr.hmm.argmax import find_max_sum

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from benchmarks.hmm import EMISSION_TYPES, convert_to_hmmlearn, create_random_model


class PrecomputedScores(Emissions):
    """Emissions for which an observation is the row of log densities itself."""

    states = 0

    def __init__(self, state_count):
        self.states = state_count

    @property
    def dimensions(self):
        return self.states

    def log_densities(self, x):
        return x

    def reestimated(self, x, gamma):
        return self


def sample_distributions(rng, *shape, log_range=2):
    """Return random distributions over the last axis, with zeros. Nonzero weights span `log_range` nats."""
    values = np.exp(-log_range * rng.random(shape)) * (rng.random(shape) < 0.7)
    values[..., rng.integers(shape[-1])] += values.sum(axis=-1) == 0
    return values / values.sum(axis=-1, keepdims=True)


def sample_log_scores(rng, length, state_count, score_std):
    return np.where(rng.random((length, state_count)) < 0.93, rng.normal(0, score_std, (length, state_count)), -np.inf)


def assert_matches_enumeration(model, x, expected):
    assert model.log_likelihood(x) == pytest.approx(expected.log_likelihood, rel=1e-11)
    assert_allclose(model.posteriors(x), expected.gamma, atol=1e-10)
    path, score = model.viterbi(x)
    assert score == pytest.approx(expected.best_score, rel=1e-11)
    assert_array_equal(path, expected.best_path if score > -np.inf else -1)
    assert_array_equal(model.likeliest_states(x), expected.gamma.argmax(axis=1) if score > -np.inf else -1)


def assert_proportional_rows(fitted, counts):
    assert_allclose(fitted * counts.sum(axis=-1, keepdims=True), counts, atol=1e-9)


@pytest.mark.parametrize("score_std", [1, 100, 300, 5000])
@pytest.mark.parametrize("log_range", [2, 700])
def test_hmm_matches_enumeration(score_std, log_range):
    rng = np.random.default_rng(score_std + log_range)
    for _ in range(100):
        state_count = rng.choice([1, 2, 3, 4, 9])
        x = sample_log_scores(rng, rng.integers(1, 4 if state_count > 4 else 7), state_count, score_std)
        model = HMM(
            sample_distributions(rng, state_count, log_range=log_range),
            sample_distributions(rng, state_count, state_count, log_range=log_range),
            PrecomputedScores(state_count),
        )
        expected = enumerate_hmm(model.start, model.transitions, x)
        assert_matches_enumeration(model, x, expected)
        assert_allclose(model.transition_posteriors(x), expected.xi, atol=1e-10)
        if expected.best_score > -np.inf:
            fitted = model.fit([x], iterations=1)
            assert_allclose(fitted.start, expected.gamma[0], atol=1e-10)
            assert_proportional_rows(fitted.transitions, expected.xi.sum(axis=0))
            assert not fitted.transitions[model.transitions == 0].any()


@pytest.mark.parametrize("score_std", [3, 30, 150, 400])
def test_rescaling_does_not_underflow_any_state(score_std):
    """States fall far below the best and recover: rarely at the lowest `score_std`, and constantly at the highest."""
    rng = np.random.default_rng(score_std)
    for _ in range(40):
        state_count = rng.choice([2, 3, 4, 9, 24])
        log_range = rng.choice([2, 100, 400])
        model = HMM(
            sample_distributions(rng, state_count, log_range=700),
            sample_distributions(rng, state_count, state_count, log_range=log_range),
            PrecomputedScores(state_count),
        )
        sequences = [rng.normal(0, score_std, (length, state_count)) for length in (1, 2, 5, 30, 150)]
        reference = convert_to_hmmlearn(replace(model, emissions=Gaussian(np.ones(state_count), np.ones(state_count))))
        reference._compute_log_likelihood = lambda x: x
        for x, log_likelihood, gamma in zip(
            sequences, model.log_likelihood(sequences), model.posteriors(sequences), strict=True
        ):
            expected_log_likelihood, expected_gamma = reference._score_log(x, compute_posteriors=True)
            assert log_likelihood == pytest.approx(expected_log_likelihood, rel=1e-11)
            assert_allclose(gamma, expected_gamma, atol=1e-9)
        transition_counts = sum(compute_transition_counts(model.start, model.transitions, x) for x in sequences)
        assert_proportional_rows(model.fit(sequences, 1).transitions, transition_counts)


def test_beta_is_independent_of_the_current_frame():
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], PrecomputedScores(2))
    x = np.random.default_rng(0).normal(size=(5, 2))
    assert_allclose(model.log_beta(np.vstack([[-np.inf, -np.inf], x[1:]])), model.log_beta(x))


def test_outlier_frame_does_not_reduce_the_precision_of_posteriors():
    """This also holds if the frame's best state is unreachable."""
    model = HMM([1, 0, 0], [[0.5, 0.5, 0], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7]], PrecomputedScores(3))
    x = np.random.default_rng(0).normal(size=(40, 3))
    for first in ([-1e60, -1e60, -1e60], [-1e60, 0, 0]):
        assert_allclose(model.posteriors(np.vstack([first, x[1:]])), model.posteriors(x), atol=1e-12)


def test_alpha_beta_delta_and_psi_match_their_definitions():
    rng = np.random.default_rng(0)
    for _ in range(10):
        model = HMM(sample_distributions(rng, 3), sample_distributions(rng, 3, 3), PrecomputedScores(3))
        x = sample_log_scores(rng, 4, 3, 500)
        log_alpha, log_beta = model.log_alpha(x), model.log_beta(x)
        log_delta, psi = model.log_delta(x), model.psi(x)
        assert not log_beta[-1].any()
        for t, i in np.ndindex(3, 3):
            prefix = enumerate_hmm(model.start, model.transitions, x[: t + 1], end=np.eye(3)[i])
            suffix = enumerate_hmm(model.transitions[i], model.transitions, x[t + 1 :])
            assert (log_alpha[t, i], log_beta[t, i]) == pytest.approx((prefix.log_likelihood, suffix.log_likelihood))
            assert log_delta[t, i] == pytest.approx(prefix.best_score)
            assert psi[t, i] == (prefix.best_path[-2] if t and prefix.best_score > -np.inf else -1)


@pytest.mark.parametrize("state_count", [3, 16, 17, 300])
def test_viterbi_breaks_ties_by_lowest_index(state_count):
    """The scores have both signs, ties and -inf. The sizes cover the scalar and the vectorized loop."""
    rng = np.random.default_rng(state_count)
    for _ in range(200):
        p = np.where(
            rng.random(state_count) < rng.random(), rng.normal(rng.normal(0, 9), 3, state_count).round(), -np.inf
        )
        q = rng.choice([0, -1e-9, -0.5], state_count)
        assert find_max_sum(p, q) == ((p + q).max(), (p + q).argmax())


@pytest.mark.parametrize("score_std", [1, 2000])
def test_hsmm_matches_enumeration(score_std):
    rng = np.random.default_rng(score_std)
    for _ in range(40):
        state_count = rng.integers(1, 4)
        x = sample_log_scores(rng, rng.integers(1, 6), state_count, score_std)
        transitions = sample_distributions(rng, state_count, state_count)
        model = HSMM(
            sample_distributions(rng, state_count),
            transitions,
            PrecomputedScores(state_count),
            sample_distributions(rng, state_count, rng.integers(1, 5)),
        )
        expected = enumerate_hsmm(model.start, model.transitions, model.durations, x)
        assert_matches_enumeration(model, x, expected)
        if expected.best_score > -np.inf:
            fitted = model.fit([x], iterations=1)
            assert_allclose(fitted.start, expected.gamma[0], atol=1e-10)
            assert_proportional_rows(fitted.transitions, expected.transition_counts)
            assert_proportional_rows(fitted.durations, expected.duration_counts)


@pytest.mark.parametrize("emission_type", EMISSION_TYPES)
@pytest.mark.parametrize("state_count", [2, 9, 24])
def test_inference_and_training_match_hmmlearn(emission_type, state_count):
    rng = np.random.default_rng(state_count)
    model = create_random_model(emission_type, state_count, rng)
    lengths = [1, 1200, 2, 597]
    x = model.sample(sum(lengths), seed=rng)[0]
    sequences = np.split(x, np.cumsum(lengths)[:-1])
    x = x.reshape(len(x), -1)
    iterations = 1 if emission_type == "mixture" else 3
    reference = convert_to_hmmlearn(model, "scaling", iterations)

    assert model.log_likelihood(sequences).sum() == pytest.approx(reference.score(x, lengths), rel=1e-11)
    assert_allclose(np.concatenate(model.posteriors(sequences)), reference.predict_proba(x, lengths), atol=1e-10)
    paths, path_scores = model.viterbi(sequences)
    expected_score, expected_path = reference.decode(x, lengths)
    assert path_scores.sum() == pytest.approx(expected_score, rel=1e-11)
    assert emission_type == "categorical" or np.array_equal(
        np.concatenate(paths), expected_path
    )  # symbols give tied paths
    assert_array_equal(np.concatenate(model.likeliest_states(sequences)), reference.decode(x, lengths, "map")[1])

    fitted = model.fit(sequences, iterations, tolerance=0)
    reference.fit(x, lengths)
    assert_allclose(fitted.history.log_likelihoods[:-1], reference.monitor_.history)
    assert_allclose(fitted.start, reference.startprob_, atol=1e-8)
    assert_allclose(fitted.transitions, reference.transmat_, atol=1e-8)
    if emission_type == "categorical":
        assert_allclose(fitted.emissions.probabilities, reference.emissionprob_, atol=1e-8)
        return
    assert_allclose(fitted.emissions.means, reference.means_, atol=1e-6)
    variances = reference.covars_.diagonal(axis1=1, axis2=2) if emission_type == "diagonal" else reference.covars_
    if emission_type == "mixture":
        assert_allclose(fitted.emissions.weights, reference.weights_, atol=1e-8)
        variances = variances - (reference.means_ - model.emissions.means) ** 2  # hmmlearn measures from the old means
    assert_allclose(fitted.emissions.variances, variances, atol=1e-5)


def test_full_covariance_mixture_matches_scipy():
    rng = np.random.default_rng(0)
    factors, means, x = rng.normal(size=(2, 3, 5, 9)), rng.normal(size=(2, 3, 5)), rng.normal(size=(301, 5))
    mixture = GaussianMixture(sample_distributions(rng, 2, 3), means, factors @ factors.mT)
    component_log_densities = [
        stats.multivariate_normal(means[k], mixture.variances[k]).logpdf(x) for k in np.ndindex(2, 3)
    ]
    terms = np.reshape(component_log_densities, (2, 3, -1)) + log(mixture.weights)[..., None]
    assert_allclose(mixture.log_densities(x), logsumexp(terms, axis=1).T)
    gamma = rng.random((301, 2))
    k = mixture.weights[1].argmax()
    component_posteriors = gamma[:, 1] * np.exp(terms[1, k] - logsumexp(terms[1], axis=0))
    assert_allclose(mixture.reestimated(x, gamma).variances[1, k], np.cov(x.T, aweights=component_posteriors, ddof=0))


@pytest.mark.parametrize("topology", ["left to right", "permutation"])
@pytest.mark.parametrize("score_std", [0.1, 4, 50])
def test_sparse_transitions_match_hmmlearn(topology, score_std):
    rng = np.random.default_rng(0)
    state_count = 30 if topology == "left to right" else 300
    off_diagonal = np.eye(state_count, k=1) if topology == "left to right" else rng.permutation(np.eye(state_count))
    transitions = 0.9 * np.eye(state_count) + 0.1 * off_diagonal
    transitions /= transitions.sum(axis=1, keepdims=True)
    model = HMM(
        np.eye(state_count)[0], transitions, Gaussian(rng.normal(0, score_std, state_count), np.ones(state_count))
    )
    sequences = [model.sample(length, seed=rng)[0] for length in (3, 9000 // state_count, 1)]
    reference = convert_to_hmmlearn(model)
    for x, log_likelihood, gamma, path in zip(
        sequences,
        model.log_likelihood(sequences),
        model.posteriors(sequences),
        model.viterbi(sequences)[0],
        strict=True,
    ):
        assert log_likelihood == pytest.approx(reference.score(x), rel=1e-11)
        assert_allclose(gamma, reference.predict_proba(x), atol=1e-9)
        assert_array_equal(path, reference.predict(x))
    transition_counts = sum(
        compute_transition_counts(model.start, transitions, model.emissions.log_densities(x)) for x in sequences
    )
    assert_allclose(
        model.fit(sequences, 1).transitions * transition_counts.sum(axis=1, keepdims=True), transition_counts, atol=1e-7
    )


@pytest.mark.parametrize("transitions", [[[0.9, 0.1], [0.2, 0.8]], [[1, 0], [0, 1]]])
def test_million_step_sequence_matches_hmmlearn(transitions):
    """In the second model the best state changes after it has led by 200,000 nats."""
    model = HMM([0.5, 0.5], transitions, Gaussian([0.0, 1.0], [1.0, 1.0]))
    x = np.random.default_rng(0).normal(np.arange(1_000_000) > 400_000)[:, None]
    log_likelihood, gamma = convert_to_hmmlearn(model).score_samples(x)
    assert model.log_likelihood(x) == pytest.approx(log_likelihood, rel=1e-10)
    assert np.abs(model.posteriors(x) - gamma).max() < 1e-6


TRUE_EMISSIONS = {
    "categorical": (Categorical([[0.8, 0.15, 0.05], [0.05, 0.25, 0.7]]), None),
    "diagonal": (Gaussian([[0, 100], [3, 0]], [[1, 900], [0.5, 400]]), None),
    "full": (
        Gaussian([[0, 1], [3, -2]], [[[1, 0.7], [0.7, 1]], [[2, -1], [-1, 1]]]),
        partial(Gaussian.estimate, full=True),
    ),
    "mixture": (
        GaussianMixture([[0.3, 0.7], [0.6, 0.4]], [[0, 4], [12, 16]], [[1, 0.5], [0.5, 1]]),
        GaussianMixture.estimate,
    ),
}


@pytest.mark.parametrize("emission_type", TRUE_EMISSIONS)
@pytest.mark.parametrize("is_supervised", [False, True])
def test_training_recovers_the_true_parameters(emission_type, is_supervised):
    emissions, estimator = TRUE_EMISSIONS[emission_type]
    true_model = HMM([0.2, 0.8], [[0.95, 0.05], [0.1, 0.9]], emissions)
    sequences, paths = zip(*(true_model.sample(100, seed=seed) for seed in range(300)), strict=True)
    if is_supervised:
        fitted = HMM.from_labels(sequences, paths, emissions=estimator)
    else:
        fitted = HMM.from_data(sequences, 2, emissions=estimator).fit(sequences, 500)
        assert fitted.history.stopped == "converged"
        assert np.diff(fitted.history.log_likelihoods).min() > -1e-6
        assert fitted.history.log_likelihoods[-1] == pytest.approx(fitted.log_likelihood(sequences).sum())
    order = fitted.start.argsort()
    assert_allclose(fitted.start[order], true_model.start, atol=0.06)
    assert_allclose(fitted.transitions[order][:, order], true_model.transitions, atol=0.01)
    x, path = np.concatenate(sequences), np.concatenate(paths)
    differences = emissions.log_densities(x) - fitted.emissions.log_densities(x)[:, order]
    assert abs(differences[np.arange(len(x)), path].mean()) < 0.002  # the KL divergence between the emissions


def test_left_to_right_initialization_recovers_the_transitions():
    true_model = HMM([1, 0, 0], [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]], Gaussian([5, 0, 5], [1, 1, 1]))
    sequences = [true_model.sample(30, seed=seed)[0] for seed in range(200)]
    fitted = HMM.from_data(sequences, 3, left_to_right=True).fit(sequences)
    assert_allclose(fitted.transitions, true_model.transitions, atol=0.02)
    assert_array_equal(fitted.transitions == 0, true_model.transitions == 0)


def test_seed_determines_samples_and_initialization():
    model = create_random_model("mixture", 5, np.random.default_rng(0))
    x = model.sample(200, seed=1)[0]
    assert_array_equal(x, model.sample(200, seed=1)[0])
    first, again, other = (HMM.from_data([x], 5, seed=seed).emissions.means for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_hsmm_with_geometric_durations_equals_hmm():
    hmm = HMM([0.3, 0.7], [[0.6, 0.4], [0.5, 0.5]], Gaussian([0, 1], [1, 1]))
    hsmm = HSMM(hmm.start, [[0, 1], [1, 0]], hmm.emissions, hmm.chain.durations(70))
    x = hmm.sample(500, seed=0)[0]
    assert hsmm.log_likelihood(x) == pytest.approx(hmm.log_likelihood(x))
    assert_allclose(hsmm.posteriors(x), hmm.posteriors(x), atol=1e-9)
    assert_array_equal(hsmm.viterbi(x)[0], hmm.viterbi(x)[0])


def test_hsmm_learns_durations_and_segments_better_than_hmm():
    durations = stats.binom.pmf(np.arange(16), 15, [[0.4], [0.8]])
    true_model = HSMM([0.5, 0.5], [[0, 1], [1, 0]], Gaussian([0, 1.2], [1, 1]), durations)
    train, _ = true_model.sample(12_000, seed=0)
    x, path = true_model.sample(10_000, seed=1)
    initial_emissions = Gaussian([-0.5, 2], [1, 1])
    hsmm = replace(true_model, emissions=initial_emissions, durations=np.full((2, 16), 1 / 16)).fit([train], 30)
    hmm = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], initial_emissions).fit([train])
    assert np.diff(hsmm.history.log_likelihoods).min() > 0
    assert_allclose(hsmm.durations.cumsum(axis=1), durations.cumsum(axis=1), atol=0.08)
    assert np.mean(hsmm.viterbi(x)[0] != path) < 0.7 * np.mean(hmm.viterbi(x)[0] != path)


def test_chain_estimate_counts_no_transitions_between_paths():
    chain = MarkovChain.estimate([[0, 0, 1], [0, 1, 1, 1, 0], [1]], states=3)
    assert_allclose(chain.start, [2 / 3, 1 / 3, 0])
    assert_allclose(chain.transitions, [[1 / 3, 2 / 3, 0], [1 / 3, 2 / 3, 0], [1 / 3] * 3])
    assert_allclose(np.exp(chain.log_probability([[0, 1, 0], [1], [0, 2]])), [4 / 27, 1 / 3, 0])
    assert_allclose(MarkovChain.estimate([[0, 1]], pseudocount=1).transitions, [[1 / 3, 2 / 3], [0.5, 0.5]])


def test_chain_durations_are_geometric():
    chain = MarkovChain([1, 0], [[0.75, 0.25], [0.5, 0.5]])
    path = chain.sample(100_000, seed=0)
    segment_lengths = np.diff(np.flatnonzero(np.diff(path, prepend=-1)))[::2]
    assert_allclose(np.bincount(segment_lengths)[1:6] / len(segment_lengths), chain.durations(5)[0], atol=0.01)
    assert_allclose(MarkovChain.estimate([path]).transitions, chain.transitions, atol=0.01)
