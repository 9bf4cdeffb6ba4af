"""The kernels that the HMM library and acoustic model training share, against enumeration."""

import numpy as np
import pytest
from hmm.hmm_reference import enumerate_hmm

from asr.hmm.graph_forward_backward import backward, extract_sparse_posteriors, forward
from asr.hmm.graph_viterbi import viterbi
from asr.hmm.trellis import StateGraph
from asr.support.compiled import kernel


@kernel
def get_emission_score(log_b, t, state):
    return log_b[t, state]


@kernel
def run_forward(graph, log_b, beam):
    return forward(graph, len(log_b), get_emission_score, log_b, beam)


@kernel
def run_viterbi(graph, log_b, beam):
    return viterbi(graph, len(log_b), get_emission_score, log_b, beam)


def build_graph(start, transitions, end):
    sources, targets = np.nonzero(transitions)
    offsets = np.searchsorted(sources, np.arange(len(start) + 1)).astype(np.int32)
    return StateGraph(start, end, offsets, targets.astype(np.int32), transitions[sources, targets])


def run_forward_backward(graph, log_b, beam=np.inf):
    trellis = run_forward(graph, log_b, beam)
    arc_counts = np.zeros(len(graph.targets))
    gamma = np.zeros(log_b.shape)
    backward(graph, trellis, arc_counts)
    frames, active_states, posteriors = extract_sparse_posteriors(trellis, 0.0)
    gamma[frames, active_states] = posteriors
    return trellis, gamma, arc_counts


def sample_weights(rng, log_range, *shape):
    """Return random weights with zeros. The nonzero ones span `log_range` nats."""
    return np.exp(-log_range * rng.random(shape)) * (rng.random(shape) < 0.7)


def build_left_to_right_graph(state_count):
    return build_graph(
        np.eye(state_count)[0], (np.eye(state_count) + np.eye(state_count, k=1)) / 2, np.eye(state_count)[-1]
    )


@pytest.mark.parametrize("score_std", [1, 300, 5000])
@pytest.mark.parametrize("log_range", [1, 700])
def test_random_graphs_match_enumeration(score_std, log_range):
    rng = np.random.default_rng(score_std + log_range)
    for _ in range(150):
        state_count, frame_count = rng.integers(1, 5), rng.integers(1, 6)
        start = sample_weights(rng, log_range, state_count)
        transitions = sample_weights(rng, log_range, state_count, state_count)
        end = sample_weights(rng, log_range, state_count)
        log_b = np.where(
            rng.random((frame_count, state_count)) < 0.9, rng.normal(0, score_std, (frame_count, state_count)), -np.inf
        )
        graph = build_graph(start, transitions, end)
        expected = enumerate_hmm(start, transitions, log_b, end)

        trellis, gamma, arc_counts = run_forward_backward(graph, log_b)
        assert trellis.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
        np.testing.assert_allclose(gamma, expected.gamma, atol=1e-6)
        np.testing.assert_allclose(arc_counts, expected.xi.sum(axis=0)[transitions > 0], atol=1e-9)
        path, score = run_viterbi(graph, log_b, np.inf)
        assert score == pytest.approx(expected.best_score, rel=1e-12)
        assert list(path) == (list(expected.best_path) if score > -np.inf else [-1] * frame_count)


def test_state_far_below_the_best_can_recover_unless_pruned():
    log_b = np.array([[0.0, 0.0]] + [[-100.0, 0.0]] * 20 + [[0.0, -100.0]] * 30 + [[-100.0, 0.0]])
    assert run_forward_backward(build_left_to_right_graph(2), log_b)[1][:-1, 0] == pytest.approx(1)
    assert run_forward_backward(build_left_to_right_graph(2), log_b, beam=600.0)[1][1:, 1] == pytest.approx(1)


@pytest.mark.parametrize("beam", [40.0, 600.0])
def test_beam_pruning_preserves_results_with_fewer_cells(beam):
    true_path = np.repeat(np.arange(300), 4)
    log_b = np.random.default_rng(0).normal(-8, 1, (len(true_path), 300))
    log_b[np.arange(len(true_path)), true_path] = 0
    exact_trellis, exact_gamma, _ = run_forward_backward(build_left_to_right_graph(300), log_b)
    pruned_trellis, pruned_gamma, _ = run_forward_backward(build_left_to_right_graph(300), log_b, beam)
    assert pruned_trellis.log_likelihood == pytest.approx(exact_trellis.log_likelihood)
    np.testing.assert_allclose(pruned_gamma, exact_gamma, atol=1e-6)
    assert len(pruned_trellis.states) < len(exact_trellis.states) / 2
    assert list(run_viterbi(build_left_to_right_graph(300), log_b, beam)[0]) == list(true_path)


def test_empty_sequence_has_no_path():
    assert run_forward_backward(build_left_to_right_graph(2), np.zeros((0, 2)))[0].log_likelihood == -np.inf
    assert run_viterbi(build_left_to_right_graph(2), np.zeros((0, 2)), np.inf)[1] == -np.inf
