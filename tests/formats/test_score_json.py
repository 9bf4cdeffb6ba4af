"""The keys of `asr wer --json` and `asr evaluate --json`, and their order."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from asr.formats.score_json import build_json_report
from asr.scoring import wer
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.score import RecognitionStats, TranscriptPairs, score_pairs

SCORE_KEYS = [
    *("wer", "words", "errors", "utterances", "substitutions", "deletions", "insertions", "exact_wer", "plain_wer"),
    *("cer", "ser", "interval", "speakers", "confusions", "normalised", "advice"),
]
COMPARISON_KEYS = [
    *("difference", "p_value", "first_wins", "second_wins", "comparisons", "in_stretches", "significant", "too_few"),
]
RANKING_KEYS = ["ranking", "pairs", "style_note", "systems"]


def test_single_system_json_is_stable():
    pairs = TranscriptPairs(["Ka ke ki", "ko"], ["ka ku", "ko"], speakers=["al", "bo"])
    report = build_json_report({"system": score_pairs(pairs, NormalizerSet(pairs.references))})
    assert json.dumps(report) == (
        '{"wer": 0.5, "words": 4, "errors": 2, "utterances": 2, "substitutions": 1, "deletions": 1, "insertions": 0, '
        '"exact_wer": 0.75, "plain_wer": 0.5, "cer": 0.4, "ser": 0.5, "interval": null, "speakers": {'
        '"al": {"wer": 0.6666666666666666, "words": 3, "errors": 2, "utterances": 1}, '
        '"bo": {"wer": 0.0, "words": 1, "errors": 0, "utterances": 1}}, '
        '"confusions": [{"said": "ke", "heard": "ku", "times": 1}, {"said": "ki", "heard": "", "times": 1}], '
        '"normalised": {"case": ["Ka", "ka"]}, "advice": []}'
    )


def test_recognition_statistics_precede_the_advice():
    score = replace(wer("ka ke", "ka"), recognition=RecognitionStats(Counter(["ke"]), 3.0, 0.25))
    report = build_json_report({"system": score})
    expected = {"unknown_rate": 0.5, "unknown_words": {"ke": 1}, "audio_seconds": 3.0, "recognition_seconds": 0.25}
    assert list(report) == [*SCORE_KEYS[:-1], *expected, "advice"]
    assert {key: report[key] for key in expected} == expected


@pytest.mark.parametrize(("names", "expected_keys"), [("ba", COMPARISON_KEYS + RANKING_KEYS), ("bac", RANKING_KEYS)])
def test_ranking_json_is_stable(names, expected_keys):
    report = build_json_report({name: wer("a", name) for name in names})
    assert list(report) == expected_keys
    assert report["ranking"] == sorted(names)
    assert [system["name"] for system in report["systems"]] == list(names)
    assert list(report["systems"][0]) == ["name", *SCORE_KEYS]
    pair = report["pairs"][0]
    assert list(pair) == ["first", "second", *COMPARISON_KEYS]
    assert list(pair.values()) == ["a", "b", 1.0, 1.0, 1, 0, len(report["pairs"]), False, False, True]
