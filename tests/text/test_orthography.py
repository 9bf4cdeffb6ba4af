"""Symbols that are letters, and capitals that have two lowercase forms."""

import pytest
from conftest import DATA, HELLO_TEXT, read_sample_rows, write_manifest

import asr
from asr.lexicon.dictionary import read_lexicon
from asr.lm.arpa import read_arpa
from asr.text.orthography import Orthography
from asr.training.data.vocabulary import build_vocabulary


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["ka: ku:n.", "ma:"], "ka: ku:n ma:"),
        (["He said: go", "at 9:30"], "he said go at 9:30"),
        (["'ana ka'", "ba' mi", "'ok"], "'ana ka' ba' mi 'ok"),
        (["'Go on,' she said", "'no'", "the boys' ball"], "go on she said no the boys' ball"),
        (["Işık KAPALI", "İki kız"], "ışık kapalı iki kız"),
        (["SIR SİR", "sir İki"], "sır sir sir iki"),
        (["KAPALI", "kapalı"], "kapalı kapalı"),
        (["I think this is in İzmir, I insist"], "i think this is in izmir i insist"),
        (["Die Straße", "DIE STRASSE", "die MASSE"], "die straße die straße die masse"),
    ],
)
def test_corpus_resolves_ambiguous_symbols_and_capitals(texts, expected):
    assert [word for text in texts for word in Orthography(texts).tokenize_transcript(text)] == expected.split()


@pytest.mark.parametrize("word", ["ka:", "ka?", "a~", "@b", "'ana'", "/xam", "c++", "#a", "ışık"])
def test_lexicon_word_keeps_its_symbols(word):
    text = f"So ({word.upper()}), 'so'. {word}"
    assert Orthography([text], {word, "so"}).tokenize_transcript(text) == ["so", word, "so", word]


def test_english_words_lose_non_letter_symbols():
    vocabulary = build_vocabulary(["'Hello, the lamps' room is open!turn on the light"])
    assert (" ".join(vocabulary.sentences[0]), vocabulary.guessed) == (
        "hello the lamps room is open turn on the light",
        {},
    )


def test_letter_symbols_become_phones():
    lexicon = build_vocabulary(["ɬi˧˥ ku:n !xóõ ana' ana"]).lexicon
    assert [" ".join(lexicon[word][0].phones) for word in sorted(lexicon)] == [
        *("! x ó õ", "a n a", "a n a '", "k u : n", "ɬ i ˧ ˥")
    ]


def test_uppercase_lexicon_and_arpa_match_lowercase_transcripts(tmp_path):
    (tmp_path / "lexicon").write_text(
        "STRASSE S T R A S E\nKIR K I R\nKİR K IY R\nİZ IY Z\nKAPALI K A P A L I\n", "utf-8"
    )
    (tmp_path / "lm").write_text("\\data\\\nngram 1=3\n\\1-grams:\n-1 İZ\n-1 KIR\n-1 KİR\n\\end\\\n", "utf-8")
    vocabulary = build_vocabulary(["Straße kapalı kır kir"], tmp_path / "lexicon")
    assert (vocabulary.guessed, vocabulary.unpronounced) == ({}, [])
    assert [vocabulary.lexicon[word][0].phones[1] for word in vocabulary.sentences[0]] == ["T", "A", "I", "IY"]
    assert read_arpa(tmp_path / "lm").words[3:] == ["kır", "kir"]
    assert set(read_lexicon(tmp_path / "lexicon")) == {"strasse", "kır", "kir", "iz", "kapalı"}


def test_words_with_letter_symbols_are_trained_recognized_aligned_and_scored(tmp_path):
    spellings = {"hello": "he˧˥lo˩", "please": "pli:z", "turn": "!urn", "on": "on'", "light": "lait:"}

    def respell_text(text):
        return " ".join(spellings.get(word, word[::-1]) for word in text.split())

    rows = [(path, speaker, respell_text(text).capitalize() + ".") for path, speaker, text in read_sample_rows()]
    recognizer = asr.train(write_manifest(tmp_path / "train.tsv", rows))
    assert set(spellings.values()) <= set(recognizer.vocabulary.words)
    reference = respell_text(HELLO_TEXT)
    hypothesis = recognizer.recognize(DATA / "hello.wav").text
    # Some of these letters are not pronounced, which can cause an error in one short word.
    assert asr.wer(reference, hypothesis, exact=True).errors <= 1
    assert recognizer.align(DATA / "hello.wav", reference).text == reference
    score = asr.evaluate(write_manifest(tmp_path / "test.tsv", [(DATA / "hello.wav", "", reference)]), recognizer)
    assert [reference_word for reference_word, _ in score.alignment(0)] == reference.split()


@pytest.mark.parametrize("lexicon", ["", "wait for ten hours hours'"])
@pytest.mark.parametrize("corpus", [[], ["the boys' ball", "get 'em goin'", "and so it ends.'"]])
def test_closing_quotation_mark_is_not_a_possessive(lexicon, corpus):
    text = "'Wait' for ‘ten hours’"
    orthography = Orthography([text, *corpus], set(lexicon.split()))
    assert orthography.tokenize_transcript(text) == ["wait", "for", "ten", "hours"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("'Get 'em now' he said", "get 'em now he said"), ("'The boys' ball is red'", "the boys' ball is red")],
)
def test_quotation_continues_past_an_english_apostrophe(text, expected):
    assert Orthography([text]).tokenize_transcript(text) == expected.split()


def test_paired_apostrophes_are_letters_if_the_lexicon_spells_with_them():
    assert Orthography(["'ana ka'"], {"'ana", "ana", "ka'", "ka"}).tokenize_transcript("'ana ka'") == ["'ana", "ka'"]
