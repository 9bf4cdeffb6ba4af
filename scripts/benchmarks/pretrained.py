"""Error rates, time and memory of `asr train --pretrained`, and a comparison with fine-tuned Whisper."""

import json
import shutil
import sys
from typing import NamedTuple

from asr.corpus import read_corpus, write_manifest
from asr.support.files import create_cache_directory
from benchmarks.inputs import build_language_options, split_by_duration
from benchmarks.measure import (
    REPOSITORY_ROOT,
    BenchmarkConfig,
    ProcessResult,
    Rows,
    check_maximum,
    check_minimum,
    evaluate_corpus,
    run_asr,
    run_command,
)


class TrainingCase(NamedTuple):
    """A training set and its targets, which are (floor, goal)."""

    corpus_name: str
    minutes: int | None  # from the start of the training set; None is all of it
    wer_targets: tuple[float, float]
    cer_targets: tuple[float, float] | None = None  # a case that has these uses no lexicon or language model
    training_seconds_targets: tuple[float, float] | None = None

    @property
    def name(self) -> str:
        subset = f", {self.minutes} minutes" if self.minutes else ""
        options = ", no options" if self.cer_targets else ""
        return self.corpus_name + subset + options


MBOSHI_CASE = TrainingCase("mboshi", None, (48, 38), (21, 15), (600, 300))
CASES = (
    TrainingCase("librispeech", 10, (14, 10), training_seconds_targets=(120, 60)),
    TrainingCase("librispeech", None, (10, 7)),
    TrainingCase("fsdd", None, (5, 3)),
    TrainingCase("russian", 10, (13, 10), training_seconds_targets=(120, 60)),
    TrainingCase("russian", None, (7, 5), training_seconds_targets=(600, 300)),
    TrainingCase("russian", None, (58, 40), (12, 8), (600, 300)),
    MBOSHI_CASE,
)


def measure_pretrained_models(config: BenchmarkConfig) -> Rows:
    rows = []
    for case in CASES:
        if case.corpus_name not in (*config.corpus_names, MBOSHI_CASE.corpus_name):
            continue
        training = _train_model(config, case)
        model_directory = config.work_directory / case.name
        test_manifest = config.get_manifest(f"{case.corpus_name}/test")
        evaluation = run_asr("evaluate", test_manifest, "--json", "-m", model_directory, "-j", 1)
        score = json.loads(evaluation.stdout)
        one_file = run_asr("recognize", REPOSITORY_ROOT / "data/hello.wav", "-m", model_directory, repeat_count=5)
        cer = 100 * score["cer"]
        time_targets = case.training_seconds_targets
        rows.append(
            {
                "trained on": case.name,
                "WER": check_maximum(100 * score["plain_wer"], *case.wer_targets),
                "CER": check_maximum(cer, *case.cer_targets) if case.cer_targets else cer,
                "training, s": check_maximum(training.seconds, *time_targets) if time_targets else training.seconds,
                "training, MB": check_maximum(training.peak_mb, 3000),
                "recognizing, MB": check_maximum(evaluation.peak_mb, 800),
                "one short file, s": check_maximum(one_file.seconds, 2),
                "times real time, one core": check_minimum(score["audio_seconds"] / evaluation.seconds, 20, 40),
            }
        )
    return rows


def compare_with_fine_tuned_whisper(config: BenchmarkConfig) -> Rows:
    """Give Whisper three times the training time of `asr`. This requires `transformers`."""
    corpus_directory = config.corpora_directory / MBOSHI_CASE.corpus_name
    asr_seconds = _train_model(config, MBOSHI_CASE).seconds
    asr_score = evaluate_corpus(corpus_directory / "test.tsv", "-m", config.work_directory / MBOSHI_CASE.name)
    whisper_seconds = 3 * asr_seconds
    script = REPOSITORY_ROOT / "scripts/fine_tune_whisper.py"
    whisper_score = json.loads(run_command(sys.executable, script, corpus_directory, whisper_seconds).stdout)
    whisper_cer = 100 * whisper_score["cer"]
    return [
        {
            "mboshi": "asr train --pretrained",
            "training, s": asr_seconds,
            "WER": 100 * asr_score["wer"],
            "CER": check_maximum(100 * asr_score["cer"], whisper_cer / 2),
        },
        {
            "mboshi": f"whisper-tiny, {whisper_score['passes']:.1f} passes",
            "training, s": whisper_seconds,
            "WER": 100 * whisper_score["wer"],
            "CER": whisper_cer,
        },
    ]


def _train_model(config: BenchmarkConfig, case: TrainingCase) -> ProcessResult:
    """Train with an empty embedding cache, so that the time includes the encoder's."""
    manifest = config.get_manifest(f"{case.corpus_name}/train")
    if case.minutes:
        subset = split_by_duration(read_corpus(manifest), case.minutes)[0]
        manifest = config.work_directory / "first-minutes.tsv"
        write_manifest(manifest, subset)
    if cache_directory := create_cache_directory("encoded"):
        shutil.rmtree(cache_directory)
    options = [] if case.cer_targets else build_language_options(config.corpora_directory / case.corpus_name)
    return run_asr("train", manifest, "-o", config.work_directory / case.name, "--pretrained", *options)
