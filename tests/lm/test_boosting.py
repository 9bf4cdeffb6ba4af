import itertools

import numpy as np
import pytest
from conftest import compute_log10_probability

from asr.lm.boosting import MAX_TOTAL_BOOST, PHRASE_BOOST, boost_phrases
from asr.lm.kneser_ney import estimate_kneser_ney


def build_random_model(order):
    generator = np.random.default_rng(0)
    sentences = [list(generator.choice(list("aaaabbcdef"), generator.integers(1, 6))) for _ in range(60)]
    return estimate_kneser_ney(sentences, order)


def compute_probability(lm, word, history=()):
    return 10 ** compute_log10_probability(lm, word, history)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_only_added_words_are_boosted_after_every_history(order):
    original = build_random_model(order)
    boosted = boost_phrases(original, [["x"], ["f"], ["x"], ["y", "e", "z"]])
    for history in itertools.chain(*(itertools.product("abcdef", repeat=length) for length in range(order))):
        for word in "abcd":
            expected = compute_probability(original, word, history)
            assert compute_probability(boosted, word, history) == pytest.approx(expected)
        boost = compute_probability(boosted, "x", history)
        assert 0 < boost <= PHRASE_BOOST * 1.001
        expected = compute_probability(original, "f", history) + boost
        assert compute_probability(boosted, "f", history) == pytest.approx(expected)
    if order > 1:
        assert compute_probability(boosted, "e", ("a", "y")) >= 0.5
        assert compute_probability(boosted, "z", ("a", "y", "e")) >= 0.5


def test_phrase_with_a_frequent_first_word_gets_only_the_phrase_boost():
    boosted = boost_phrases(build_random_model(3), [["a", "x"]])
    assert compute_probability(boosted, "a") * compute_probability(boosted, "x", ("a",)) == pytest.approx(PHRASE_BOOST)


def test_long_word_list_divides_the_maximum_total_boost():
    words = [f"w{index}" for index in range(1000)]
    boosted = boost_phrases(build_random_model(2), [[word] for word in words])
    assert sum(compute_probability(boosted, word) for word in words) == pytest.approx(MAX_TOTAL_BOOST)
