"""English style equates spellings of the same speech, and nothing else."""

import json
import re
from pathlib import Path

import pytest
from conftest import ROOT, run_cli
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.scoring import wer
from asr.text.numbers import list_number_readings

EARNINGS = ROOT.parent / "shared/corpora/earnings"
ENGLISH_CORPUS = ["we talked about the weather and then we went home for the day"] * 5
FOREIGN_PAIR_COUNT = 18  # the last lines of style_different.txt, which are not part of an English text


def read_pairs(file_name):
    lines = Path(__file__).with_name(file_name).read_text("utf-8").splitlines()[1:]
    rows = [line.split("|") for line in lines]
    return [(row[0], other) for row in rows for other in row[1:]]


def add_reversed(pairs):
    return pairs + [pair[::-1] for pair in pairs]


def count_errors_in_corpus(pairs):
    references, hypotheses = zip(*pairs, strict=True)
    score = wer([*references, *ENGLISH_CORPUS], [*hypotheses, *ENGLISH_CORPUS])
    return dict(zip(pairs, score.utterance_errors.tolist(), strict=False))


def test_different_meanings_are_errors_alone():
    pairs = add_reversed(read_pairs("style_different.txt"))
    assert [pair for pair in pairs if not wer(*pair).errors] == []


def test_different_meanings_are_errors_in_a_corpus():
    pairs = add_reversed(read_pairs("style_different.txt")[:-FOREIGN_PAIR_COUNT])
    assert [pair for pair, error_count in count_errors_in_corpus(pairs).items() if not error_count] == []


def test_spellings_are_equal_alone():
    pairs = add_reversed(read_pairs("style_same.txt"))
    assert [pair for pair in pairs if wer(*pair).errors] == []


def test_spellings_are_equal_in_a_corpus():
    pairs = add_reversed(read_pairs("style_same.txt"))
    assert [pair for pair, error_count in count_errors_in_corpus(pairs).items() if error_count] == []


def test_an_empty_hypothesis_deletes_exactly_the_counted_words():
    references = [text for pair in read_pairs("style_same.txt") for text in pair if "(" not in text]
    score = wer(references, [""] * len(references))
    assert score.utterance_errors.tolist() == score.utterance_words.tolist()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(left=st.integers(1, 99), right=st.integers(10, 99), separator=st.sampled_from(["/", "-", ".", " "]))
def test_a_separator_changes_a_number(left, right, separator):
    pair = f"we need {left}{separator}{right} of them", f"we need {left}{right} of them"
    assert wer(*pair).errors and wer(*pair[::-1]).errors


TOKENS = "0 12 1/2 $2.50 9:30 -5 #1 + < / Dr. St ER mm he's U.S. e-mail ½ ² 1/0 ٣ May"
TEXTS = st.lists(st.sampled_from(TOKENS.split()), max_size=6).map(" ".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(reference=TEXTS, hypothesis=TEXTS, case=st.booleans(), punctuation=st.booleans())
def test_any_text_equals_itself_and_has_one_word_count(reference, hypothesis, case, punctuation):
    reference = f"we said {reference}"
    perfect, other = (wer(reference, text, case=case, punctuation=punctuation) for text in (reference, hypothesis))
    assert (perfect.errors, perfect.words, perfect.characters) == (0, other.words, other.characters)
    assert "\0" not in "".join(word for pair in other.alignment(0) for word in pair)


def count_errors_both_directions(first, second):
    sentences = [f"and then we said {text} to them" for text in (first, second)]
    return wer(*sentences).errors, wer(*sentences[::-1]).errors


@pytest.mark.parametrize(
    "forms",
    [
        "105|one hundred five|a hundred and five|one oh five",
        "1,500|1500|fifteen hundred|one thousand five hundred",
        "2020|twenty twenty|two thousand and twenty",
        "0.5|.5|zero point five|point five|oh point five",
        "-4|minus four",
        "21st|twenty-first|twenty first",
        "$5.50|five dollars and fifty cents|five fifty|5 dollars 50 cents",
        "$1.5 million|$1,500,000|$1.5M|1.5 million dollars|one and a half million dollars",
        "€20|20€|twenty euros",
        "39%|39 %|39 percent|thirty-nine per cent",
        "5-10%|five to ten percent|5 to 10%",
        "April 13, 2020|April 13th 2020|4/13/2020|2020-04-13|april the thirteenth twenty twenty",
        "3 May|third of May|3rd May",
        "9:30 a.m.|9:30am|9.30 AM|nine thirty a m|half past nine am",
        "9:00|nine o'clock",
        "the 1980s|the nineteen eighties|the 1980's",
        "1/2|a half|one half|½",
        "555-0134|five five five oh one three four|5550134",
        "COVID-19|covid nineteen|covid 19",
        "Q&A|q and a|Q & A",
        "10km|10 km|ten kilometres",
        "Mr. Lee|mister lee|Mr Lee",
        "OK|okay|O.K.",
        "it's not|it is not|it isn't",
        "can't|cannot|can not",
        "I'd've gone|i would have gone",
        "gonna|going to",
        "goin'|going",
        "colour centre's|color center's",
        "e-mail|email|e mail",
        "health-care|healthcare|health care",
        "U.S.|US|u s",
        "well|um, well|well uh, hmm",
        "the boys' toys|the boys toys",
        "100%|hundred percent|a hundred percent",
        "1000s|thousands",
        "1 million|a million|1000000",
        "10000000|10,000,000|ten million",
        "-5%|minus five percent|negative 5%",
        "-5°C|minus five degrees celsius",
        "$5 to $10 million|five to ten million dollars",
        "5% to 10%|five to ten percent|5–10%",
        "US$5|five US dollars|$5",
        "#1|No. 1|number one|1",
        "9:50|ten to ten",
        "9:15|a quarter past nine|quarter after nine",
        "12:00|noon",
        "3.30pm|3:30 p.m.|three thirty pm",
        "1-800-555-0199|1.800.555.0199|one eight hundred five five five oh one nine nine",
        "+44 007|plus forty four double oh seven|44 o o seven",
        "2.0.1|two point oh point one",
        "5 mm|5mm|five millimetres",
        "World War II|world war two",
        "bo@mail.com|bo at mail dot com",
        "e.g.|eg|e g|for example",
        "uh-huh|uh huh",
        "café|cafe",
        "so|so %HESITATION",
    ],
)
def test_equivalent_forms_give_no_errors(forms):
    first, *others = forms.split("|")
    assert {other: count_errors_both_directions(first, other) for other in others} == dict.fromkeys(others, (0, 0))


@pytest.mark.parametrize(
    ("first", "second", "errors"),
    [
        ("fifteen", "50", 1),
        ("15", "50", 1),
        ("55512", "55513", 1),
        ("four zero seven one nine", "48718", 2),
        ("3.5", "35", 1),
        ("1", "first", 1),
        ("$5", "5", 1),
        ("$5", "£5", 1),
        ("5%", "5", 1),
        ("it's", "its", 1),
        ("we're", "were", 1),
        ("apart", "a part", 2),
        ("can't", "can", 1),
        ("uh-huh", "", 1),
        ("-5%", "5%", 1),
        ("5 mm", "5", 1),
        ("$5 to Ann", "five to Ann", 1),
        ("9:50", "ten to nine", 1),
        ("therapist", "the rapist", 2),
    ],
)
def test_different_words_give_the_expected_error_count(first, second, errors):
    assert count_errors_both_directions(first, second) == (errors, errors)


def test_digits_count_individually_and_stricter_scores_are_available():
    assert wer("call 48712", "call 48713").words == 6
    score = wer("I paid $5.", "i paid five dollars")
    assert (score.errors, score.plain.errors, score.exact.errors) == (0, 2, 3)
    assert wer("Mr. Lee", "mister Lee", case=True).errors == 1


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("eu vi um gato", "eu vi gato"),
        ("er kommt um acht", "kommt um acht"),
        ("j'ai 6 chats", "j'ai six chats"),
        ("Es war um 5", "Es war 5"),
        ("er war da", "war da"),
        ("no sé", "no se"),
        ("um", ""),
    ],
)
def test_english_style_does_not_apply_to_other_languages(reference, hypothesis):
    assert wer(reference, hypothesis).errors == 1


@pytest.mark.parametrize(
    "pair",
    [
        "3 p.m.|3pm",
        "1,234|1234",
        "$1 billion|a billion dollars",
        "5 kg|five kilograms",
        "5 zucchinis|five zucchinis",
        "Mr. Rajesh Gupta|mister rajesh gupta",
        "uh Spotify|Spotify",
        "um play despacito|play despacito",
    ],
)
def test_short_texts_are_detected_as_english(pair):
    assert wer(*pair.split("|")).errors == 0


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("0125,.:/-$%'sthk", min_size=1, max_size=8))
def test_number_equals_itself_and_all_its_readings(token):
    assert count_errors_both_directions(token, token) == (0, 0)
    if re.fullmatch(r"\$?\d[\d.:/]*\d%?", token):
        assert {count_errors_both_directions(token, reading) for reading in list_number_readings(token)} <= {(0, 0)}


@pytest.mark.skipif(not EARNINGS.exists(), reason="needs ../shared/corpora")
def test_real_system_ranking_matches_whisper_normalizer():
    expected = {"microsoft": 0.1467, "google": 0.1561, "speechmatics": 0.1593, "amazon": 0.1656}
    report = json.loads(run_cli("wer", "reference", *sorted(expected), "--json", cwd=EARNINGS).stdout)
    assert report["ranking"] == list(expected)
    assert {system["name"]: system["wer"] for system in report["systems"]} == pytest.approx(expected, abs=0.015)


def test_normalization_example_is_the_first_in_the_text():
    """The example must not depend on the iteration order of a set of strings, which varies between processes."""
    british = "grey colour centre theatre flavour labour honour humour metre litre fibre harbour"
    american = "gray color center theater flavor labor honor humor meter liter fiber harbor"
    score = wer([f"we like {british}", *ENGLISH_CORPUS], [f"we like {american}", *ENGLISH_CORPUS])
    assert score.normalizer.examples == {"spellings": ("grey", "gray")}
