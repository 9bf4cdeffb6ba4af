import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.lexicon import g2p
from asr.lexicon.dictionary import Pronunciation, read_lexicon
from asr.lexicon.g2p import guess_pronunciations
from asr.lexicon.graphemes import GraphemeConverter
from asr.support.files import BUNDLED_MODEL_DIRECTORY


def make_lexicon(**entries):
    return {word: [Pronunciation(tuple(phones.split()))] for word, phones in entries.items()}


SMALL_LEXICON = make_lexicon(
    cat="K AE T", bat="B AE T", tab="T AE B", box="B AA K S", ox="AA K S", cot="K AA T", tt="T"
)


def apply_spelling_rules(word):
    """Return the phones of `word`: c is soft before e, sh is one phone, x is two, and a final e is silent."""
    return " ".join(word.replace("ce", "Ce").removesuffix("e").replace("sh", "Z").replace("x", "ks"))


def test_synthetic_spelling_rules_are_learned():
    generator = random.Random(0)
    syllables = [onset + vowel for onset in ("c", "sh", "x", "t", "s", "k") for vowel in "aeo"]
    words = list(dict.fromkeys("".join(generator.choices(syllables, k=generator.randint(2, 4))) for _ in range(1500)))
    reference = make_lexicon(**{word: apply_spelling_rules(word) for word in words})
    guesses = guess_pronunciations(words[:100], {word: reference[word] for word in words[100:]})
    assert guesses == {word: reference[word] for word in words[:100]}


def test_held_out_english_word_accuracy_is_at_least_70_percent():
    english = read_lexicon(BUNDLED_MODEL_DIRECTORY / "lexicon.txt")
    held_out = {word: english.pop(word) for word in list(english)[::100]}
    guesses = guess_pronunciations(held_out, english)
    correct_count = sum(guesses[word][0].phones in [variant.phones for variant in held_out[word]] for word in guesses)
    assert correct_count >= 0.7 * len(held_out)


def test_unpronounceable_words_are_omitted():
    words = ["tax", "cat", "dog", "[bat]", "b4", "bât", "o'cat", "cat-cob", "a" * 201, "", "-"]
    expected = {"tax": "T AE K S", "bât": "B AE T", "o'cat": "AA K AE T", "cat-cob": "K AE T K AA B"}
    assert list(guess_pronunciations(words, SMALL_LEXICON).items()) == list(make_lexicon(**expected).items())


def test_no_model_is_trained_if_no_part_needs_one(monkeypatch):
    monkeypatch.delattr(g2p, "align_graphones")
    assert guess_pronunciations(["cat", "cat-box", "жук", "7"], SMALL_LEXICON) == make_lexicon(
        **{"cat-box": "K AE T B AA K S"}
    )


def test_new_hangul_syllables_and_tone_digits_are_pronounced():
    assert guess_pronunciations(["각"], make_lexicon(가="k a", 낙="n a K", 나="n a")) == make_lexicon(각="k a K")
    pinyin = {f"{c}{v}{tone}": f"{c} {v} {tone}" for c in "mnl" for v in "aiu" for tone in "123"}
    held_out = dict([pinyin.popitem()])
    assert guess_pronunciations(held_out, make_lexicon(**pinyin)) == make_lexicon(**held_out)


@pytest.mark.parametrize("lexicon", [{}, make_lexicon(a="A B C D E F G")])
def test_lexicon_without_alignable_words_gives_no_guess(lexicon):
    assert guess_pronunciations(["aa"], lexicon) == {}


WORDS = st.lists(st.text("abé'-", min_size=1, max_size=6), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(WORDS, WORDS)
def test_guesses_cover_only_oov_words_and_use_the_lexicon_phones(words, lexicon_words):
    lexicon = GraphemeConverter().build_lexicon(lexicon_words)
    phones = {phone for (variant,) in lexicon.values() for phone in variant.phones}
    for word, (variant,) in guess_pronunciations(words, lexicon).items():
        assert word in words and word not in lexicon
        assert variant.phones and phones.issuperset(variant.phones)
