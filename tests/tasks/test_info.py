"""`asr info` on corpora and models that have problems."""

import json
import re
import shutil

import numpy as np
import soundfile
from conftest import DATA, HELLO_TEXT, run_cli, write_manifest

import asr


def test_info_reports_corpus_statistics_and_problems(tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(32000), 8000)
    hello_path = DATA / "hello.wav"
    rows = [
        (hello_path, "a", HELLO_TEXT),
        ("missing.wav", "a", "no"),
        ("silent.wav", "b", "glorpish"),
        (hello_path, "b", "on " * 90),
    ]
    report = json.loads(run_cli("info", write_manifest(tmp_path / "list.tsv", rows), "--json").stdout)
    assert (report["cut_from_files"], report["recordings"], report["speakers"]) == (3, 4, 2)
    assert report["sample_rates"] == {"16000 Hz": 2, "8000 Hz": 1}
    assert report["hours"] == round((4 + 2 * soundfile.info(hello_path).duration) / 3600, 3)
    assert report["unknown_words"] == {"glorpish": 1}
    assert report["rare_phones"]["CH"] == 1
    assert "N" not in report["rare_phones"]
    expected = ["missing.wav: no such file", "silent.wav: is silent", "hello.wav~2: is too short"]
    assert all(fragment in problem for fragment, problem in zip(expected, report["problems"], strict=True))


def test_info_reports_a_lexicon_that_does_not_match_its_model(model_directory, tmp_path):
    assert re.search("Estimated WER.*No problems", run_cli("info", model_directory).stdout, re.DOTALL)
    lexicon_path = shutil.copytree(model_directory, tmp_path / "model") / "lexicon.txt"
    lexicon_path.write_text(lexicon_path.read_text().replace("kitchen", "galley") + "rouge R UW ZZ\n")
    assert [problem.split(": ")[1] for problem in asr.info(lexicon_path.parent).problems] == ["kitchen", "rouge"]
