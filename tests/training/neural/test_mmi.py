"""The LF-MMI gradient, compared with an enumeration of all paths."""

import itertools

import numpy as np
from scipy.special import logsumexp

from asr.training.neural import mmi


def test_gradient_matches_finite_differences_of_enumerated_objective():
    labels = np.array([0, 0, 0, 0, 0, 0, 1, 2, 2], np.int32)
    graph = mmi.build_denominator_graph([labels, np.array([1, 0, 2, 1, 2])], 3)
    transitions = np.zeros((3, 3))
    transitions[np.arange(3).repeat(np.diff(graph.offsets)), graph.targets] = graph.probabilities
    paths = np.array(list(itertools.product(range(3), repeat=9)))
    path_priors = graph.start[paths[:, 0]] * transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    is_within_tolerance = np.array([[state in labels[max(t - 4, 0) : t + 5] for state in range(3)] for t in range(9)])
    is_numerator = np.isin(np.diff(paths), [0, 1]).all(axis=1) & is_within_tolerance[np.arange(9), paths].all(axis=1)

    def compute_loss(scores):
        path_scores = mmi.ACOUSTIC_SCALE * scores[np.arange(9) // 3, paths].sum(axis=1)
        return (logsumexp(path_scores, b=path_priors) - logsumexp(path_scores[is_numerator])) / mmi.ACOUSTIC_SCALE

    scores = np.random.default_rng(0).normal(0, 3, (3, 3))
    steps = 1e-4 * np.eye(9).reshape(9, 3, 3)
    expected = [(compute_loss(scores + step) - compute_loss(scores - step)) / 2e-4 for step in steps]
    actual = mmi.compute_chunk_gradient(graph, scores.astype(np.float32), labels, np.inf)
    np.testing.assert_allclose(actual.ravel(), expected, atol=1e-4)


def test_gradient_is_zero_for_correct_scores_across_utterance_boundary():
    graph = mmi.build_denominator_graph([np.array([0, 1, 2])], 3)
    labels = np.array([1, 2, 0, 1], np.int32).repeat(6)  # the graph has no arc from 2 to 0
    scores = 200 * np.eye(3, dtype=np.float32)[labels[::3]]
    np.testing.assert_allclose(mmi.compute_chunk_gradient(graph, scores, labels, np.inf), 0, atol=1e-4)
