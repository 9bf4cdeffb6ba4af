"""Fixtures and helpers that tests of several packages use."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import asr
from asr.lm.ngram import OOV_ID
from asr.pretrained.runtime import check_runtime
from asr.pretrained.weights import WEIGHTS_FILENAME, fetch_file
from asr.pretrained.whisper.encoder import WhisperEncoder
from asr.support.files import create_cache_directory
from asr.text.tokenizer import normalize_word

ROOT = Path(__file__).parent.parent
DATA = ROOT / "data"
WHISPER_TINY = "openai/whisper-tiny"
HELLO_TEXT = "hello please turn on the kitchen light"

# Commands run this copy of the code from any directory. An installed one would compile every kernel a second time.
os.environ["PYTHONPATH"] = str(ROOT)


@pytest.fixture(scope="session")
def recognizer():
    return asr.train(DATA / "train.tsv", lexicon=DATA / "lexicon.txt", jobs=2)


@pytest.fixture(scope="session")
def model_directory(recognizer, tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained") / "model"
    recognizer.save(directory)
    return directory


@pytest.fixture(scope="session")
def whisper_tiny():
    require_pretrained_files(WHISPER_TINY, WEIGHTS_FILENAME)
    return WhisperEncoder.from_name(WHISPER_TINY)


def require_pretrained_files(model_name, *file_names):
    """Download the files of a pretrained model. If that fails, skip the test, or fail it where `CI` is set."""
    try:
        check_runtime("Whisper")
        for file_name in file_names:
            fetch_file(model_name, file_name)
    except asr.InputError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def use_empty_cache(monkeypatch, directory):
    """Make `directory` the cache. It starts empty, except for a link to the compiled kernels."""
    directory.mkdir(exist_ok=True)
    if (kernels := create_cache_directory("kernels")) and not (directory / "kernels").exists():
        (directory / "kernels").symlink_to(kernels.resolve())
    monkeypatch.setenv("ASR_CACHE", str(directory))


def run_cli(*arguments, **options):
    """Run the `asr` command in a subprocess, and check that it printed no traceback."""
    command = [sys.executable, "-m", "asr", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
    assert "Traceback" not in process.stderr
    return process


def read_sample_rows(split="train"):
    """Return a split of the sample corpus as (absolute path, speaker, text) rows."""
    rows = [line.split("\t") for line in (DATA / f"{split}.tsv").read_text().splitlines()[1:]]
    return [(DATA / path, speaker, text) for path, speaker, text in rows]


def write_manifest(path, rows):
    path.write_text("path\tspeaker\ttext\n" + "".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")
    return path


def compute_log10_probability(model, word, history=()):
    """Return log10 P(word | history), where the history starts with <s> if it starts the sentence."""
    word_ids = np.array([model.word_ids.get(normalize_word(token), OOV_ID) for token in (*history, word)])
    return -np.inf if word_ids[-1] == OOV_ID else float(model.score_text(word_ids)[-1])
