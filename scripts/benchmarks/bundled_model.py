"""The bundled model without speaker labels: confidence, speed, degraded audio, long recordings and forced alignment."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median_high

import numpy as np
import soundfile
import soxr
from praatio.textgrid import openTextgrid
from scipy.signal import butter, sosfilt

import asr
from asr.corpus import Utterance, read_corpus, write_manifest
from asr.tasks.align import align_all
from benchmarks.inputs import SAMPLE_RATE, read_duration, remove_speakers, write_speakerless_manifest
from benchmarks.measure import (
    BenchmarkConfig,
    Row,
    Rows,
    check_maximum,
    check_minimum,
    measure_wer,
    run_asr,
    run_command,
)

TEST_SET = "librispeech/test"
_NCE_INDEX = 8  # among the numbers in sclite's Sum/Avg line


def simulate_telephone(samples: np.ndarray) -> tuple[np.ndarray, int]:
    band_pass = butter(6, [300, 3400], "band", fs=SAMPLE_RATE, output="sos")
    return soxr.resample(sosfilt(band_pass, samples), SAMPLE_RATE, 8000), 8000


# Each returns (samples, sample rate). The first is the baseline.
DEGRADATIONS: dict[str, Callable[[np.ndarray], tuple[np.ndarray, int]]] = {
    "clean": lambda samples: (samples, SAMPLE_RATE),
    "40 dB quieter": lambda samples: (samples / 100, SAMPLE_RATE),
    "DC offset": lambda samples: (samples / 2 + 0.3, SAMPLE_RATE),
    "3 s of digital silence around": lambda samples: (np.pad(samples, 3 * SAMPLE_RATE), SAMPLE_RATE),
    "clipped by 12 dB": lambda samples: (np.clip(4 * samples / abs(samples).max(), -1, 1), SAMPLE_RATE),
    "telephone band": simulate_telephone,
    "24 kbit/s MP3": lambda samples: (samples, SAMPLE_RATE),  # encoded after it is written
}
SEVERE_DEGRADATIONS = "telephone band", "clipped by 12 dB"


def measure_sclite_confidence(config: BenchmarkConfig) -> Rows:
    """Score word confidences with sclite: normalized cross entropy (NCE), and precision above 0.9."""
    manifest = config.get_manifest(TEST_SET)
    ctm_path = config.work_directory / "test.ctm"
    run_asr("recognize", write_speakerless_manifest(manifest, config.work_directory), "--format=ctm", "-o", ctm_path)
    # sclite requires both files to be sorted by recording.
    ctm_lines = sorted(ctm_path.read_text().splitlines(keepends=True), key=lambda line: line.split()[0])
    ctm_path.write_text("".join(ctm_lines))
    utterances = sorted(read_corpus(manifest), key=lambda utterance: utterance.path.stem)
    stm_path = config.work_directory / "test.stm"
    stm_path.write_text("".join(f"{utterance.path.stem} 1 a 0 99 {utterance.text}\n" for utterance in utterances))

    command = "sctk", "sclite", "-r", stm_path, "stm", "-h", ctm_path, "ctm", "-o"
    summary_line = run_command(*command, "sum", "stdout").stdout.split("Sum/Avg")[1].split("\n")[0]
    nce = float(re.findall(r"-?[\d.]+", summary_line)[_NCE_INDEX])
    words = re.findall(r'([CSI]),[^,]*,"[^"]*",[^,]*,([\d.]+)', run_command(*command, "sgml", "stdout").stdout)
    precision = 100 * float(np.mean([label == "C" for label, confidence in words if float(confidence) > 0.9]))
    return [{"speech": TEST_SET, "NCE": check_minimum(nce, 0.2), "% right above 0.9": check_minimum(precision, 90)}]


def compare_speed_with_pocketsphinx(config: BenchmarkConfig) -> Rows:
    corpus = read_corpus(config.get_manifest(TEST_SET))
    short_utterance = min(corpus, key=lambda utterance: abs(read_duration(utterance) - 3))
    cases = ("every 12th test file", corpus[::12], 1, (5, None)), ("one 3 s file", [short_utterance], 7, (1 / 1.5, 1))
    manifest = config.work_directory / "timed.tsv"
    sphinx_command = sys.executable, config.shared_directory / "peers/sphinx_english.py", manifest
    rows = []
    for name, utterances, repeat_count, targets in cases:
        write_manifest(manifest, remove_speakers(utterances))
        asr_seconds = run_asr("recognize", manifest, "--jobs=1", repeat_count=repeat_count).seconds
        sphinx_seconds = median_high(run_command(*sphinx_command).seconds for _ in range(repeat_count))
        row = {"audio": name, "seconds": asr_seconds, "PocketSphinx, s": sphinx_seconds}
        rows.append(row | {"times as fast as PocketSphinx": check_minimum(sphinx_seconds / asr_seconds, *targets)})
    return rows


def measure_degraded_audio(config: BenchmarkConfig) -> Rows:
    utterances = read_corpus(config.get_manifest(TEST_SET))[::2]
    manifest = config.work_directory / "forms.tsv"
    rows: Rows = []
    for name, degrade in DEGRADATIONS.items():
        degraded = []
        for index, utterance in enumerate(utterances):
            path = config.work_directory / f"form{index}.wav"
            soundfile.write(path, *degrade(soundfile.read(utterance.path)[0]))
            if "MP3" in name:
                run_command("ffmpeg", "-y", "-i", path, "-b:a", "24k", path.with_suffix(".mp3"))
                path = path.with_suffix(".mp3")
            degraded.append(Utterance(path, path.name, utterance.text))
        write_manifest(manifest, degraded)
        row: Row = {"every other test file": name, "WER": measure_wer(manifest)}
        if rows:
            max_ratio = 1.5 if name in SEVERE_DEGRADATIONS else 1.1
            row["errors over clean"] = check_maximum(row["WER"] / rows[0]["WER"], max_ratio)
        rows.append(row)
    return rows


def measure_long_recordings(config: BenchmarkConfig) -> Rows:
    manifest = config.get_manifest(TEST_SET)
    utterances = read_corpus(manifest)
    samples = np.concatenate([soundfile.read(utterance.path, dtype="int16")[0] for utterance in utterances])
    sample_counts = {"3 minutes": 180 * SAMPLE_RATE, "all of test": len(samples), "3 hours": 10_800 * SAMPLE_RATE}
    path = config.work_directory / "long.wav"
    rows: Rows = []
    for name, sample_count in sample_counts.items():
        soundfile.write(path, np.resize(samples, sample_count), SAMPLE_RATE)
        result = run_asr("recognize", path)
        row: Row = {"one file": name, "seconds": result.seconds, "peak MB": result.peak_mb}
        if sample_count == len(samples):
            reference = " ".join(utterance.text or "" for utterance in utterances)
            concatenated_wer = 100 * asr.wer(reference, result.stdout).plain.rate
            segmented_wer = measure_wer(write_speakerless_manifest(manifest, config.work_directory))
            row["errors over separate files"] = check_maximum(concatenated_wer / segmented_wer, 1.1)
        rows.append(row)
    rows[-1]["MB over 3 minutes"] = check_maximum(rows[-1]["peak MB"] - rows[0]["peak MB"], 100)
    return rows


def measure_alignment(config: BenchmarkConfig) -> Rows:
    """Compare word boundaries with those in the TextGrids of another forced aligner."""
    utterances = read_corpus(config.get_manifest(TEST_SET))
    boundary_errors = []
    rejected_count = 0
    for utterance, result in zip(utterances, align_all(utterances, asr.load()), strict=True):
        textgrid_path = config.shared_directory / f"corpora/{TEST_SET}/{utterance.path.stem}.TextGrid"
        if isinstance(result, asr.InputError):
            rejected_count += 1
        elif textgrid_path.exists():
            reference_times = _read_word_times(textgrid_path)
            if len(reference_times) == len(result.words):
                boundary_errors.append(np.abs(reference_times - [(word.start, word.end) for word in result.words]))
    return [
        {
            "speech": TEST_SET,
            "files compared": len(boundary_errors),
            "refused": rejected_count,
            "boundaries off, ms": check_maximum(1000 * np.concatenate(boundary_errors).mean(), 20),
        }
    ]


def _read_word_times(textgrid_path: Path) -> np.ndarray:
    """Return each word's start and end in seconds, with shape (words, 2)."""
    tier = openTextgrid(str(textgrid_path), includeEmptyIntervals=False).getTier("words")
    return np.array([interval[:2] for interval in tier.entries])
