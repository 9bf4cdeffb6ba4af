"""The two parts of TDNN speaker adaptation: fine-tuning in NumPy, and absorbing an fMLLR's bias."""

from dataclasses import replace

import numpy as np
import pytest

from asr.acoustic.tdnn import TdnnScorer, build_tdnn_inputs
from asr.training.neural.tdnn_adaptation import compute_gradients


def create_random_tdnn(rng):
    shapes = [(3 * 240, 6), (2, 18, 6), (3, 6), (6, 4), (4, 5), (5,)]
    input_weights, hidden_weights, biases, *output_arrays = (rng.normal(0, 0.3, shape) for shape in shapes)
    return TdnnScorer(input_weights / 10, hidden_weights, biases, np.array([1, 3]), *output_arrays)


def compute_scores(tdnn, inputs):
    return tdnn.compute_scores(tdnn.forward_hidden(inputs))


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    tdnn = create_random_tdnn(rng)
    inputs = rng.normal(size=(9, 240))
    labels = rng.integers(5, size=(9, 3))
    log_priors = rng.normal(size=5)

    def compute_loss(network):
        logits = compute_scores(network, inputs) + log_priors
        return (np.log(np.exp(logits).sum(axis=1)) - np.take_along_axis(logits, labels, 1).mean(axis=1)).sum()

    gradients = compute_gradients(tdnn, log_priors, inputs, labels)
    for name, gradient in zip(("input_weights", "hidden_weights", "biases"), gradients, strict=True):
        step = rng.normal(0, 1e-7, gradient.shape)
        loss_change = compute_loss(replace(tdnn, **{name: getattr(tdnn, name) + step})) - compute_loss(tdnn)
        assert loss_change == pytest.approx((gradient * step).sum(), rel=1e-3)


def test_absorbing_a_feature_shift_equals_shifting_the_features():
    rng = np.random.default_rng(0)
    tdnn = create_random_tdnn(rng)
    cepstra, features = rng.normal(size=(2, 60, 40))
    shift = rng.normal(size=40)
    expected = compute_scores(tdnn, build_tdnn_inputs(cepstra, features + shift))
    actual = compute_scores(tdnn.absorb_feature_shift(shift), build_tdnn_inputs(cepstra, features))
    np.testing.assert_allclose(actual[5:-5], expected[5:-5], atol=1e-5)
