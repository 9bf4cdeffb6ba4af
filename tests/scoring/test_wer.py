"""Error counts and alignments of strings."""

import json
import random
import subprocess
import sys
from collections import Counter

import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.errors import InputError
from asr.formats.score_json import build_json_report
from asr.scoring import wer


def test_totals_match_jiwer():
    rng = random.Random(0)
    words = ["a", "b", "cat", "dog", "я"]
    for _ in range(100):
        references, hypotheses = (
            [" ".join(rng.choices(words, k=rng.randint(min_length, 80))) for _ in range(3)] for min_length in (1, 0)
        )
        score = wer(references, hypotheses)
        expected = jiwer.process_words(references, hypotheses)
        assert score.rate == pytest.approx(expected.wer)
        assert score.words == expected.hits + expected.substitutions + expected.deletions
        assert (score.substitutions, score.deletions) == (expected.substitutions, expected.deletions)
        assert score.insertions == expected.insertions
        assert score.character_rate == pytest.approx(jiwer.cer(references, hypotheses))


def test_exact_totals_match_jiwer_on_unnormalized_text():
    rng = random.Random(0)
    words = ["The", "the", "the,", "(uh)", "{", "/", "}", "[noise]", "7", "seven", "it's", "—", "你好"]
    references, hypotheses = (
        [" ".join(rng.choices(words, k=rng.randint(1, 30))) for _ in range(200)] for _ in range(2)
    )
    score = wer(references, hypotheses, exact=True)
    expected = jiwer.process_words(references, hypotheses)
    assert score.rate == expected.wer
    assert (score.substitutions, score.deletions) == (expected.substitutions, expected.deletions)
    assert score.character_rate == pytest.approx(jiwer.cer(references, hypotheses))


def test_rate_is_corpus_level_and_ignores_case_and_punctuation():
    assert wer(["Don’t stop, Zoë!", "no"], ["don't stop zoe\u0308", "yes"]).rate == 1 / 4
    assert wer({"x": "a b", "y": "c"}, {"y": "c", "x": "a"}).deletions == 1
    assert wer("a b c", "a c").summary().startswith("WER 33.33%: 1 error in 3 words (0 substitutions, 1 deletion,")


@pytest.mark.parametrize(
    ("references", "hypotheses", "rate"), [("", "", 0), ("", "a b", 2), ("a", "b c d", 3), ([], [], 0)]
)
def test_empty_references_and_high_rates_give_valid_json(references, hypotheses, rate):
    report = build_json_report({"system": wer(references, hypotheses)})
    assert json.loads(json.dumps(report, allow_nan=False))["wer"] == rate


@pytest.mark.parametrize(
    ("references", "hypotheses", "message"),
    [(["a"], ["a", "b"], "differ in number"), ({"a": "x"}, ["x"], "alike"), ([["a"]], [["a"]], "one string")],
)
def test_mismatched_arguments_are_rejected(references, hypotheses, message):
    with pytest.raises(InputError, match=message):
        wer(references, hypotheses)


def test_reading_and_scoring_do_not_load_numba():
    code = "import sys, asr.audio, asr.corpus, asr.scoring; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@settings(derandomize=True, deadline=None)
@given(reference=st.lists(st.sampled_from("abc")), hypothesis=st.lists(st.sampled_from("abc")))
def test_alignment_contains_both_texts_and_exactly_the_counted_errors(reference, hypothesis):
    score = wer(" ".join(reference), " ".join(hypothesis))
    alignment = score.alignment(0)
    assert [word for word, _ in alignment if word] == reference
    assert [word for _, word in alignment if word] == hypothesis
    expected = {confusion[:2]: confusion.occurrences for confusion in score.confusions()}
    assert Counter(pair for pair in alignment if pair[0] != pair[1]) == expected
