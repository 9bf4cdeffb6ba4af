"""`asr adapt`: supervised adaptation to one speaker."""

import logging

import pytest
import soundfile
from conftest import DATA, read_sample_rows, run_cli, write_manifest

import asr


def write_warped_corpus(directory, split):
    """Write one speaker's recordings at 1.45 times their sample rate, and return their manifest."""
    rows = []
    for path, speaker, text in read_sample_rows(split):
        if speaker == "john":
            samples, sample_rate = soundfile.read(path)
            soundfile.write(directory / f"{path.stem}.wav", samples, int(sample_rate * 1.45))
            rows.append((f"{path.stem}.wav", "", text))
    return write_manifest(directory / f"{split}.tsv", rows)


@pytest.mark.parametrize("kind", ["gaussian", "neural"])
def test_adaptation_halves_the_errors_of_a_mismatched_speaker(model_directory, tmp_path, kind, caplog):
    model = model_directory if kind == "gaussian" else None
    with caplog.at_level(logging.INFO, "asr"):
        asr.adapt(write_warped_corpus(tmp_path, "train"), model).save(tmp_path / "adapted")
    test_manifest = write_warped_corpus(tmp_path, "test")
    baseline_errors = asr.evaluate(test_manifest, asr.load(model)).errors
    assert asr.evaluate(test_manifest, asr.load(tmp_path / "adapted")).errors < baseline_errors / 2
    assert "Adapted to" in caplog.text


def test_adaptation_excludes_a_wrong_transcript_among_few(model_directory, tmp_path, caplog):
    rows = [*read_sample_rows("test")[:5], (DATA / "hello.wav", "", "close the window and stop the radio")]
    assert "5 recordings" in asr.adapt(write_manifest(tmp_path / "few.tsv", rows), model_directory).model.history[-1]
    assert "hello.wav: left out" in caplog.text


def test_adapt_does_not_overwrite_its_input_model(model_directory):
    assert "would be lost" in run_cli("adapt", DATA / "test.tsv", "-m", model_directory, "-o", model_directory).stderr
