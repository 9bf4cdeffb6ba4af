import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.errors import InputError
from asr.lexicon.dictionary import Pronunciation, read_lexicon, write_lexicon
from asr.lexicon.graphemes import GraphemeConverter
from asr.text.tokenizer import normalize_word, tokenize_transcript


def make_variant(phones, probability=1.0):
    return Pronunciation(tuple(phones.split()), probability)


@pytest.fixture
def parse_lexicon(tmp_path):
    def parse_lexicon(text, encoding="utf-8"):
        (tmp_path / "lexicon.txt").write_bytes(text.encode(encoding))
        return read_lexicon(tmp_path / "lexicon.txt")

    return parse_lexicon


@pytest.mark.parametrize(
    "text",
    [
        "a AH\na EY\nand AE N D",
        ";;; comment\nA  AH0\nA(1)  EY1\nA(2)  AH1\nAND  AE1 N D\n",
        "# comment\n#another one\na AH0 # weak form\na(2) EY1\nand AE2 N D\n",
        "<s> SIL\n</s> SIL\nA\tAH\r\n\r\nA(2)\tEY\r\nAnd\tAE N D\r\n",
        "a 1.0 AH\na 1 EY\nand AE N D\n",
        "a\t1\tAH\na\t1\tEY\nand\t1\tAE N D\n",
        "a 1.0 0.2 1.1 0.9 AH\na 1.0 0.2 1.0 1.0 EY\nand 1.0 0.5 1.3 0.8 AE N D\n",
        "A [A] AH sp\nA [A] EY sil\nAND AE N D sp\nSENT-END [] sil\n",
        "My words\n\nWord\tPronunciation\na\tAH\na\tEY\nand\tAE N D\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lexicon_formats_parse_to_the_same_entries(parse_lexicon, text, encoding):
    assert parse_lexicon(text, encoding) == {
        "a": [make_variant("AH"), make_variant("EY")],
        "and": [make_variant("AE N D")],
    }


def test_word_with_a_space_is_skipped_with_a_warning(parse_lexicon, caplog):
    assert parse_lexicon("a\tAH\nnew york\tN UW") == {"a": [make_variant("AH")]}
    assert "new york (line 2)" in caplog.text


@pytest.mark.parametrize(
    "text",
    ["ciao\t/ˈt͡ʃaː.o/, /tʰɔ̃/", "ciao [ˈt͡ʃaːo]\nciao [tʰɔ̃]", "ciao ˈt͡ʃaːo\nciao tʰɔ̃", "ciao /ˈt͡ʃ aː o/\nciao /tʰ ɔ̃/"],
)
def test_ipa_transcriptions_are_split_into_phones(parse_lexicon, text):
    assert parse_lexicon(text) == {"ciao": [make_variant("t͡ʃ aː o"), make_variant("tʰ ɔ̃")]}


def test_duplicate_variant_keeps_its_highest_probability(parse_lexicon):
    assert parse_lexicon("a 0.25 AH0\na 0,5 EY1\nA 7.5e-1 AH1") == {
        "a": [make_variant("AH", 0.75), make_variant("EY", 0.5)]
    }


@pytest.mark.parametrize("phones", ["m a1 er2", "M AO1 AO3", "s S 2: @", "1 s 1", "9 f"])
def test_tones_digits_and_case_are_kept(parse_lexicon, phones):
    assert parse_lexicon(f"word {phones}\nother t")["word"] == [make_variant(phones)]


def test_punctuated_entries_match_tokenized_transcripts(parse_lexicon):
    lexicon = parse_lexicon("'EM AH M\nBOYS' B OY Z\nA.M. EY EH M\n'S Z\nS EH S\n#M EH M\nDON’T D OW N T")
    entries = [lexicon[word] for word in tokenize_transcript("'Em") + tokenize_transcript("boys' a.m. s don't")]
    assert entries == [[make_variant(phones)] for phones in ("AH M", "B OY Z", "EY EH M", "EH S", "D OW N T")]
    assert {"'em", "boys'", "a.m.", "'s", "#m"} < lexicon.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a AH\n\nb\n", "line 3: 'b' has no phones"),
        ("a 0.5\n", "line 1: 'a' has no phones"),
        ("a AH\nb -0.7 B IY", "line 2: the probability -0.7"),
        ("a 1 AH\nb 12 B IY", "line 2: the probability 12"),
        ("and,AE N D\nbe,B IY", "line 1: has commas"),
        ("Our little lexicon\na AH\nbe B IY", "line 1: looks like a title"),
        ('"a"\t"AH"\n"be"\t"B IY"', "line 1: has quotation marks"),
        pytest.param("a AH\n" + "b" * 201 + " B", "line 2: is over the limit of 200 letters", id="long word"),
        pytest.param("".join(f"a p{n}\n" for n in range(101)), "limit of 100 pronunciations", id="many variants"),
        pytest.param("a AH\n" * 3_000_001, "limit of 3,000,000 lines", id="many lines"),
        ("# nothing\n", "no pronunciations"),
    ],
)
def test_invalid_lexicon_error_names_the_line(parse_lexicon, text, message):
    with pytest.raises(InputError, match=message):
        parse_lexicon(text)


def test_graphemic_lexicon_omits_tags_and_punctuation():
    assert GraphemeConverter().build_lexicon(["Don't", "[noise]", "<s>", "ко-т", "b2"]) == {
        "don't": [make_variant("d o n t")],
        "ко-т": [make_variant("к о т")],
        "b2": [make_variant("b 2")],
    }


@pytest.mark.parametrize(
    ("word", "letters"),
    [
        ("안녕", "\u1161 \u11ab \u1102 \u1167 \u11bc"),
        ("नमस्ते", "न म स त े"),
        ("\u095bरा", "ज\u093c र ा"),
        ("مِنْ", "م \u0650 ن"),
        ("việt", "v i ệ t"),
        ("ẹ\u0301ja", "ẹ\u0301 j a"),
    ],
)
def test_graphemes_of_other_scripts_round_trip(word, letters, tmp_path):
    write_lexicon(GraphemeConverter().build_lexicon([word]), tmp_path / "letters.txt")
    assert read_lexicon(tmp_path / "letters.txt")[normalize_word(word)] == [make_variant(letters)]


def test_line_appended_to_a_written_lexicon_is_read(tmp_path, parse_lexicon):
    write_lexicon({"a": [make_variant("AH", 0.5), make_variant("EY")]}, tmp_path / "written.txt")
    lexicon = parse_lexicon((tmp_path / "written.txt").read_text() + "BE  B IY1\n")
    assert lexicon == {"a": [make_variant("AH", 0.5), make_variant("EY")], "be": [make_variant("B IY")]}


ANY_SYMBOL = st.text(st.characters(categories=["L", "M", "N", "P", "S"]), min_size=1, max_size=4)
AMBIGUOUS_SYMBOL = st.sampled_from(
    ["#", "#a", ";;;", "//", "1", "0.5", "1e-3", "AH0", "a(2)", "(2)", "word", "phones", "a,b"]
)
PHONES = st.lists(
    (AMBIGUOUS_SYMBOL | ANY_SYMBOL).map(lambda phone: unicodedata.normalize("NFC", phone)), min_size=1, max_size=5
)
VARIANTS = st.lists(
    st.builds(Pronunciation, PHONES.map(tuple), st.just(1.0) | st.floats(0, 1, exclude_min=True)),
    min_size=1,
    max_size=3,
    unique_by=lambda variant: variant.phones,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries((AMBIGUOUS_SYMBOL | ANY_SYMBOL).map(normalize_word), VARIANTS, min_size=1, max_size=4))
def test_write_and_read_round_trip(tmp_path_factory, lexicon):
    path = tmp_path_factory.getbasetemp() / "round-trip.txt"
    write_lexicon(lexicon, path)
    restored = read_lexicon(path)
    assert {word: restored[word] for word in lexicon} == lexicon
    assert restored.keys() - lexicon.keys() <= {
        token for word in lexicon for token in tokenize_transcript(word.strip("'"))
    }


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.permutations(range(4)), st.sets(st.sampled_from([1, 3])), st.sampled_from(["", "My words\n\n"]))
def test_tsv_columns_are_selected_by_header(tmp_path_factory, column_order, omitted_columns, title):
    rows = [["Word", "probability", "Phones", "notes"], ["a", "0.5", "EY", "the letter"], ["be", "1", "B IY", ""]]
    path = tmp_path_factory.getbasetemp() / "columns.tsv"
    path.write_text(
        title
        + "".join(
            "\t".join(row[column] for column in column_order if column not in omitted_columns) + "\n" for row in rows
        )
    )
    assert read_lexicon(path) == {
        "a": [make_variant("EY", 1 if 1 in omitted_columns else 0.5)],
        "be": [make_variant("B IY")],
    }


def test_variants_on_one_line_are_checked_separately_for_a_probability(parse_lexicon):
    assert parse_lexicon("go\t/1 ɡ o/, /ɡə/\n") == {"go": [make_variant("ɡ o"), make_variant("ɡ ə")]}
