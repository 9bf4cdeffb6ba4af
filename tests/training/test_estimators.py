"""Each estimator recovers the parameters from which synthetic data was generated."""

from itertools import product

import numpy as np
import pytest
from scipy.linalg import expm, subspace_angles

from asr.acoustic.fmllr import align_and_estimate_fmllr
from asr.acoustic.gmm import GmmScorer
from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import (
    DEFAULT_STATES_PER_PHONE,
    HMM_STATE_COLUMN,
    LEFT_PHONE_COLUMN,
    RIGHT_PHONE_COLUMN,
    SYMBOL_COLUMN,
    WORD_POSITION_COUNT,
    build_pronunciation_table,
    collect_phone_names,
)
from asr.acoustic.tree import build_monophone_tree, look_up_states
from asr.features.frontend import FrontEnd
from asr.lexicon.dictionary import Pronunciation
from asr.training.data.dataset import FEATURE_QUANTIZATION_STEP
from asr.training.data.phone_families import assign_family_ids, split_accent
from asr.training.gmm.baum_welch import fit_gmms
from asr.training.gmm.lda_mllt import compute_class_covariances, estimate_lda, estimate_mllt
from asr.training.gmm.questions import build_questions
from asr.training.gmm.refinement import find_parent_states
from asr.training.gmm.statistics import Occupancy, accumulate_stats, gather_frames
from asr.training.gmm.tying import grow_tree
from asr.training.gmm.updates import (
    MAP_PRIOR_FRAMES,
    allocate_gaussians,
    create_flat_gmms,
    map_adapt_gmms,
    map_adapt_means,
    map_adapt_self_loops,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_gmms(mixture_sizes, means, variances=1.0):
    means = np.array(means, np.float32)
    weights = (1 / np.repeat(mixture_sizes, mixture_sizes)).astype(np.float32)
    return GmmScorer(np.cumsum([0, *mixture_sizes]), weights, means, np.full(means.shape, variances, np.float32))


def create_frame_blocks(*state_frames):
    """Assign the frames of each argument to one state, with posterior 1."""
    quantized = np.rint(np.concatenate(state_frames) / FEATURE_QUANTIZATION_STEP).astype(np.int16)
    quantized.flags.writeable = False
    offsets = np.cumsum([0, *map(len, state_frames)])
    frame_indices = np.arange(len(quantized), dtype=np.int32)
    return gather_frames(quantized, Occupancy(offsets, frame_indices, np.ones(len(quantized), np.float32)))


def enumerate_contexts(phone_ids):
    """Return every word-internal triphone state over `phone_ids`."""
    symbols = np.multiply(phone_ids, WORD_POSITION_COUNT)
    return np.array(list(product(phone_ids, symbols, phone_ids, range(DEFAULT_STATES_PER_PHONE))), np.int16)


def sample_moments(means, rng):
    """Return the moments of 50 frames drawn around each row of `means`."""
    x = rng.normal(means, 1, (50, *means.shape))
    return np.column_stack([np.full(len(means), 50), x.sum(axis=0), (x**2).sum(axis=0)])


def assert_same_partition(labels, expected_labels):
    assert np.array_equal(labels[:, None] == labels, expected_labels[:, None] == expected_labels)


def test_lda_recovers_the_discriminant_subspace(rng):
    """Two latent dimensions separate the classes, and four with more variance are noise. A matrix mixes all six."""
    classes = np.arange(30_000) % 30
    mixing = rng.normal(size=(6, 6))
    class_means = rng.normal(size=(30, 6)) * [5, 2, 0, 0, 0, 0] + 7
    x = (class_means[classes] + rng.normal(size=(30_000, 6)) * [1, 1, 8, 8, 8, 8]) @ mixing
    sums = np.array([x[classes == label].sum(axis=0) for label in range(31)])  # the last class is empty
    lda = estimate_lda(*compute_class_covariances(np.bincount(classes, minlength=31), sums, x.T @ x), 2)
    assert subspace_angles(mixing @ lda, np.eye(6, 2)).max() < 0.01
    np.testing.assert_allclose(np.cov(((x - class_means[classes] @ mixing) @ lda).T), np.eye(2), atol=0.03)
    assert np.abs(mixing @ lda)[0, 0] > 0.95  # the more discriminant direction comes first


def test_mllt_diagonalizes_all_state_covariances(rng):
    mixing = expm(rng.normal(0, 0.3, (5, 5)))
    state_frames = [rng.normal(size=(5000, 5)) * np.exp(rng.uniform(-1, 1, 5)) @ mixing for _ in range(20)]
    covariances = np.array([np.cov(x.T) for x in state_frames], np.float32)
    mllt = estimate_mllt(np.full(20, 5000, np.float32), covariances)
    unmixed = np.abs(mixing @ mllt)  # the order and the scale of the axes are arbitrary
    assert sorted(unmixed.argmax(axis=0)) == list(range(5))
    assert np.sort(unmixed / unmixed.max(axis=0), axis=0)[:-1].max() < 0.02
    np.testing.assert_allclose(np.diag(mllt.T @ covariances.mean(axis=0) @ mllt), 1, atol=1e-3)


def test_tree_splits_on_the_contexts_that_shift_the_mean_in_order_of_gain(rng):
    """Phones 2 to 4 form one cluster, and 5 to 7 another.

    The first cluster strongly affects the first state of a following 2, and the second weakly affects the last state
    of a preceding 5.
    """
    contexts = enumerate_contexts(range(2, 8))
    phones = contexts[:, SYMBOL_COLUMN] // WORD_POSITION_COUNT
    hmm_states = contexts[:, HMM_STATE_COLUMN]
    has_strong_effect = (phones == 2) & (hmm_states == 0) & (contexts[:, LEFT_PHONE_COLUMN] <= 4)
    has_weak_effect = (phones == 5) & (hmm_states == 2) & (contexts[:, RIGHT_PHONE_COLUMN] >= 5)
    means = np.column_stack([20 * (phones > 4) + phones, 4 * has_strong_effect + 2 * has_weak_effect])
    moments = sample_moments(means, rng)
    cases = (100, has_strong_effect | has_weak_effect), (8 * DEFAULT_STATES_PER_PHONE + 1, has_strong_effect)
    for max_states, is_split_off in cases:
        tree = grow_tree(build_monophone_tree(8), contexts, moments, "-?abcdef", max_states)
        expected = (phones * DEFAULT_STATES_PER_PHONE + hmm_states) * 2 + is_split_off
        assert_same_partition(look_up_states(tree, contexts), expected)


def test_phone_family_shares_states_except_where_its_members_differ(rng):
    """Accents affect only the middle state of é. So the unseen context bá gets the state of ba."""
    phones = "-?abeáé"
    contexts = enumerate_contexts(range(2, 7))
    is_unseen = (contexts[:, SYMBOL_COLUMN] == 5 * WORD_POSITION_COUNT) & (contexts[:, LEFT_PHONE_COLUMN] == 3)
    contexts = contexts[~is_unseen]
    center_phones = contexts[:, SYMBOL_COLUMN] // WORD_POSITION_COUNT
    hmm_states = contexts[:, HMM_STATE_COLUMN]
    family_ids = np.array(assign_family_ids(phones))
    has_tone = (center_phones == 6) & (hmm_states == 1)
    follows_b = (center_phones == 2) & (hmm_states == 0) & (contexts[:, LEFT_PHONE_COLUMN] == 3)
    moments = sample_moments(np.column_stack([10 * family_ids[center_phones], 3 * has_tone, 4 * follows_b]), rng)
    tree = grow_tree(build_monophone_tree(len(phones), family_ids), contexts, moments, phones, 100)
    states = look_up_states(tree, contexts)
    expected = (family_ids[center_phones] * DEFAULT_STATES_PER_PHONE + hmm_states) * 2 + (has_tone | follows_b)
    assert_same_partition(states, expected)
    assert look_up_states(tree, np.array([[3, 5 * WORD_POSITION_COUNT, 3, 0]], np.int16)) == states[follows_b][0]
    phone_state_mask = tree.compute_phone_state_mask()
    assert phone_state_mask.sum(axis=1).tolist() == [3, 3, 4, 3, 3, 4, 3]
    assert phone_state_mask[:, states[has_tone][0]].tolist() == [phone == "é" for phone in phones]


@pytest.mark.parametrize(
    ("phone", "base", "accent"),
    [
        ("ώ", "ω", "\u0301"),
        ("ɛ\u0303\u0300", "ɛ", "\u0300\u0303"),
        ("AH0", "AH", "0"),
        ("a˧˥", "a", "˧˥"),
        ("3", "3", ""),
        ("ng", "ng", ""),
    ],
)
def test_phone_splits_into_base_and_accent(phone, base, accent):
    assert split_accent(phone) == (base, accent)


def test_questions_include_families_and_accents_for_any_statistics(rng):
    phones = "-?abeoàáéóò"
    questions = build_questions(phones, rng.uniform(1, 9, (len(phones), DEFAULT_STATES_PER_PHONE, 41)))
    assert {"aàá", "eé", "áéó", "àò", "aeo"} <= {"".join(np.array([*phones])[question]) for question in questions}


def test_growing_a_tree_further_only_subdivides_its_states(rng):
    contexts = enumerate_contexts(range(2, 8))
    means = rng.normal(0, 2, (8, 3))[contexts[:, LEFT_PHONE_COLUMN]] + contexts[:, [RIGHT_PHONE_COLUMN]]
    moments = sample_moments(means, rng)
    coarse = grow_tree(build_monophone_tree(8), contexts, moments, "-?abcdef", 40)
    fine = grow_tree(coarse, contexts, moments, "-?abcdef", 130)
    assert (coarse.state_count, fine.state_count) == (40, 130)
    parents = find_parent_states(fine, 40)
    assert np.array_equal(parents[look_up_states(fine, contexts)], look_up_states(coarse, contexts))


def test_fmllr_estimation_recovers_the_true_transform(rng):
    lexicon = {name: [Pronunciation((name,))] for name in "abcdefgh"}
    phones = collect_phone_names(lexicon)
    pronunciations = build_pronunciation_table(list(lexicon), lexicon, phones)
    tree = build_monophone_tree(len(phones))
    state_count = tree.state_count
    gmms = create_gmms([1] * state_count, rng.normal(0, 3, (state_count, 4)), rng.uniform(0.5, 2, (state_count, 4)))
    model = AcousticModel(FrontEnd(16000), phones, tree, np.full(state_count, 0.8), gmms)
    expected = np.hstack([expm(rng.normal(0, 0.15, (4, 4))), rng.normal(0, 0.5, (4, 1))])
    sentences = list(rng.integers(8, size=(100, 20), dtype=np.int32))
    features = []
    for word_ids in sentences:
        states = ((word_ids[:, None] + 2) * DEFAULT_STATES_PER_PHONE + np.arange(DEFAULT_STATES_PER_PHONE)).repeat(5)
        adapted = rng.normal(gmms.means[states], np.sqrt(gmms.variances[states]))
        features.append(((adapted - expected[:, -1]) @ np.linalg.inv(expected[:, :-1]).T).astype(np.float32))
    fmllr = None
    for _ in range(4):
        fmllr, _ = align_and_estimate_fmllr(model, pronunciations, sentences, features, fmllr)
    np.testing.assert_allclose(fmllr, expected, atol=0.04)


def test_map_interpolates_each_mean_by_its_frame_count(rng):
    prior = create_gmms([2, 1, 1], [[-8, 0], [8, 0], [0, 0], [3, 3]])
    shift = np.array([1, -2])
    large_sample = rng.normal(prior.means[np.arange(20_000) % 2] + shift)
    small_sample = np.tile(shift, (int(MAP_PRIOR_FRAMES), 1))
    frames = create_frame_blocks(large_sample, small_sample, np.empty((0, 2)))
    adapted = map_adapt_means(prior, accumulate_stats(prior.tables, frames))
    np.testing.assert_allclose(adapted.means - prior.means, np.outer([1, 1, 0.5, 0], shift), atol=0.03)


def test_map_equals_the_prior_without_frames_and_the_ml_estimate_with_many(rng):
    prior = create_gmms([2, 2, 1], [[-9], [9], [-9], [9], [0]])
    shape = 20_000, 1
    large_sample = np.where(rng.random(shape) < 0.2, rng.normal(-8, 2, shape), rng.normal(11, 0.7, shape))
    frames = create_frame_blocks(large_sample, np.empty((0, 1)), np.tile([[-1], [5]], (5, 1)))
    adapted = map_adapt_gmms(prior, accumulate_stats(prior.tables, frames), 10, 30)
    np.testing.assert_allclose(adapted.weights, [0.2, 0.8, 0.5, 0.5, 1], atol=0.01)
    np.testing.assert_allclose(adapted.means.ravel(), [-8, 11, -9, 9, 1], atol=0.1)
    np.testing.assert_allclose(adapted.variances.ravel(), [4, 0.49, 1, 1, (5 * 4 + 5 * 16 + 30) / 40], rtol=0.05)
    self_loops = map_adapt_self_loops(np.full(3, 0.8), np.array([0, 4, 3000]), np.array([0, 6, 7000]), 10)
    np.testing.assert_allclose(self_loops, [0.8, 0.6, 0.3], atol=0.001)


def test_silence_gets_a_minimum_mixture_size_limited_by_its_occupancy():
    state_frames = np.array([9000, 9000, 50, 9000, 9000, 9000])
    assert allocate_gaussians(state_frames, 0, silence_state_count=3).tolist() == [4, 4, 2, 1, 1, 1]
    assert allocate_gaussians(state_frames, 6, silence_state_count=3).tolist() == [8, 8, 2, 1, 1, 1]


def test_splitting_and_em_recover_a_mixture(rng):
    weights = np.array([0.3, 0.7])
    means = np.array([[-3, -2, 2], [2, 3, -3]])
    variances = np.array([[0.5], [2]])
    components = rng.choice(2, 20_000, p=weights)
    frames = create_frame_blocks(rng.normal(means[components], np.sqrt(variances[components])))
    gmms = create_flat_gmms(1, np.zeros(3), np.ones(3))
    for _ in range(5):
        gmms = fit_gmms(gmms, frames, np.array([2]), rng)
    order = np.argsort(gmms.weights)
    np.testing.assert_allclose(gmms.weights[order], weights, atol=0.01)
    np.testing.assert_allclose(gmms.means[order], means, atol=0.04)
    np.testing.assert_allclose(gmms.variances[order], variances.repeat(3, axis=1), rtol=0.05)
