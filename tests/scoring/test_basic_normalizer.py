"""Language-independent normalization."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.scoring import wer
from asr.scoring.basic_normalizer import BasicNormalizer
from asr.text.orthography import Orthography
from asr.text.tokenizer import is_tag

TEXT_FRAGMENTS = [*"  \taBΣİß7,.-'’—[]%\u0301\u00ad\ufb01е", "<s>", "[door slams]", "<unk>"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(text=st.lists(st.sampled_from(TEXT_FRAGMENTS)).map("".join))
def test_scored_words_match_the_tokenizer_without_tags(text):
    uncased = BasicNormalizer([text])
    cased = BasicNormalizer([text], case=True)
    words = [word for word in Orthography([text]).tokenize_transcript(text) if not is_tag(word)]
    # Scoring also keeps the sign of -7, .7 and B-.
    assert [word.lstrip("-.") for word in uncased.decode(uncased.encode([text])[0]) if word != "-"] == words
    assert len(cased.encode([text])[0]) == len(uncased.encode([text])[0])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "don't zoë said it's 1,000"),
        ({"case": True}, "Don't Zoë said It's 1,000"),
        ({"punctuation": True}, "“ don't , ” zoë said — it's 1,000 ! ?"),
        ({"case": True, "punctuation": True}, "“ Don't , ” Zoë said — It's 1,000 ! ?"),
    ],
)
def test_case_and_punctuation_are_scored_only_when_enabled(options, words):
    score = wer("<s> “Don’t,” Zoe\u0308 [Door slams] said—It's 1,000! ? </s>", "", **options).plain
    assert [word for word, _ in score.alignment(0)] == words.split()
    assert ("case" in score.normalizer.examples) != ("case" in options)
    assert ("punctuation" in score.normalizer.examples) != ("punctuation" in options)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "words", "errors"),
    [
        ("ma˧˥ ku:n !a ba'", "ma˨ kun a ba", 4, 4),
        ("Ilık SU, İyi KIZ", "ılık su iyi kız", 4, 0),
        ("KAPALI", "kapalı", 1, 0),
        ("kır sır", "kir sir", 2, 2),
        ("DIE STRASSE", "die Straße", 2, 0),
        ("明天，我们去 GPU 公园。", "明 天我们 去gpu公元", 8, 1),
        ("สวัสดี ครับ", "สวัส ดีครับ", 10, 0),
    ],
)
def test_letters_of_any_script_are_scored_but_case_and_spacing_are_not(reference, hypothesis, words, errors):
    score = wer(reference, hypothesis)
    assert (score.words, score.errors, score.character_rate > 0) == (words, errors, errors > 0)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "error_count"),
    [
        ("അവൻ വന്നു", "അവന്\u200d വന്നു", 0),
        ("അവൻ വന്നു", "അവന് വന്നു", 1),
        ("എന്റെ പേര്", "എൻ്റെ പേര്\u200c", 0),
        ("হঠাৎ", "হঠাত্\u200d", 0),
        ("کتاب\u200cها را", "کتابها را\u200f", 0),
        ("می\u200cروم", "می\u200c\u200cروم", 0),
        ("ශ්\u200dරී ලංකා", "ශ්රී ලංකා", 0),
        ("kala talo", "ka\u2060la talo", 0),
    ],
)
def test_zero_width_joiners_are_ignored(reference, hypothesis, error_count):
    for score in (wer(reference, hypothesis), wer(hypothesis, reference)):
        assert (score.words, score.errors) == (len(reference.split()), error_count)
