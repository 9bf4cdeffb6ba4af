"""Training and recognition compared with Kaldi. Times are of whole processes, with kernels already compiled."""

import json
import shutil
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from asr.corpus import read_corpus
from asr.training.recipe import STAGE_NAMES
from benchmarks.inputs import build_language_options, write_speakerless_manifest, write_tenfold_manifest
from benchmarks.measure import (
    BenchmarkConfig,
    ProcessResult,
    Row,
    Rows,
    check_maximum,
    check_minimum,
    measure_wer,
    run_asr,
    run_command,
)
from benchmarks.one_second_corpus import build_one_second_corpus

ONE_SECOND_CORPUS = "one-second"
CORPORA_WITH_TRAINING_TARGETS = "an4", ONE_SECOND_CORPUS, "russian", "librispeech"
RECOGNITION_SPEEDUP_TARGETS = {ONE_SECOND_CORPUS: (1.5, 3), "russian": (3, 6), "librispeech": (4, 8)}  # (floor, goal)
MIN_PARALLEL_SECONDS = 2  # a shorter run is mostly start-up, which a second core cannot speed up
MAX_NEURAL_TRAINING_MINUTES = {"an4": 10, "librispeech": 60}
MAX_KALDI_WER_RATIO = 1.05  # Kaldi's time is that of its fastest setting within this ratio of its best WER
KALDI_OPTIONS = {
    "an4": [],
    "fsdd": ["--leaves=300", "--gaussians=3000"],
    ONE_SECOND_CORPUS: ["--leaves=300", "--gaussians=3000"],
    "russian": [],
    "librispeech": ["--leaves=2500", "--gaussians=15000", "--large"],
}


@dataclass
class Experiment:
    """One corpus, with the model that `asr` trains on it and Kaldi's results for it."""

    config: BenchmarkConfig
    corpus_directory: Path
    kaldi_options: list[str]

    @property
    def name(self) -> str:
        return self.corpus_directory.name

    @property
    def train_manifest(self) -> Path:
        return self.corpus_directory / "train.tsv"

    @property
    def test_manifest(self) -> Path:
        return self.corpus_directory / "test.tsv"

    @cached_property
    def smallest_test_file(self) -> Path:
        paths = [utterance.path for utterance in read_corpus(self.test_manifest)]
        return min(paths, key=lambda path: path.stat().st_size)

    @cached_property
    def training_run(self) -> ProcessResult:
        return self.train_model(self.get_work_path("model"), repeat_count=3)

    @cached_property
    def kaldi_results(self) -> Rows:
        """Kaldi takes up to half an hour, so its results are cached in the work directory. Delete them to rerun it."""
        cache_path = self.get_work_path("kaldi.jsonl")
        if self.config.kaldi_directory and not cache_path.exists():
            script = self.config.shared_directory / "peers/kaldi_gmm.py"
            directories = self.config.kaldi_directory, self.corpus_directory, self.get_work_path("kaldi")
            cache_path.write_text(run_command(sys.executable, script, *directories, *self.kaldi_options).stdout)
        return list(map(json.loads, cache_path.read_text().splitlines())) if cache_path.exists() else []

    def get_kaldi_result(self, stage: str) -> Row | None:
        return next((result for result in self.kaldi_results if result["stage"] == stage), None)

    def get_work_path(self, suffix: str) -> Path:
        return self.config.work_directory / f"{self.name}.{suffix}"

    def train_model(self, model_directory: Path, *options: object, repeat_count: int = 1) -> ProcessResult:
        """Run `asr train` with the corpus's lexicon and language model."""
        options = *build_language_options(self.corpus_directory), *options
        return run_asr("train", self.train_manifest, "-o", model_directory, *options, repeat_count=repeat_count)

    def ensure_default_model(self) -> Path:
        """Return the directory of the model of `training_run`, which is trained on the first call."""
        _ = self.training_run
        return self.get_work_path("model")

    def measure_wers(self, model_directory: Path, floor_ratio: float, goal_ratio: float) -> Rows:
        """Return a row for each test split. `floor_ratio` and `goal_ratio` are relative to Kaldi's best WER."""
        rows = []
        for split in ("test", "mp3"):
            manifest = self.corpus_directory / f"{split}.tsv"
            if not manifest.exists():
                continue
            row: Row = {"corpus": f"{self.name} {split}", "WER": measure_wer(manifest, "-m", model_directory)}
            speakerless_manifest = write_speakerless_manifest(manifest, self.config.work_directory)
            row["no speaker column"] = measure_wer(speakerless_manifest, "-m", model_directory)
            if self.kaldi_results and split == "test":
                kaldi_wer = min(result["wer"] for result in self.kaldi_results)
                row["Kaldi's best"] = kaldi_wer
                row["WER"] = check_maximum(row["WER"], floor_ratio * kaldi_wer, goal_ratio * kaldi_wer)
            rows.append(row)
        return rows

    def measure_speed(self, model_directory: Path) -> Row:
        command = "recognize", self.test_manifest, "-m", model_directory
        one_job = run_asr(*command, "--jobs", 1, repeat_count=5)
        two_jobs = run_asr(*command, "--jobs", 2, repeat_count=5)
        one_file = run_asr("recognize", self.smallest_test_file, "-m", model_directory, repeat_count=5)
        gain = one_job.seconds / two_jobs.seconds
        row: Row = {
            "one job, s": one_job.seconds,
            "one file, s": one_file.seconds,
            "gain from two jobs": check_minimum(gain, 1.6, 1.9) if one_job.seconds > MIN_PARALLEL_SECONDS else gain,
            "peak MB": check_maximum(one_job.peak_mb, 500, 300) if self.name == "librispeech" else one_job.peak_mb,
        }
        if results := [result for result in self.kaldi_results if result["stage"] == "one_best"]:
            max_wer = MAX_KALDI_WER_RATIO * min(result["wer"] for result in results)
            kaldi_seconds = min(result["decode_s"] for result in results if result["wer"] <= max_wer)
            startup_seconds = one_file.seconds if self.name == ONE_SECOND_CORPUS else 0
            speedup = kaldi_seconds / (one_job.seconds - startup_seconds)
            targets = RECOGNITION_SPEEDUP_TARGETS.get(self.name)
            row["Kaldi, s"] = kaldi_seconds
            row["times as fast as Kaldi"] = check_minimum(speedup, *targets) if targets else speedup
        return row


@cache
def get_experiment(config: BenchmarkConfig, corpus_name: str) -> Experiment:
    corpus_directory = config.corpora_directory / corpus_name
    if corpus_name == ONE_SECOND_CORPUS:
        corpus_directory = config.work_directory / corpus_name
        build_one_second_corpus(config.corpora_directory / "fsdd", corpus_directory)
    return Experiment(config, corpus_directory, KALDI_OPTIONS[corpus_name])


def measure_accuracy(experiment: Experiment) -> Rows:
    rows = experiment.measure_wers(experiment.ensure_default_model(), floor_ratio=1, goal_ratio=0.8)
    model_directory = experiment.get_work_path("plain")
    run_asr("train", experiment.train_manifest, "-o", model_directory)
    rows[0]["no --lexicon or --lm"] = measure_wer(experiment.test_manifest, "-m", model_directory)
    return rows


def measure_training(experiment: Experiment) -> Rows:
    training = experiment.training_run
    row: Row = {"corpus": experiment.name, "seconds": training.seconds, "peak MB": training.peak_mb}
    if sat_result := experiment.get_kaldi_result("sat"):
        speedup = sat_result["train_s"] / training.seconds
        has_target = experiment.name in CORPORA_WITH_TRAINING_TARGETS
        row["Kaldi, s"] = sat_result["train_s"]
        row["times as fast as Kaldi"] = check_minimum(speedup, 10, 20) if has_target else speedup
    if experiment.name == "librispeech":
        work_directory = experiment.config.work_directory
        manifest = write_tenfold_manifest(experiment.train_manifest, work_directory)
        options = build_language_options(experiment.corpus_directory)
        tenfold_training = run_asr("train", manifest, "-o", work_directory / "tenfold", *options)
        row["peak MB"] = check_maximum(training.peak_mb, 2000)
        row["tenfold, s"] = tenfold_training.seconds
        row["tenfold, peak MB"] = check_maximum(tenfold_training.peak_mb, 4000)
    return [row]


def measure_recognition(experiment: Experiment) -> Rows:
    return [{"corpus": experiment.name} | experiment.measure_speed(experiment.ensure_default_model())]


def measure_neural_model(experiment: Experiment) -> Rows:
    """Measure `--neural`. Its training time is cached in the work directory; delete that file to train again."""
    model_directory = experiment.get_work_path("neural")
    cache_path = experiment.get_work_path("neural.seconds")
    if not cache_path.exists():
        cache_path.write_text(str(experiment.train_model(model_directory, "--neural").seconds))
    rows = experiment.measure_wers(model_directory, floor_ratio=0.75, goal_ratio=0.5)
    minutes = float(cache_path.read_text()) / 60
    max_minutes = MAX_NEURAL_TRAINING_MINUTES.get(experiment.name)
    rows[0]["training, min"] = check_maximum(minutes, max_minutes, max_minutes / 2) if max_minutes else minutes
    if experiment.name in RECOGNITION_SPEEDUP_TARGETS:
        rows[0] |= experiment.measure_speed(model_directory)
    return rows


def measure_lexicon_edit(experiment: Experiment) -> Rows:
    """Time one file after an edit to the large lexicon, and again with the compiled vocabulary in the cache."""
    if experiment.name != "librispeech":
        return []
    model_directory = experiment.config.work_directory / "edited"
    shutil.copytree(experiment.ensure_default_model(), model_directory, dirs_exist_ok=True)
    with (model_directory / "lexicon.txt").open("a") as lexicon:
        print(";;;", experiment.training_run.seconds, file=lexicon)  # a unique comment, to invalidate the cache
    command = "recognize", experiment.smallest_test_file, "-m", model_directory
    uncached_seconds = run_asr(*command).seconds
    cached_seconds = run_asr(*command, repeat_count=5).seconds
    row: Row = {"corpus": experiment.name, "one short file, s": cached_seconds, "after an edit, s": uncached_seconds}
    if sat_result := experiment.get_kaldi_result("sat"):
        row["Kaldi's graph, s"] = sat_result["graph_s"]
        row["times as fast as Kaldi"] = check_minimum(sat_result["graph_s"] / uncached_seconds, 4, 10)
    return [row]


def measure_training_stages(experiment: Experiment) -> Rows:
    """Measure the test WER with `--until` each stage."""
    if experiment.name in ("librispeech", ONE_SECOND_CORPUS):
        return []
    model_directory = experiment.get_work_path("until")
    row: Row = {"corpus": experiment.name}
    for stage in STAGE_NAMES:
        experiment.train_model(model_directory, "--until", stage)
        row[stage] = measure_wer(experiment.test_manifest, "-m", model_directory)
    return [row]
