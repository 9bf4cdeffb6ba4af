"""Gaussian selection scores a mixture exactly only where its selection Gaussian is within a beam of the best."""

import numpy as np
from conftest import DATA

import asr
from asr.acoustic.gmm import SELECTION_BEAM, GmmScorer


def compute_selection_scores(gmms, features):
    return np.hstack([features**2, features, np.ones((len(features), 1))], dtype=np.float32) @ gmms.selection_gaussians


def test_silence_and_the_states_within_the_beam_are_exact_and_no_others(recognizer):
    acoustic = recognizer.model.acoustic
    features = recognizer.features(DATA / "hello.wav")
    approximate = compute_selection_scores(acoustic.gmms, features)
    is_selected = approximate >= approximate.max(axis=1, keepdims=True) - SELECTION_BEAM
    is_selected[:, acoustic.silence_states] = True
    exact = acoustic.gmms.compute_scores(features, beam=np.inf)
    np.testing.assert_array_equal(acoustic.gmms.compute_scores(features), np.where(is_selected, exact, approximate))
    assert is_selected.mean() < 0.5
    # The next test shows why this cannot be all frames: a model from minutes of speech has such outlier components.
    assert is_selected[np.arange(len(exact)), exact.argmax(axis=1)].mean() > 0.97


def test_the_best_state_is_missed_when_it_owes_its_score_to_an_outlier_component():
    """A selection Gaussian is no upper bound on its mixture, so no beam guarantees that the best state is exact."""
    weights = np.array([1, 1, 1, 1, 0.999, 0.001])
    means = np.array([[0.0], [0.0], [0.0], [19.0], [0.0], [20.0]])
    variances = np.array([[1.0], [1.0], [1.0], [200.0], [1.0], [1e-6]])
    gmms = GmmScorer(np.array([0, 1, 2, 3, 4, 6]), weights, means, variances)
    features = np.array([[20]], np.float32)
    assert gmms.compute_scores(features, beam=np.inf).argmax() == 4
    assert gmms.compute_scores(features).argmax() == 3


def test_every_frames_best_state_is_exact_under_the_bundled_model():
    recognizer = asr.load()
    gmms = recognizer.model.acoustic.gmms
    features = recognizer.features(DATA / "hello.wav")
    exact = gmms.compute_scores(features, beam=np.inf)
    is_exact = gmms.compute_scores(features) == exact
    assert is_exact[np.arange(len(exact)), exact.argmax(axis=1)].all()
