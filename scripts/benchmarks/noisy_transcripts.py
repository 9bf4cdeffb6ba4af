"""Training on transcripts that are not normalized, and on transcripts that belong to other recordings."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asr.corpus import Utterance, read_corpus, write_manifest
from benchmarks.inputs import build_language_options
from benchmarks.measure import BenchmarkConfig, Rows, check_maximum, check_minimum, measure_wer, run_asr

SEED_COUNT = 3
UTTERANCES_PER_SWAP = 40  # so 5% of the transcripts are wrong


def measure_unnormalized_text(config: BenchmarkConfig) -> Rows:
    corpus_directory = config.corpora_directory / "russian"
    model_directory = config.work_directory / "typed"
    wers = []
    for name, options in ("train.tsv", ["--lexicon", corpus_directory / "lexicon.txt"]), ("typed.tsv", []):
        run_asr("train", corpus_directory / name, "-o", model_directory, "--lm", corpus_directory / "lm.arpa", *options)
        wers.append(measure_wer(corpus_directory / "test.tsv", "-m", model_directory))
    normalized_wer, unnormalized_wer = wers
    return [
        {
            "corpus": "russian",
            "WER, prepared": normalized_wer,
            "WER, as typed with no lexicon": unnormalized_wer,
            "WER as typed, over prepared": check_maximum(unnormalized_wer / normalized_wer, 1.05),
        }
    ]


def measure_swapped_transcripts(config: BenchmarkConfig) -> Rows:
    """Measure the WER, and how many swapped transcripts training reports. The run with seed 0 swaps none."""
    corpus_directory = config.corpora_directory / "an4"
    model_directory = config.work_directory / "swapped"
    manifest = config.work_directory / "swapped.tsv"
    utterances = read_corpus(corpus_directory / "train.tsv")
    wers = []
    is_detected = []
    false_alarm_counts = []
    for seed in range(1 + SEED_COUNT):
        pair_count = len(utterances) // UTTERANCES_PER_SWAP if seed else 0
        write_manifest(manifest, _swap_transcripts(utterances, pair_count, seed))
        pairs = zip(utterances, read_corpus(manifest), strict=True)
        swapped_names = {written.name for original, written in pairs if original.text != written.text}
        training = run_asr("train", manifest, "-o", model_directory, *build_language_options(corpus_directory))
        reported_names = set(re.findall(r"warning: (.*): left out", training.stderr))
        wers.append(measure_wer(corpus_directory / "test.tsv", "-m", model_directory))
        is_detected += [name in reported_names for name in swapped_names]
        false_alarm_counts.append(len(reported_names - swapped_names))
    baseline_wer = wers[0]
    swapped_wer = float(np.mean(wers[1:]))
    return [
        {
            "corpus": "an4",
            "WER": baseline_wer,
            "with 5% swapped": swapped_wer,
            "wrongly named": np.mean(false_alarm_counts),
            "points lost to swaps": check_maximum(swapped_wer - baseline_wer, 1),
            "% of swaps named": check_minimum(100 * float(np.mean(is_detected)), 90),
        }
    ]


def _swap_transcripts(utterances: Sequence[Utterance], pair_count: int, seed: int) -> list[Utterance]:
    indices = np.random.default_rng(seed).permutation(len(utterances))
    swapped = list(utterances)
    for first, second in indices[: 2 * pair_count].reshape(-1, 2):
        swapped[first] = replace(utterances[first], text=utterances[second].text)
        swapped[second] = replace(utterances[second], text=utterances[first].text)
    return swapped
