"""A corpus of one-second files at 16 kHz, like keyword corpora, built from the shorter files of `fsdd`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import soxr

from asr.corpus import read_corpus, write_manifest
from benchmarks.inputs import SAMPLE_RATE, read_samples, write_samples

FILE_COUNTS = {"train": 3000, "test": 1000}
_NOISE_STD = 3e-4
_COPY_DURATION_FACTOR = 1.1  # speed perturbation of a recording's second copy


def build_one_second_corpus(fsdd_directory: Path, output_directory: Path) -> None:
    """Add each word to a second of faint white noise, at a random offset. An existing corpus is reused."""
    if (output_directory / "lm.arpa").exists():
        return
    output_directory.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for split, file_count in FILE_COUNTS.items():
        sources = read_corpus(fsdd_directory / f"{split}.tsv")
        utterances = []
        for index, source in enumerate([*sources, *sources[::2]][:file_count]):
            duration_factor = _COPY_DURATION_FACTOR if index >= len(sources) else 1
            speech = soxr.resample(read_samples(source), 1, duration_factor)[:SAMPLE_RATE]
            samples = rng.normal(0, _NOISE_STD, SAMPLE_RATE)
            start = rng.integers(SAMPLE_RATE - len(speech) + 1)
            samples[start : start + len(speech)] += speech
            path = output_directory / f"{split}{index}.wav"
            write_samples(path, samples)
            utterances.append(replace(source, path=path, name=path.name))
        write_manifest(output_directory / f"{split}.tsv", utterances)
    for name in ("lexicon.txt", "lm.arpa"):
        shutil.copy(fsdd_directory / name, output_directory)
