"""The word list of `--add-words`."""

import pytest
from conftest import DATA, HELLO_TEXT, run_cli
from hypothesis import given, settings
from hypothesis import strategies as st

import asr
from asr.lexicon.additions import MAX_ADDITIONS, read_additions
from asr.lexicon.dictionary import Pronunciation
from asr.lm.arpa import write_arpa
from asr.lm.kneser_ney import estimate_kneser_ney

PHONES = "AE AH B C D K N UW".split()  # noqa: SIM905
HELLO_WAV = DATA / "hello.wav"


@pytest.mark.parametrize(
    "text",
    [
        "anna AE N AH\nvitamin D\nB B C",
        "# names\r\n\r\nanna\tAE1 N AH0\r\nvitamin D, B B C,\r\n",
        "anna AE N AH, vitamin D, B B C",
        "anna,ae n ah\nvitamin D;B B C\n,\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_word_list_formats_and_encodings_parse_alike(tmp_path, text, encoding):
    (tmp_path / "words").write_bytes(text.encode(encoding))
    for path in tmp_path / "words", str(tmp_path / "words"):
        phrases, lexicon = read_additions(path, PHONES)
        assert list(map(str.strip, phrases)) == ["anna", "vitamin D", "B B C"]
        assert lexicon == {"anna": [Pronunciation(("AE", "N", "AH"))]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("names.txt", "no such file"),
        (["anna AE N XX AH"], "'XX' is not a phone"),
        (["new york N UW K AH"], "write one word"),
        (["word " * 60], "over 50 words"),
        (["a" * 201], "over 200 letters"),
        (["word"] * (MAX_ADDITIONS + 1), "over the limit"),
    ],
)
def test_invalid_word_list_is_rejected(source, message):
    with pytest.raises(asr.InputError, match=message):
        read_additions(source, PHONES)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text('abNKD1 ,;\t"#é', max_size=20), max_size=5))
def test_arbitrary_lines_give_valid_phones_or_a_one_line_error(lines):
    try:
        phrases, lexicon = read_additions(lines, PHONES)
    except asr.InputError as error:
        assert "\n" not in str(error)
    else:
        assert all(map(str.strip, phrases))
        assert all(
            variant.phones and set(variant.phones) <= set(PHONES)
            for variants in lexicon.values()
            for variant in variants
        )


@pytest.fixture
def lm_path(recognizer, tmp_path):
    """The path of an ARPA file whose vocabulary lacks `kitchen`."""
    words = [word for word in recognizer.vocabulary.words if word != "kitchen"]
    write_arpa(estimate_kneser_ney([words, HELLO_TEXT.replace("kitchen ", "").split()], 2), tmp_path / "lm.arpa")
    return tmp_path / "lm.arpa"


@pytest.mark.parametrize("add_words", ["Kitchen", "heater,kitchen light", ["kitchen"]])
def test_added_word_is_recognized_after_saving(model_directory, lm_path, tmp_path, add_words):
    assert "kitchen" not in asr.load(model_directory, lm=lm_path).recognize(HELLO_WAV).text
    asr.load(model_directory, lm=lm_path, add_words=add_words).save(tmp_path / "more")
    assert asr.load(tmp_path / "more").recognize(HELLO_WAV).text == HELLO_TEXT
    assert asr.load(tmp_path / "more").model.hotwords == ({"heater"} if "heater" in add_words else {"kitchen"})


def test_cli_reads_pronunciations_from_the_word_list(model_directory, lm_path, tmp_path):
    (tmp_path / "words.txt").write_text("cuisine K IH CH AH N\n")
    process = run_cli(
        "recognize", HELLO_WAV, "-m", model_directory, "--lm", lm_path, "--add-words", tmp_path / "words.txt"
    )
    assert process.stdout.strip() == HELLO_TEXT.replace("kitchen", "cuisine")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"add_words": " , "}, "no words"),
        ({"add_words": "ключ"}, "ключ"),
        ({"add_words": "a", "words": "b"}, "instead"),
    ],
)
def test_unusable_additions_are_rejected(model_directory, options, message):
    with pytest.raises(asr.InputError, match=message):
        asr.load(model_directory, **options)
