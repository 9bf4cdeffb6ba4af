"""Letter-to-sound tables, and the graphemes that they define."""

import codecs
from functools import partial

import pytest
from conftest import DATA, read_sample_rows, write_manifest
from hypothesis import given, settings
from hypothesis import strategies as st

import asr
from asr.lexicon.dictionary import Pronunciation
from asr.lexicon.graphemes import GraphemeConverter
from asr.lexicon.letter_table import read_letter_table


@pytest.mark.parametrize(
    "text",
    [
        "a a\nch tʃ\nc k\nc s\nh\nx k s\n",
        "Letters of Example\n\nOrth,Phon,Example\nA,a,casa\nCh,tʃ,chaca\nC,k,\nC,s,\nH,,\nX,k s,\n",
        "# sounds\r\na\t/a/\r\nch\t/tʃ/\r\nc\t/k/\r\nc\t/s/\r\nh\t∅\r\nx\t/k s/\r\n",
        "IPA\tnote\tgrapheme\na\t\ta\ntʃ\tas in church\tch\nk\t\tc\ns\t\tc\n\tsilent\th\nk s\t\tx\n",
        "a → a\nch → tʃ\nc → k\nc → s\nh → -\nx → k s\n",
        'letter;sound\n"a";"a"\n"ch";"tʃ"\n"c";"k"\n"c";"s"\n"h";""\n"x";"k s"\n',
    ],
)
def test_table_formats_parse_alike(tmp_path, text):
    (tmp_path / "table").write_text(text, "utf-8")
    lexicon = GraphemeConverter(read_letter_table(tmp_path / "table", ["hacha", "cax"])).build_lexicon(
        ["háchax", "caz"]
    )
    assert {word: [" ".join(variant.phones) for variant in variants] for word, variants in lexicon.items()} == {
        "háchax": ["a tʃ a k s"],
        "caz": ["k a z", "s a z"],
    }


def test_lexicon_of_spoken_letters_is_not_a_table(tmp_path):
    (tmp_path / "lexicon").write_text("a EY\nb B IY\nc S IY\n")
    assert read_letter_table(tmp_path / "lexicon", ["a", "b", "enter"]) is None


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("achxé́-'한्क", min_size=1, max_size=8))
def test_graphemes_concatenate_to_the_word(word):
    for converter in (
        GraphemeConverter(),
        GraphemeConverter({"ch": [Pronunciation(("x",))], "h": [Pronunciation(())]}),
    ):
        graphemes = converter.split_graphemes(word)
        assert "".join(text for text, _ in graphemes) in (word, "")
        assert all(variant.phones for _, variants in graphemes for variant in variants)


def test_saved_model_pronounces_oov_words_with_its_table(tmp_path):
    encrypt = partial(codecs.encode, encoding="rot13")  # so that the corpus is not English
    rows = [(path, speaker, encrypt(text)) for path, speaker, text in read_sample_rows()]
    table = {"th": "TH", "ch": "CH", "gh": "", "ll": "L"} | {
        letter: letter.upper() for letter in "abcdefghiklmnoprstuvwy"
    }
    (tmp_path / "table.tsv").write_text("".join(f"{encrypt(letters)}\t{phones}\n" for letters, phones in table.items()))
    asr.train(write_manifest(tmp_path / "train.tsv", rows), lexicon=tmp_path / "table.tsv").save(tmp_path / "model")
    vocabulary = encrypt("hello please turn on the kitchen lights").split()
    words = asr.load(tmp_path / "model", words=vocabulary, min_confidence=0).recognize(DATA / "hello.wav").words
    assert [phone.phone for phone in words[-1].phones] == [*"LITS"]
    assert words[0].word == encrypt("hello")
