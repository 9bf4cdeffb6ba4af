"""Active learning: `asr select` compared with random selection, over several rounds of training and transcription."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import asr
from asr.corpus import Utterance, read_corpus, write_manifest
from benchmarks.inputs import read_duration, shuffle_utterances, take_first_minutes
from benchmarks.measure import REPOSITORY_ROOT, BenchmarkConfig, Row, Rows, check_minimum


class Schedule(NamedTuple):
    pool_minutes: int  # each round decodes the whole pool, which is most of the cost
    transcribed_minutes: tuple[int, ...]  # of the random initial set, then the total after each round
    evaluated_minutes: tuple[int, ...]  # a subset of `transcribed_minutes`
    baseline_minutes: tuple[int, ...]  # of the randomly selected sets
    seed_count: int


SCHEDULES = {
    "an4": Schedule(42, (2, 4, 6, 9), (4, 6, 9), (4, 6, 9, 14), 3),
    "librispeech": Schedule(60, (4, 8, 12, 18), (12, 18), (12, 18, 27), 1),
}


def measure_active_learning(config: BenchmarkConfig) -> Rows:
    """Also plot the learning curves. They are cached in the work directory; delete them to simulate again."""
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, len(SCHEDULES), figsize=(9, 3.4), layout="constrained")
    rows = []
    for axis, (name, schedule) in zip(axes, SCHEDULES.items(), strict=True):
        curves = [_load_learning_curves(config, name, seed) for seed in range(schedule.seed_count)]
        selected_wers = np.array([curve["select"] for curve in curves])
        baseline_wers = np.array([curve["chance"] for curve in curves])
        for label, minutes, wers in (
            ("asr select", schedule.evaluated_minutes, selected_wers),
            ("random choice", schedule.baseline_minutes, baseline_wers),
        ):
            axis.plot(minutes, wers.mean(axis=0), "o-", label=label)
            axis.fill_between(minutes, wers.min(axis=0), wers.max(axis=0), alpha=0.2)
        axis.set(title=name, xscale="log", xlabel="minutes transcribed", ylabel="test WER, %")
        axis.set_xticks(schedule.baseline_minutes, map(str, schedule.baseline_minutes))
        axis.minorticks_off()
        rows.append({"corpus": name} | _summarize_curves(schedule, selected_wers, baseline_wers))
    axes[0].legend()
    figure.savefig(REPOSITORY_ROOT / "docs/images/selection.png", dpi=90)
    return rows


def _summarize_curves(schedule: Schedule, selected_wers: np.ndarray, baseline_wers: np.ndarray) -> Row:
    """Both arrays have shape (seeds, points of the curve)."""
    final_minutes = schedule.evaluated_minutes[-1]
    log_ratios = _compute_log_duration_ratios(schedule, selected_wers, baseline_wers)
    ratio = np.exp(log_ratios.mean())
    row: Row = {
        "seeds": schedule.seed_count,
        "minutes": final_minutes,
        "WER": selected_wers[:, -1].mean(),
        "by chance": baseline_wers[:, schedule.baseline_minutes.index(final_minutes)].mean(),
        "% less audio than chance": check_minimum(100 * (1 - ratio), 25, 60),
    }
    if schedule.seed_count > 1:
        row["standard error"] = 100 * ratio * log_ratios.std(ddof=1) / np.sqrt(schedule.seed_count)
    return row


def _compute_log_duration_ratios(
    schedule: Schedule, selected_wers: np.ndarray, baseline_wers: np.ndarray
) -> np.ndarray:
    """Return, for each seed, the log of the selected minutes over those that random selection needs for the same WERs.

    WER follows a power law in the minutes. One seed is too noisy to estimate the exponent, so it is fitted on all.
    """
    log_minutes = np.log(schedule.baseline_minutes)
    exponent = np.polyfit(log_minutes, np.log(baseline_wers).mean(axis=0), 1)[0]
    log_wer_ratios = np.log(selected_wers).mean(axis=1) - np.log(baseline_wers).mean(axis=1)
    log_equivalent_minutes = log_minutes.mean() + log_wer_ratios / exponent
    return np.log(schedule.evaluated_minutes).mean() - log_equivalent_minutes


def _load_learning_curves(config: BenchmarkConfig, name: str, seed: int) -> dict[str, list[float]]:
    cache_path = config.work_directory / f"{name}.rounds{seed}.json"
    if not cache_path.exists():
        logging.disable(logging.WARNING)
        simulation = _Simulation(config.corpora_directory / name, cache_path.with_suffix(".tsv"), SCHEDULES[name], seed)
        cache_path.write_text(json.dumps({"select": simulation.run_selection(), "chance": simulation.run_baseline()}))
    return json.loads(cache_path.read_text())


class _Simulation:
    """Transcription of a corpus, simulated with its reference transcripts. `manifest` is a scratch file."""

    def __init__(self, corpus_directory: Path, manifest: Path, schedule: Schedule, seed: int) -> None:
        self._corpus_directory = corpus_directory
        self._manifest = manifest
        self._schedule = schedule
        self._corpus = read_corpus(corpus_directory / "train.tsv")
        self._shuffled = shuffle_utterances(self._corpus, seed)

    def run_selection(self) -> list[float]:
        """Return the WER at each of the schedule's `evaluated_minutes`."""
        pool = self._sample_minutes(self._schedule.pool_minutes)
        initial_minutes, *round_minutes = self._schedule.transcribed_minutes
        transcribed = self._sample_minutes(initial_minutes)
        recognizer = self._train_model(transcribed)
        wers = []
        for total_minutes in round_minutes:
            candidates = self._write_subset(pool - transcribed)
            candidates_by_path = {utterance.path.resolve(): utterance for utterance in candidates}
            minutes = total_minutes - sum(map(read_duration, transcribed)) / 60
            drafts = asr.select(self._manifest, recognizer, minutes=minutes)
            transcribed |= {candidates_by_path[draft.utterance.path.resolve()] for draft in drafts}
            recognizer = self._train_model(transcribed)
            if total_minutes in self._schedule.evaluated_minutes:
                wers.append(self._measure_wer(recognizer))
        return wers

    def run_baseline(self) -> list[float]:
        """Return the WER at each of the schedule's `baseline_minutes`."""
        subsets = map(self._sample_minutes, self._schedule.baseline_minutes)
        return [self._measure_wer(self._train_model(subset)) for subset in subsets]

    def _sample_minutes(self, minutes: int) -> set[Utterance]:
        return set(take_first_minutes(self._shuffled, minutes))

    def _write_subset(self, subset: set[Utterance]) -> Sequence[Utterance]:
        """Write `subset` to the manifest in the order of the corpus, and return it in that order."""
        utterances = [utterance for utterance in self._corpus if utterance in subset]
        write_manifest(self._manifest, utterances)
        return utterances

    def _train_model(self, subset: set[Utterance]) -> asr.Recognizer:
        self._write_subset(subset)
        directory = self._corpus_directory
        return asr.train(self._manifest, lexicon=directory / "lexicon.txt", lm=directory / "lm.arpa")

    def _measure_wer(self, recognizer: asr.Recognizer) -> float:
        return 100 * asr.evaluate(self._corpus_directory / "test.tsv", recognizer).plain.rate
