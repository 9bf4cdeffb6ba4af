"""Forward-backward over the alignment graph, against enumeration of every path."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from decoder.random_model import PAUSE, RandomModel
from scipy.special import logsumexp
from scipy.stats import norm

from asr.acoustic.alignment import align_utterances
from asr.acoustic.gmm import GmmScorer
from asr.acoustic.phones import build_pronunciation_table
from asr.acoustic.tree import look_up_states


def enumerate_occupancies(model, words, scores):
    """Return the total probability of `words`, and each state's posterior at each frame."""
    total = 0
    occupancies = np.zeros_like(scores)
    optional_pause = [[], [PAUSE]]
    slots = [optional_pause]
    for word in words:
        slots += [[[(word, variant)] for variant in model.lexicon[word]], optional_pause]
    for choice in itertools.product(*slots):
        units = [unit for slot in choice for unit in slot]
        prior = 0.5 ** (len(words) + 1) * math.prod(variant.probability for _, variant in units)
        for path, _, score in model.enumerate_paths(units, scores):
            total += prior * math.exp(score)
            occupancies[np.arange(len(scores)), path] += prior * math.exp(score)
    return total, occupancies / total


@pytest.mark.parametrize(
    ("seed", "states_per_phone", "frame_count"),
    [*((seed, 3, 14) for seed in range(12)), (1, 1, 8), (3, 1, 8), (1, 2, 12), (2, 5, 16)],
)
def test_alignment_sums_over_all_variants_pauses_and_durations(seed, states_per_phone, frame_count):
    model = RandomModel(seed, states_per_phone)
    random = model.random
    state_count = model.tree.state_count
    min_lengths = {word: min(len(variant.phones) for variant in variants) for word, variants in model.lexicon.items()}
    words = sorted(min_lengths, key=min_lengths.get)[: 1 + seed % 2]
    means = random.normal(size=(2 * state_count, 2))
    variances = random.uniform(0.5, 2, (2 * state_count, 2))
    gmms = GmmScorer(np.arange(0, 2 * state_count + 1, 2), np.tile([0.3, 0.7], state_count), means, variances)
    features = random.normal(size=(frame_count, 2)).astype(np.float32)
    log_densities = norm.logpdf(features[:, None], means, np.sqrt(variances)).sum(axis=2) + np.log(gmms.weights)
    scores = logsumexp(log_densities.reshape(frame_count, state_count, 2), axis=2)
    np.testing.assert_allclose(gmms.compute_scores(features, np.inf), scores, atol=1e-4)
    total, expected_gamma = enumerate_occupancies(model, words, scores)

    too_few_features = features[: len(words) * states_per_phone - 1]
    failed_alignment, alignment = align_utterances(
        replace(model.acoustic, gmms=gmms),
        build_pronunciation_table(words, model.lexicon, model.phones),
        [np.arange(len(words), dtype=np.int32)] * 2,
        [too_few_features, features],
        beams=(math.inf,),
        min_posterior=0.0,
        acoustic_scale=1.0,
    )
    assert failed_alignment is None
    assert alignment.log_likelihood == pytest.approx(math.log(total), abs=1e-3)
    gamma = np.zeros_like(scores)
    states = look_up_states(model.tree, alignment.contexts)[alignment.nodes]
    np.add.at(gamma, (alignment.frames, states), alignment.posteriors)
    np.testing.assert_allclose(gamma, expected_gamma, atol=1e-4)
    assert alignment.self_loop_counts.sum() + alignment.exit_counts.sum() == pytest.approx(frame_count, abs=1e-3)
    assert alignment.exit_counts[alignment.variants >= 0].sum() == pytest.approx(len(words), abs=1e-3)
