"""The error report for a terminal."""

import json
import subprocess
import sys
from urllib.parse import quote

import pytest
from conftest import DATA, run_cli, write_manifest
from scoring.synthetic_text import add_errors, generate_sentences

import asr
from asr.formats.report import text_report
from asr.formats.score_json import build_json_report
from asr.scoring import advice, wer
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.score import TranscriptPairs, score_pairs

REFERENCES = generate_sentences(200)


def format_report(score, **options):
    return str(text_report({"system": score}, **options))


def test_report_lists_only_the_normalizations_applied():
    assert wer("it's so", "its so").normalizer.examples == {}
    score = wer("[noise] go On", "go on ++breath++")
    assert (score.words, score.errors) == (2, 0)
    assert "Normalised: case (On → on), tags ([noise] → dropped)." in format_report(score)


def test_alignment_columns_fit_wide_characters_and_mark_errors_without_color():
    assert format_report(wer("我们 go 東京 on up", "we go on up だ", exact=True)).splitlines()[-3:] == [
        "    said  我们 go 東京 on up **",
        "    heard we   go **** on up だ",
        "          S       D          I",
    ]


def test_long_alignment_is_truncated():
    reference = " ".join(generate_sentences(400)) + " " + "z" * 500
    utterance_id = "a\x1b[2J"
    score = wer({utterance_id: reference}, {utterance_id: add_errors([reference], 0.2)[0]})
    lines = format_report(score, width=60).splitlines()
    assert len(lines) < 25
    assert max(len(line) for line in lines if line.startswith("    ")) <= 60
    assert "more errors" in lines[-1]
    assert "\x1b" not in "".join(lines)


@pytest.mark.parametrize("control", ["\x1b[2J", "\x07", "\x9b", "\u202e", "\t"])
def test_control_characters_are_escaped(control):
    references, hypotheses = [f"go a{control}b on", "stop"], [f"go c{control}d on", "stop"]
    pairs = TranscriptPairs(references, hypotheses, [f"u{control}", "v"], [f"al{control}", "bo"])
    score = score_pairs(pairs, NormalizerSet(references, exact=True))
    for scores in ({"one": score}, {f"one{control}": score, "two": score}):
        text = str(text_report(scores))
        assert quote(control[0]) in text
        assert control[0] not in text


def test_evaluate_reports_oov_words_and_verbalizes_numbers(recognizer, tmp_path):
    reference = "Hello, please turn-on the zebra [noise] 7"
    score = asr.evaluate(write_manifest(tmp_path / "test.tsv", [(DATA / "hello.wav", "a", reference)]), recognizer)
    assert " ".join(word for word, _ in score.alignment(0) if word) == "hello please turn on the zebra seven"
    assert (score.unknown_rate, score.normalizer.examples["numbers"]) == (1 / 7, ("7", "seven"))
    expected_seconds = asr.audio.probe_audio(DATA / "hello.wav").duration
    assert build_json_report({"system": score})["audio_seconds"] == pytest.approx(expected_seconds, abs=0.01)
    assert "Unknown words: 14.29% (1 word): zebra." in format_report(score)
    assert "lexicon" in advice(score)[0]


def test_wer_command_compares_two_files_without_numba_or_color(tmp_path):
    files = {"ref": REFERENCES, "old": add_errors(REFERENCES, 0.3), "new": add_errors(REFERENCES, 0.1)}
    for name, texts in files.items():
        (tmp_path / name).write_text("\n".join(f"{text} (u{index})" for index, text in enumerate(texts)))
    command = [sys.executable, "-X", "importtime", "-m", "asr", "wer", "ref", "old", "new", "--html", "page.html"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    assert "is significant: new is better" in process.stdout
    assert "numba" not in process.stderr
    assert "\x1b" not in process.stdout
    report = json.loads(run_cli("wer", "ref", "old", "new", "--json", cwd=tmp_path).stdout)
    assert report["significant"]
    assert report["difference"] == report["systems"][1]["wer"] - report["systems"][0]["wer"] < 0
