"""Named states and symbols give the same results as indices."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asr.errors import InputError
from asr.hmm import HMM, HSMM, Categorical, Gaussian, GaussianMixture, MarkovChain

START = [0.5, 0.5]
TRANSITIONS = [[0.8, 0.2], [0.3, 0.7]]
EMISSION_PROBABILITIES = [[0.8, 0.2, 0], [0.1, 0.9, 0]]
STATE_NAMES, SYMBOL_NAMES = ("wet", "dry"), ("yes", "no", "maybe")  # neither in alphabetical order
UNNAMED_HMM = HMM(START, TRANSITIONS, Categorical(EMISSION_PROBABILITIES))
NAMED_HMM = HMM(
    START, TRANSITIONS, Categorical(EMISSION_PROBABILITIES, symbols=list(SYMBOL_NAMES)), state_names=list(STATE_NAMES)
)


@pytest.mark.parametrize("model_class", [HMM, partial(HSMM, durations=[[0.2, 0.3, 0.5]] * 2)])
def test_names_are_equivalent_to_indices_after_fit_and_save(model_class, tmp_path):
    unnamed, named = (
        model_class(START, TRANSITIONS, model.emissions, state_names=model.state_names)
        for model in (UNNAMED_HMM, NAMED_HMM)
    )
    x, path = unnamed.sample(40, seed=0)
    words, named_path = named.sample(40, seed=0)
    assert_array_equal(words, np.take(SYMBOL_NAMES, x))
    assert_array_equal(named_path, np.take(STATE_NAMES, path))

    unnamed, named = unnamed.fit([x], 2), named.fit([words.tolist()], 2)
    named.save(tmp_path / "model")
    named = type(named).load(tmp_path / "model")
    assert (named.chain.state_names, named.emissions.symbols) == (STATE_NAMES, SYMBOL_NAMES)
    for sequence in (words, words.tolist(), words.astype(object), x):
        assert named.log_likelihood(sequence) == unnamed.log_likelihood(x)
    assert_array_equal(named.viterbi([words, words[:3]])[0][0], np.take(STATE_NAMES, unnamed.viterbi(x)[0]))
    assert_array_equal(named.likeliest_states(words), np.take(STATE_NAMES, unnamed.likeliest_states(x)))
    assert named.viterbi(["yes", "maybe"])[0].tolist() == ["", ""]


def test_names_are_inferred_from_data():
    chain = MarkovChain.estimate([["wet", "wet", "dry"], ["wet", "dry"]])
    assert chain.state_names == ("dry", "wet")
    assert np.exp(chain.log_probability(["wet", "dry"])) == pytest.approx(2 / 3)
    assert chain.sample(1, seed=0).tolist() == ["wet"]

    sequences, paths = zip(*(NAMED_HMM.sample(100, seed=seed) for seed in range(50)), strict=True)
    assert_allclose(HMM.from_labels(sequences, paths).emissions.probabilities, [[0.9, 0.1], [0.2, 0.8]], atol=0.03)
    ordered_estimator = partial(Categorical.estimate, symbols=SYMBOL_NAMES)
    supervised = HMM.from_labels(sequences, paths, state_names=STATE_NAMES, emissions=ordered_estimator)
    assert_allclose(supervised.emissions.probabilities, EMISSION_PROBABILITIES, atol=0.03)
    assert_allclose(supervised.transitions, TRANSITIONS, atol=0.03)
    for left_to_right in (False, True):
        start = HMM.from_data(sequences[:3], 2, state_names=STATE_NAMES, left_to_right=left_to_right)
        assert (start.state_names, start.emissions.symbols) == (STATE_NAMES, ("no", "yes"))
    assert HMM.from_data([[0.0, 0.1, 5.0]], 2, state_names=STATE_NAMES).state_names == STATE_NAMES


def test_zero_weight_components_do_not_change_a_mixture():
    single = HMM(START, TRANSITIONS, Gaussian([0, 3], [1, 2]), state_names=STATE_NAMES)
    padded = replace(single, emissions=GaussianMixture([[1, 0], [0, 1]], [[0, 9], [0, 3]], [[1, 1], [1, 2]]))
    x = padded.sample(200, seed=0)[0]
    single, padded = single.fit([x], 3), padded.fit([x], 3)
    assert_allclose(padded.history.log_likelihoods, single.history.log_likelihoods)
    assert_array_equal(padded.emissions.weights, np.eye(2))
    assert_array_equal(padded.viterbi(x)[0], single.viterbi(x)[0])


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: NAMED_HMM.viterbi(["yes", "perhaps"]), "no symbol named 'perhaps'; use one of yes, no, maybe"),
        (lambda: NAMED_HMM.viterbi([0, 3]), "out of range"),
        (lambda: NAMED_HMM.chain.log_probability(["hot"]), "no state named 'hot'"),
        (lambda: replace(UNNAMED_HMM, state_names=["one"]), "2 states but 1 names"),
        (lambda: replace(UNNAMED_HMM, state_names=["one", "one"]), "two states are named 'one'"),
        (lambda: replace(UNNAMED_HMM, state_names="ab"), "list of strings"),
        (lambda: replace(UNNAMED_HMM, state_names=[1, 0]), "list of strings"),
        (lambda: Categorical(EMISSION_PROBABILITIES, symbols=["a", "b", ""]), "none of them empty"),
        (lambda: Categorical(EMISSION_PROBABILITIES, symbols=3), "list of strings"),
        (lambda: MarkovChain.estimate([["a", "b"]], states=3), "3 states but 2 names"),
    ],
)
def test_invalid_names_raise_input_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()
