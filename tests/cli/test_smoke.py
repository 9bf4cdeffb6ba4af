"""A quick pass through the commands and their libraries."""

import json
import os
import re

import av
import numpy as np
import soundfile
import soxr
from conftest import DATA, HELLO_TEXT, ROOT, run_cli


def run_successfully(*arguments):
    process = run_cli(*arguments)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_help_and_missing_option_message():
    assert "--grammar" in run_successfully("recognize", "--help")
    assert "Missing option" in run_cli("train", DATA / "train.tsv").stderr


def test_installed_package_includes_the_models(tmp_path):
    process = run_cli("info", "english", cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""})
    assert process.returncode == 0 and "No problems found" in process.stdout


def test_train_recognize_score_and_plot(tmp_path):
    model, hypotheses = tmp_path / "model", tmp_path / "heard.tsv"
    run_successfully("train", DATA / "train.tsv", "--lexicon", DATA / "lexicon.txt", "-o", model)
    run_successfully("recognize", DATA / "test.tsv", "-m", model, "--format", "tsv", "-o", hypotheses)
    assert json.loads(run_successfully("wer", DATA / "test.tsv", hypotheses, "--json"))["wer"] < 0.05
    run_successfully("evaluate", DATA / "test.tsv", "-m", model, "--html", tmp_path / "report.html")
    (tmp_path / "one.tsv").write_text(f"path\ttext\n{DATA / 'hello.wav'}\t{HELLO_TEXT}\n")
    run_successfully("align", tmp_path / "one.tsv", "-m", model, "-o", tmp_path / "aligned", "--plot")
    assert {path.suffix for path in (tmp_path / "aligned").iterdir()} == {".TextGrid", ".png"}


def test_compressed_audio_formats_are_recognized(tmp_path):
    samples, rate = soundfile.read(DATA / "hello.wav", dtype="float32")
    codecs = {"a.mp3": "libmp3lame", "b.m4a": "aac", "c.webm": "libopus", "d.ogg": "libopus", "e.flac": "flac"}
    for name, codec in codecs.items():
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, rate, 48_000)[np.newaxis], "flt", "mono")
        frame.sample_rate = 48_000
        with av.open(str(tmp_path / name), "w") as file:
            stream = file.add_stream(codec, 48_000, layout="mono")
            file.mux([*stream.encode(frame), *stream.encode(None)])
    lines = run_successfully("recognize", tmp_path).splitlines()
    assert [line.split("\t")[1] for line in lines] == [HELLO_TEXT] * len(codecs)


def test_model_credits_match_the_licence_files():
    credited = re.findall(r"`(LICENSE\.[\w-]+)`", (ROOT / "models/README.md").read_text("utf-8"))
    assert "LICENSE.an4" in credited
    assert set(credited) == {path.name for path in (ROOT / "models").glob("LICENSE.*")}
