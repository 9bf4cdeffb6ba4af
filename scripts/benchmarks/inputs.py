"""Inputs that several benchmarks use: subsets of corpora, derived manifests, audio and grammars."""

import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from asr.audio import probe_audio, read_audio
from asr.corpus import Utterance, read_corpus, write_manifest

SAMPLE_RATE = 16_000
DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
ENGLISH_MODELS = "english", "english-large"


def build_language_options(corpus_directory: Path) -> list[object]:
    """Return the options of `asr train` for a corpus's lexicon and language model."""
    return ["--lexicon", corpus_directory / "lexicon.txt", "--lm", corpus_directory / "lm.arpa"]


def read_samples(utterance: Utterance) -> np.ndarray:
    return read_audio(utterance.audio, SAMPLE_RATE, quiet=True)


def read_duration(utterance: Utterance) -> float:
    """Return the duration in seconds."""
    return probe_audio(utterance.audio).duration


def write_samples(path: Path, samples: np.ndarray, sample_rate: int = SAMPLE_RATE) -> None:
    soundfile.write(path, samples.clip(-1, 1), sample_rate)


def run_espeak(text: str, voice: str, words_per_minute: int, path: Path) -> None:
    """Synthesize `text` into the WAV file `path`."""
    subprocess.run(["espeak-ng", "-v", voice, "-s", str(words_per_minute), "-w", path, text], check=True)


def sample_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    indices = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(index)] for index in indices]


def shuffle_utterances(utterances: Sequence[Utterance], seed: int) -> list[Utterance]:
    return [utterances[index] for index in np.random.default_rng(seed).permutation(len(utterances))]


def take_first_minutes(utterances: Sequence[Utterance], minutes: float) -> list[Utterance]:
    """Return the longest prefix of `utterances` that is shorter than `minutes`."""
    end_seconds = np.cumsum([read_duration(utterance) for utterance in utterances])
    return list(utterances[: int(np.searchsorted(end_seconds, 60 * minutes))])


def split_by_duration(utterances: Sequence[Utterance], minutes: float) -> list[list[Utterance]]:
    """Split `utterances` into consecutive groups of about `minutes`."""
    group_indices = np.cumsum([read_duration(utterance) for utterance in utterances]) // (60 * minutes)
    groups: dict[float, list[Utterance]] = {}
    for group_index, utterance in zip(group_indices, utterances, strict=True):
        groups.setdefault(group_index, []).append(utterance)
    return list(groups.values())


def remove_speakers(utterances: Iterable[Utterance]) -> list[Utterance]:
    return [replace(utterance, speaker=None) for utterance in utterances]


def write_speakerless_manifest(manifest: Path, work_directory: Path) -> Path:
    """Copy `manifest` without its speaker column, and return the copy's path."""
    path = work_directory / "unnamed.tsv"
    write_manifest(path, remove_speakers(read_corpus(manifest)), is_generated=True)
    return path


def write_tenfold_manifest(manifest: Path, work_directory: Path) -> Path:
    """Write ten copies of the rows of `manifest`, each with different speaker names, and return the path."""
    utterances = read_corpus(manifest)
    copies = [
        replace(utterance, speaker=f"{utterance.speaker}-{copy_index}")
        for copy_index in range(10)
        for utterance in utterances
    ]
    path = work_directory / "tenfold.tsv"
    write_manifest(path, copies, is_generated=True)
    return path


def write_digit_grammar(work_directory: Path) -> Path:
    path = work_directory / "digit.gram"
    path.write_text(f"public <digit> = {' | '.join(DIGITS)};")
    return path
