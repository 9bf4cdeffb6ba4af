"""Grammars that are built from a list of words or phrases."""

from itertools import product

import numpy as np
import pytest

from asr.lm.grammar import build_phrase_grammar


def enumerate_sentences(grammar):
    """Return the sentences of up to four words that `grammar` accepts."""
    sentences = (sentence for length in range(5) for sentence in product("abcd", repeat=length))
    return list(filter(grammar.accepts_sentence, sentences))


@pytest.mark.parametrize("seed", range(20))
def test_phrase_grammar_accepts_exactly_its_phrases(seed):
    random = np.random.default_rng(seed)
    phrases = [tuple(random.choice(list("abc"), random.integers(1, 4))) for _ in range(random.integers(1, 6))]
    assert set(enumerate_sentences(build_phrase_grammar(phrases))) == set(phrases)
    words = {phrase[0] for phrase in phrases}
    word_loop = build_phrase_grammar(zip(words, strict=True), repeated=True)
    assert len(enumerate_sentences(word_loop)) == sum(len(words) ** length for length in range(1, 5))
