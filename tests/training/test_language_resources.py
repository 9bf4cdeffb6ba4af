"""The choice of an open vocabulary and of the n-gram order, from the transcripts."""

import numpy as np

from asr.lm.ngram import SPELLED_TOKEN
from asr.training.data.language import prepare_language
from asr.training.data.vocabulary import build_vocabulary


def test_vocabulary_is_open_only_with_many_singleton_words():
    generator = np.random.default_rng(0)
    words = ["".join(generator.choice(list("ptkáíú"), 6)) for _ in range(600)]
    for vocabulary_size, is_open in ((20, False), (600, True)):
        texts = [" ".join(generator.choice(words[:vocabulary_size], 5)) for _ in range(100)]
        assert (SPELLED_TOKEN in prepare_language(build_vocabulary(texts)).lm.words) == is_open


def test_ngram_order_increases_only_if_perplexity_improves():
    generator = np.random.default_rng(0)
    words = ["pá", "tá", "ká", "pí", "tí", "kí"]
    independent = [" ".join(generator.choice(words, 8)) for _ in range(200)]
    periodic = [" ".join([*generator.choice(words, 2)] * generator.integers(3, 9)) for _ in range(400)]
    assert prepare_language(build_vocabulary(independent)).lm.order <= 2
    assert prepare_language(build_vocabulary(periodic)).lm.order > 2
