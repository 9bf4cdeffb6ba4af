import random

import pytest

from asr.lexicon.dictionary import Pronunciation, read_lexicon
from asr.lexicon.graphemes import GraphemeConverter
from asr.lexicon.pronouncer import Pronouncer
from asr.training.data.vocabulary import build_vocabulary


def spell_word(converter, word):
    return " ".join(converter.build_lexicon([word])[word][0].phones)


@pytest.mark.parametrize(
    "phones",
    [
        "pʰ a gʷ a",
        "ᵐb a ⁿd a l ᵑg o",
        "t͡ʃʰ áː k͜p i",
        "kʷʼ a ʼ a",
        "s aⁿ",
        "a ʰt a",
        "ⁿdʲ e",
        "h a ʻ i",
        "m a ˧ ˥",
        "コ ー",
    ],
)
def test_letter_and_its_modifiers_are_one_phone(phones):
    word = phones.replace(" ", "")
    assert spell_word(GraphemeConverter(), word) == phones


def test_training_uses_merged_phones():
    lexicon = build_vocabulary(["pʰa pa ᵐba"]).lexicon
    assert {phone for (variant,) in lexicon.values() for phone in variant.phones} == {"pʰ", "p", "a", "ᵐb"}


@pytest.mark.parametrize(
    ("phones", "expected"),
    [("tʰ ⁿd t d a", "tʰ a ⁿd a"), ("t ʰ ⁿ d a", "t ʰ a ⁿ d a"), ("t d a", "t a d a"), ("tʰ d a", "tʰ a d a")],
)
def test_phone_set_determines_the_pronunciation(phones, expected):
    assert spell_word(GraphemeConverter(phones=phones.split()), "tʰaⁿda") == expected


def test_separate_modifier_phones_stay_separate_graphemes():
    graphemes = GraphemeConverter(phones=["t", "ʰ", "a", "t͡", "s"]).split_graphemes("tʰat͡s")
    assert [text for text, _ in graphemes] == ["t", "ʰ", "a", "t͡", "s"]


def test_modifiers_attach_to_letter_table_phones():
    table = {"ch": [Pronunciation(("tʃ",))], "nd": [Pronunciation(("ⁿd",))], "ʰ": [Pronunciation(("h",))]}
    assert spell_word(GraphemeConverter(table), "chʷandatʰ") == "tʃʷ a ⁿd a t h"


def test_ipa_lexicon_groups_modifiers(tmp_path):
    (tmp_path / "lexicon.txt").write_text("kwanda /kʷaⁿda/\n", "utf-8")
    assert read_lexicon(tmp_path / "lexicon.txt")["kwanda"][0].phones == ("kʷ", "a", "ⁿd", "a")


def test_phones_of_random_words_concatenate_to_the_word():
    generator = random.Random(6)
    for _ in range(300):
        word = "t" + "".join(generator.choices("tdaʰⁿʷːʼ\u0361", k=5))
        assert spell_word(GraphemeConverter(), word).replace(" ", "") == word
        assert "".join(text for text, _ in GraphemeConverter().split_graphemes(word)) == word


def test_model_with_separate_modifier_phones_pronounces_oov_words():
    entries = Pronouncer({}, ["t", "ʰ", "ⁿ", "d", "a"]).pronounce_words(["tʰaⁿda"])
    assert entries["tʰaⁿda"][0].phones == ("t", "ʰ", "a", "ⁿ", "d", "a")
