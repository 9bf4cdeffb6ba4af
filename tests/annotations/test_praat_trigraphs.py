import random
import unicodedata

import pytest
from corpus.sample_files import write_files, write_textgrid

from asr.annotations.praat_trigraphs import decode_trigraphs
from asr.corpus import read_corpus


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\tf\ic\ngk", "θɪŋk"),
        (r"gar\c,on \E'mile", "garçon Émile"),
        (r"t\^ha\:f t\li\sha\-5", "tʰaː t\u0361ʃa˥"),
        (r"\ct\~^", "ɔ\u0303"),
        (r"\al\Om \?+", "αΩ א"),
        (r"50\% ", "50%"),
        (r"\bsng", r"\ng"),
    ],
)
def test_trigraphs_are_decoded(text, expected):
    assert decode_trigraphs(text) == expected


@pytest.mark.parametrize("text", [r"a\\ng", r"C:\Users\x", "end\\", r"\n", r"\ŋg", r"yes \ no", "siŋ"])
def test_other_text_is_unchanged(text):
    assert decode_trigraphs(text) == text


@pytest.mark.parametrize(
    ("sign", "accent", "letters"),
    [("'", "\u0301", "aceinosuyz"), ("`", "\u0300", "aeiou"), ('"', "\u0308", "aeiouy"), ("<", "\u030c", "cdenrstz")],
)
def test_accented_letters_match_unicode_composition(sign, accent, letters):
    for letter in letters + letters.upper():
        assert decode_trigraphs(f"\\{letter}{sign}") == unicodedata.normalize("NFC", letter + accent)


def test_random_labels_decode_to_the_concatenation_of_their_parts():
    generator = random.Random(2)
    decoded = {r"\ng": "ŋ", r"\sw": "ə", r"\qq": r"\qq", r"\\n": r"\\n", "ng": "ng", " ": " ", "é": "é"}
    for _ in range(200):
        pieces = generator.choices(list(decoded), k=6)
        assert decode_trigraphs("".join(pieces)) == "".join(map(decoded.get, pieces))


def test_textgrid_labels_and_tier_names_are_decoded(tmp_path):
    write_textgrid(
        write_files(tmp_path, {"a.wav": None}) / "a.TextGrid", {r"Ren\e'e": [(0, 1, r"\shi\:fp 5\%  ni\n~o")]}
    )
    assert [(utterance.speaker, utterance.text) for utterance in read_corpus(tmp_path)] == [("Renée", "ʃiːp 5% niño")]
