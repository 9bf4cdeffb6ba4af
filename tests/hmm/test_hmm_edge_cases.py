"""Degenerate data, invalid arguments and input layouts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asr.errors import InputError
from asr.hmm import HMM, HSMM, Categorical, Emissions, Gaussian, GaussianMixture, MarkovChain

START, TRANSITIONS = [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]]
CATEGORICAL_HMM = HMM(START, TRANSITIONS, Categorical([[0.5, 0.5, 0], [0.1, 0.9, 0]]))
GAUSSIAN_1D_HMM = HMM(START, TRANSITIONS, Gaussian([0, 3], [1, 2]))
GAUSSIAN_2D_HMM = HMM(START, TRANSITIONS, Gaussian([[0, 1], [3, 2]], [np.eye(2)] * 2))
MIXTURE_HSMM = HSMM(
    START, TRANSITIONS, GaussianMixture(TRANSITIONS, [[0, 1], [2, 3]], np.ones((2, 2))), [[0.2, 0.3, 0.5]] * 2
)
ESTIMATORS = [
    partial(emission_class.estimate, full=full, **options)
    for emission_class, options in ((Gaussian, {}), (GaussianMixture, {"components": 4}))
    for full in (False, True)
]
NOISE = np.random.default_rng(0).normal(size=(200, 3))
DEGENERATE_DATA = {
    "constant feature": [NOISE * [1, 0, 1] + 0.1],
    "all zeros": [NOISE * 0],
    "repeated feature": [NOISE[:, [0, 0, 1]]],
    "more Gaussians than frames": [NOISE[:2]],
    "length one": [NOISE[:1]],
    "many of length one": np.split(NOISE, 200),
    "large offset": [NOISE + 1e9],
    "mixed units": [NOISE * [1e-12, 1, 1e12]],
    "outlier": [np.vstack([[1e6, 0, 0], NOISE])],
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("case", DEGENERATE_DATA)
def test_degenerate_data_gives_a_finite_fit(case, estimator):
    sequences = DEGENERATE_DATA[case]
    fitted = HMM.from_data(sequences, 3, emissions=estimator).fit(sequences, 25)
    assert fitted.history.stopped != "likelihood fell"
    assert np.isfinite(fitted.history.log_likelihoods).all()
    assert_allclose(np.concatenate(fitted.posteriors(sequences)).sum(axis=1), 1)


def test_fit_is_invariant_to_feature_offset_and_scale():
    x = GAUSSIAN_2D_HMM.sample(300, seed=0)[0]
    baseline, transformed = (HMM.from_data([data], 2).fit([data], 10) for data in (x, x * [1e-9, 1e3] + [0, 1e10]))
    assert_allclose(transformed.emissions.variances, baseline.emissions.variances * [1e-18, 1e6], rtol=1e-6)


@pytest.mark.parametrize(
    "emissions",
    [CATEGORICAL_HMM.emissions, GAUSSIAN_1D_HMM.emissions, GAUSSIAN_2D_HMM.emissions, MIXTURE_HSMM.emissions],
)
def test_unvisited_state_keeps_its_parameters(emissions):
    model = HMM([1, 0], [[1, 0], [0.3, 0.7]], emissions)
    x = model.sample(50, seed=0)[0]
    fitted = model.fit([x], 3)
    assert_array_equal(fitted.transitions, model.transitions)
    assert_allclose(fitted.emissions.log_densities(x)[:, 1], emissions.log_densities(x)[:, 1])


def test_impossible_sequence_is_excluded_and_listed_in_the_history():
    possible, impossible = [0, 1, 1, 0], [0, 2, 1]
    assert list(np.isinf(CATEGORICAL_HMM.log_likelihood([possible, impossible, possible]))) == [False, True, False]
    with pytest.warns(UserWarning, match="left out 1 impossible"):
        fitted = CATEGORICAL_HMM.fit([possible, impossible, possible], 2)
    assert fitted.history.left_out == (1,)
    assert fitted.history.stopped == "iteration limit"
    assert_allclose(fitted.transitions, CATEGORICAL_HMM.fit([possible], 2).transitions)


def test_frame_whose_score_overflows_is_impossible():
    for model in (GAUSSIAN_1D_HMM, MIXTURE_HSMM):
        assert model.log_likelihood([0, 1e200]) == -np.inf
        assert not model.posteriors([0, 1e200]).any()


def test_excluded_sequence_does_not_affect_the_fit():
    possible = [0.0, 1.0, 4.0, 3.0]
    with pytest.warns(UserWarning, match="left out 1 impossible"):
        fitted = GAUSSIAN_1D_HMM.fit([[1e200, 0], possible], 2)
    assert_array_equal(fitted.emissions.variances, GAUSSIAN_1D_HMM.fit([possible], 2).emissions.variances)


def test_likelihood_decrease_is_not_reported_as_convergence():
    class DivergingGaussian(Gaussian):
        def reestimated(self, x, gamma):
            return DivergingGaussian(self.means + 10, self.variances)

    fitted = HMM(START, TRANSITIONS, DivergingGaussian([0, 3], [1, 2])).fit([GAUSSIAN_1D_HMM.sample(50, seed=0)[0]])
    assert fitted.history.stopped == "likelihood fell"
    assert_array_equal(fitted.emissions.means, GAUSSIAN_1D_HMM.emissions.means)


@pytest.mark.parametrize("model", [CATEGORICAL_HMM, GAUSSIAN_1D_HMM, GAUSSIAN_2D_HMM, MIXTURE_HSMM])
def test_all_input_layouts_give_the_same_likelihood(model):
    x = model.sample(6, seed=0)[0]
    x = x if x.dtype.kind == "i" else x.astype(np.float32).astype(float)
    expected = model.log_likelihood(x)
    table = x.reshape(6, -1)
    layouts = [
        table.tolist(),
        tuple(x.squeeze().tolist()),
        np.asfortranarray(table),
        x.astype(np.float32),
        x.repeat(2, axis=0)[::2],
    ]
    assert [model.log_likelihood(layout) for layout in layouts] == [expected] * len(layouts)
    for sequences in ([x, x[:1]], (x.squeeze().tolist(), x.squeeze()[:1].tolist())):
        assert list(model.log_likelihood(sequences)) == [expected, model.log_likelihood(x[:1])]
        assert [len(path) for path in model.viterbi(sequences)[0]] == [6, 1]


def test_model_is_immutable():
    transitions = np.array(TRANSITIONS)
    model = HMM(START, transitions, GAUSSIAN_1D_HMM.emissions)
    transitions[0] = 0.5
    model.fit([[0.0, 1.0, 4.0]])
    assert_array_equal(model.transitions, TRANSITIONS)
    with pytest.raises(ValueError, match="read-only"):
        model.transitions[0, 0] = 1


@dataclass
class ConstantScores(Emissions):
    log_b: np.ndarray
    states = 2

    def log_densities(self, x):
        return self.log_b


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: MarkovChain([0.5, 0.6], TRANSITIONS), "start sums to 1.1"),
        (lambda: MarkovChain(START, [[1, 0], [0.5, 0.4]]), "row 1 of transitions sums to 0.9"),
        (lambda: MarkovChain(START, np.transpose(TRANSITIONS)), "transpose"),
        (lambda: MarkovChain(START, np.log(TRANSITIONS)), "not logarithms"),
        (lambda: MarkovChain(START, np.eye(3)), r"shape \[2, 2\]"),
        (lambda: MarkovChain(START, [[1], [0, 1]]), "equal length"),
        (lambda: MarkovChain.estimate([[0, 1]], pseudocount=-5), "pseudocount"),
        (lambda: Categorical(CATEGORICAL_HMM.emissions.probabilities.T), "transpose"),
        (lambda: HMM(START, TRANSITIONS, Gaussian(np.ones((3, 2)), np.ones((3, 2)))), "transposed"),
        (lambda: HMM(START, TRANSITIONS, TRANSITIONS), "emissions must be"),
        (lambda: HSMM(START, TRANSITIONS, GAUSSIAN_1D_HMM.emissions, [[1.0]]), "one row per state"),
        (lambda: Gaussian(np.ones((2, 3)), np.ones((3, 2))), "transposed"),
        (lambda: Gaussian([0, 1], [1, 0]), "above zero"),
        (lambda: Gaussian([[0, 0]], [[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: Gaussian([[0, 0]], [[[1, 0], [0.5, 1]]]), "symmetric"),
        (lambda: GaussianMixture(TRANSITIONS, np.ones((3, 2, 2)), np.ones((3, 2, 2))), "weights"),
        (lambda: CATEGORICAL_HMM.viterbi([0, 3]), "symbol 3 is out of range; use 0 to 2"),
        (lambda: CATEGORICAL_HMM.posteriors([0, -1]), "symbol -1 is out of range"),
        (lambda: CATEGORICAL_HMM.log_likelihood([0.5, 1]), "whole numbers"),
        (lambda: CATEGORICAL_HMM.log_likelihood(["rain", "sun"]), "whole numbers"),
        (lambda: CATEGORICAL_HMM.log_likelihood(np.zeros((4, 5), int)), "as a list"),
        (lambda: CATEGORICAL_HMM.fit([[0, 1], []]), "sequence 1 is empty"),
        (lambda: CATEGORICAL_HMM.fit([]), "empty"),
        (lambda: CATEGORICAL_HMM.fit([[2, 2]]), "every sequence is impossible"),
        (lambda: CATEGORICAL_HMM.fit([[0, 1]], -1), "iterations"),
        (lambda: CATEGORICAL_HMM.log_alpha([[0, 1], [1, 0]]), "one sequence"),
        (lambda: CATEGORICAL_HMM.sample(0), "length"),
        (lambda: GAUSSIAN_2D_HMM.posteriors(np.zeros((2, 9))), "transpose"),
        (lambda: GAUSSIAN_2D_HMM.fit([np.zeros((2, 9)), np.zeros((2, 7))]), "one row per step"),
        (lambda: GAUSSIAN_2D_HMM.viterbi([[0, 0], [0, np.nan]]), r"\[1, 1\] is NaN"),
        (lambda: GAUSSIAN_1D_HMM.posteriors([0] * 50_000 + [np.inf]), r"\[50000\] is NaN or infinite"),
        (lambda: GAUSSIAN_1D_HMM.viterbi(3.0), "expected a sequence"),
        (lambda: HMM.from_labels([[0, 1, 1]], [[0, 1]]), "one state for each step"),
        (
            lambda: HMM(START, TRANSITIONS, ConstantScores(np.zeros((2, 3)))).viterbi([0, 0, 0]),
            r"shape \[steps, states\]",
        ),
        (lambda: HMM(START, TRANSITIONS, ConstantScores([[0, np.nan]])).viterbi([0]), "NaN"),
        (lambda: HMM(START, TRANSITIONS, ConstantScores([[0, 0]])).fit([[0]]), "reestimated"),
    ],
)
def test_invalid_argument_raises_input_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()


@pytest.mark.parametrize(
    "model", [CATEGORICAL_HMM, GAUSSIAN_1D_HMM.fit([NOISE[:, 0]], 1), GAUSSIAN_2D_HMM, MIXTURE_HSMM]
)
def test_save_and_load_preserve_the_likelihood(model, tmp_path):
    model.save(tmp_path / "model")
    x = model.sample(20, seed=0)[0]
    loaded = type(model).load(tmp_path / "model")
    assert loaded.log_likelihood(x) == model.log_likelihood(x)
