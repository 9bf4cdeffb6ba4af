"""The commands, run as a user runs them: output, messages and exit status."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, read_sample_rows, run_cli, write_manifest


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "asr", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in process.stdout for name in ("recognize", "train", "evaluate", "wer", "lm"))
    assert "numpy" not in process.stderr


def test_recognize_defaults_to_the_bundled_model():
    process = run_cli("recognize", DATA / "hello.wav")
    assert (process.returncode, process.stdout) == (0, HELLO_TEXT + "\n")


def test_train_then_evaluate(tmp_path):
    train_process = run_cli("train", DATA / "train.tsv", "-o", tmp_path / "model", "--jobs", 1)
    assert (train_process.returncode, train_process.stdout) == (0, "")
    assert "144 recordings" in train_process.stderr
    figures = json.loads(run_cli("evaluate", DATA / "test.tsv", "-m", tmp_path / "model", "--json").stdout)
    assert set(figures) >= {"wer", "words", "substitutions", "deletions", "insertions"}
    assert figures["wer"] < 0.05


@pytest.mark.parametrize("format_name", ["text", "tsv", "json", "trn"])
def test_each_line_format_can_be_scored(model_directory, tmp_path, format_name):
    process = run_cli(
        "recognize", DATA / "test.tsv", "-m", model_directory, "--format", format_name, "-o", tmp_path / "out"
    )
    assert process.stdout == ""
    figures = json.loads(run_cli("wer", DATA / "test.tsv", tmp_path / "out", "--json").stdout)
    assert figures["words"] == sum(len(text.split()) for _, _, text in read_sample_rows("test"))
    assert figures["wer"] < 0.03


def test_invalid_files_do_not_stop_a_batch(model_directory, tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "empty.wav", [], 16000)
    soundfile.write(tmp_path / "nan.wav", np.full(8000, np.nan), 16000, subtype="FLOAT")
    shutil.copy(DATA / "hello.wav", tmp_path / "héllo there.wav")
    invalid_names = ["gone.wav", "text.wav", "empty.wav", "nan.wav"]
    process = run_cli(
        "recognize", *invalid_names, "héllo there.wav", "-m", model_directory, "--format", "json", cwd=tmp_path
    )
    assert process.returncode == 1
    assert [line.split(": ")[1] for line in process.stderr.splitlines() if line.startswith("error")] == invalid_names
    result = json.loads(process.stdout)
    assert (result["path"], result["text"]) == ("héllo there.wav", HELLO_TEXT)
    assert list(result["words"][0]) == ["word", "start", "end", "confidence", "phones"]


def test_evaluate_exits_with_an_error_if_a_recording_is_skipped(model_directory, tmp_path):
    corpus = write_manifest(tmp_path / "test.tsv", [(DATA / "hello.wav", "a", HELLO_TEXT), ("gone.wav", "a", "yes")])
    process = run_cli("evaluate", corpus, "-m", model_directory)
    assert process.returncode == 1
    assert "gone.wav" in process.stderr
    assert "0 errors in 7 words" in process.stdout


@pytest.mark.parametrize(
    ("option", "text"),
    [("--lexicon", "yes Y EH S\nno\n"), ("--lm", "\\data\\\nngram 1=2\n\\1-grams:\n-1 yes\nlow no\n\\end\\\n")],
)
def test_parse_error_names_the_line_and_keeps_the_old_model(model_directory, tmp_path, option, text):
    (tmp_path / "broken").write_text(text)
    shutil.copytree(model_directory, tmp_path / "model")
    process = run_cli("train", DATA / "train.tsv", "-o", "model", option, "broken", cwd=tmp_path)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert process.stderr.startswith(f"error: broken, line {2 if option == '--lexicon' else 5}: ")
    assert (tmp_path / "model/acoustic.npz").read_bytes() == (model_directory / "acoustic.npz").read_bytes()


def test_new_language_model_needs_no_retraining(model_directory, tmp_path):
    (tmp_path / "text").write_text("Hello, please!\nTurn on the light.\nTurn off the light.\nThe light.\n")
    lm_process = run_cli("lm", "text", "-o", "lm.arpa.gz", "--order", 3, "--held-out", "text", cwd=tmp_path)
    assert lm_process.stdout.startswith("Perplexity ")
    hypothesis = run_cli(
        "recognize", DATA / "hello.wav", "-m", model_directory, "--lm", "lm.arpa.gz", cwd=tmp_path
    ).stdout
    assert hypothesis.startswith("hello please turn on the")
    assert "kitchen" not in hypothesis


def test_closed_output_pipe_prints_no_error(model_directory):
    command = [sys.executable, "-m", "asr", "recognize", DATA / "audio", "-m", model_directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode != 0


def test_output_suffix_selects_subtitles(model_directory, tmp_path):
    run_cli("recognize", DATA / "hello.wav", "-m", model_directory, "-o", tmp_path / "hello.srt")
    assert " --> " in (tmp_path / "hello.srt").read_text()


def test_corrupt_cached_kernel_is_recompiled(tmp_path):
    command = [sys.executable, "-c", "import asr, numpy; print(asr.mfcc(numpy.arange(999.0) % 7, 8000).sum())"]
    options = {"capture_output": True, "check": True, "env": os.environ | {"ASR_CACHE": str(tmp_path)}}
    expected = subprocess.run(command, **options).stdout
    kernels = list(tmp_path.rglob("*.nbc"))
    for file in kernels:
        data = file.read_bytes()
        file.write_bytes(data[:500] + bytes(2000) + data[2500:])
    assert kernels
    assert subprocess.run(command, **options).stdout == expected


def test_full_temporary_directory_is_reported(tmp_path):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    process = run_cli("train", DATA / "train.tsv", "-o", tmp_path / "model", preexec_fn=limit_file_size)
    assert (process.returncode, process.stderr.count("error"), list(tmp_path.iterdir())) == (1, 1, [])
    assert "set TMPDIR" in process.stderr


def test_vocabulary_word_with_punctuation_is_not_counted_as_oov(model_directory, tmp_path):
    for name in ("lexicon.txt", "lm.arpa"):
        (tmp_path / name).write_text((model_directory / name).read_text().replace("kitchen", "kitchen."))
    corpus = write_manifest(tmp_path / "test.tsv", [(DATA / "hello.wav", "", HELLO_TEXT)])
    options = "--lexicon", tmp_path / "lexicon.txt", "--lm", tmp_path / "lm.arpa", "--json"
    assert json.loads(run_cli("evaluate", corpus, "-m", model_directory, *options).stdout)["unknown_rate"] == 0
