"""Training on small corpora: with default options, with very little speech, and on unsegmented recordings."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asr.audio import read_audio
from asr.corpus import Utterance, read_corpus, write_manifest
from benchmarks.inputs import SAMPLE_RATE, split_by_duration, write_samples
from benchmarks.kaldi_comparison import Experiment
from benchmarks.measure import BenchmarkConfig, Rows, check_maximum, evaluate_corpus, measure_wer, run_asr

# (floor, goal) for the WER, and for the CER.
OPEN_VOCABULARY_TARGETS = {"russian": ((75, 55), (19, 12)), "mboshi": ((58, 48), (30, 22))}
KALDI_OPTIONS_BY_MINUTES = {10: ["--leaves=300", "--gaussians=1500"], 20: ["--leaves=500", "--gaussians=3000"]}
LONG_RECORDING_MINUTES = 12


def measure_default_options(config: BenchmarkConfig) -> Rows:
    model_directory = config.work_directory / "open"
    rows = []
    for name, (wer_targets, cer_targets) in OPEN_VOCABULARY_TARGETS.items():
        training = run_asr("train", config.get_manifest(f"{name}/train"), "-o", model_directory)
        score = evaluate_corpus(config.get_manifest(f"{name}/test"), "-m", model_directory, "-j", 1)
        rows.append(
            {
                "corpus": name,
                "new words, %": 100 * score["unknown_rate"],
                "WER": check_maximum(100 * score["wer"], *wer_targets),
                "CER": check_maximum(100 * score["cer"], *cer_targets),
                "training, s": training.seconds,
                "times real time, one core": score["audio_seconds"] / score["recognition_seconds"],
            }
        )
    return rows


def measure_tiny_corpora(config: BenchmarkConfig) -> Rows:
    """Train on the first minutes of `russian`, at 16 and 8 kHz, with its lexicon and language model."""
    rows = []
    for minutes, kaldi_options in KALDI_OPTIONS_BY_MINUTES.items():
        for sample_rate in (16000, 8000):
            corpus_directory = config.work_directory / f"russian-{minutes}-{sample_rate}"
            _write_subset(config.corpora_directory / "russian", corpus_directory, minutes, sample_rate)
            experiment = Experiment(config, corpus_directory, kaldi_options)
            model_directory = experiment.get_work_path("model")
            experiment.train_model(model_directory)
            rows += experiment.measure_wers(model_directory, floor_ratio=1, goal_ratio=0.75)
    return rows


def measure_unsegmented_training(config: BenchmarkConfig) -> Rows:
    """Train on `russian` as sentences, and as long recordings that have one transcript each."""
    sentence_manifest = config.get_manifest("russian/train")
    groups = split_by_duration(read_corpus(sentence_manifest), LONG_RECORDING_MINUTES)
    recordings = [
        _concatenate_utterances(group, config.work_directory / f"uncut-{index}.wav", SAMPLE_RATE)
        for index, group in enumerate(groups)
    ]
    long_manifest = config.work_directory / "uncut.tsv"
    write_manifest(long_manifest, recordings)
    model_directory = config.work_directory / "uncut"
    rows: Rows = []
    for name, manifest in ("sentences", sentence_manifest), (f"{LONG_RECORDING_MINUTES}-minute files", long_manifest):
        training = run_asr("train", manifest, "-o", model_directory)
        wer = measure_wer(config.get_manifest("russian/test"), "-m", model_directory)
        rows.append({"russian as": name, "WER": wer, "training, s": training.seconds, "peak MB": training.peak_mb})
    rows[1]["WER"] = check_maximum(rows[1]["WER"], 1.1 * rows[0]["WER"])
    return rows


def _write_subset(corpus_directory: Path, output_directory: Path, minutes: int, sample_rate: int) -> None:
    """Copy a corpus at `sample_rate`, with only the first `minutes` of its training set."""
    output_directory.mkdir(exist_ok=True)
    for name in ("lexicon.txt", "lm.arpa"):
        shutil.copy(corpus_directory / name, output_directory)
    splits = {
        "train": split_by_duration(read_corpus(corpus_directory / "train.tsv"), minutes)[0],
        "test": read_corpus(corpus_directory / "test.tsv"),
    }
    for split, utterances in splits.items():
        lines = ["path\tspeaker\ttext\n"]
        for utterance in utterances:
            copy = _concatenate_utterances([utterance], output_directory / utterance.path.name, sample_rate)
            lines.append(f"{copy.path.name}\t{copy.speaker}\t{copy.text}\n")
        (output_directory / f"{split}.tsv").write_text("".join(lines), "utf-8")


def _concatenate_utterances(utterances: Sequence[Utterance], path: Path, sample_rate: int) -> Utterance:
    """Write `utterances` to `path` as one recording."""
    samples = np.concatenate([read_audio(utterance.audio, sample_rate) for utterance in utterances])
    write_samples(path, samples, sample_rate)
    text = " ".join(utterance.text or "" for utterance in utterances)
    return replace(utterances[0], path=path, name=str(path), text=text)
