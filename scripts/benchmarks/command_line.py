"""Time and memory of each command and its Python equivalent, start-up time, and MFCC speed compared with librosa."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

from asr.corpus import read_corpus, write_manifest
from benchmarks.inputs import remove_speakers, write_digit_grammar, write_tenfold_manifest
from benchmarks.measure import (
    REPOSITORY_ROOT,
    BenchmarkConfig,
    ProcessResult,
    Row,
    Rows,
    check_maximum,
    check_minimum,
    run_asr,
    run_command,
)
from benchmarks.scoring import write_synthetic_pair

_RECOGNITION_CODE = "list(asr.load({}).recognize_all(asr.corpus.find_recordings([IN])))"

# Each command's arguments and Python code. IN is the input, OUT a new path, and SECOND hypotheses or a grammar.
COMMANDS = {
    "recognize": ("IN", _RECOGNITION_CODE.format("")),
    "recognize -m english-large": ("IN", _RECOGNITION_CODE.format("'english-large'")),
    "recognize --add-words kubernetes": ("IN", _RECOGNITION_CODE.format("add_words=['kubernetes']")),
    "recognize --keywords computer": ("IN", _RECOGNITION_CODE.format("keywords=['computer']")),
    "recognize --grammar": ("SECOND IN", _RECOGNITION_CODE.format("grammar=SECOND")),
    "evaluate": ("IN", "asr.evaluate(IN, asr.load()).summary()"),
    "align": (
        "IN -o OUT",
        "from asr.tasks.align import align_all; list(align_all(asr.corpus.read_corpus(IN), asr.load()))",
    ),
    "select": ("IN --minutes 5", "asr.select(IN, asr.load(), minutes=5)"),
    "adapt": ("IN -o OUT", "asr.adapt(IN).save(OUT)"),
    "info": ("IN", "asr.info(IN)"),
    "train": ("IN -o OUT", "asr.train(IN).save(OUT)"),
    "train --pretrained": ("IN -o OUT", "asr.train(IN, pretrained=True).save(OUT)"),
    "wer": ("IN SECOND", "from asr.scoring import score_files; score_files(IN, SECOND).summary()"),
    "lm": (
        "IN -o OUT",
        "from asr.lm import arpa, kneser_ney; "
        "arpa.write_arpa(kneser_ney.estimate_kneser_ney(kneser_ney.read_sentences([IN])), OUT)",
    ),
}
# Prints the median seconds of seven calls. Its arguments are an audio file and a duration in seconds.
_MFCC_TIMING_CODE = """
import sys, time, numpy, soundfile, {module}
samples = numpy.resize(soundfile.read(sys.argv[1], dtype="float32")[0], int(sys.argv[2]) * 16000)
durations = []
for _ in range(7):
    start = time.perf_counter()
    {call}
    durations.append(time.perf_counter() - start)
print(sorted(durations)[3])
"""
_MFCC_CALLS = {
    "asr": "asr.mfcc(samples, 16000)",
    "librosa": "librosa.feature.mfcc("
    "y=samples, sr=16000, n_mfcc=40, n_mels=40, n_fft=512, win_length=400, hop_length=160)",
}


def measure_commands(config: BenchmarkConfig) -> Rows:
    rows = []
    for name, (small_paths, large_paths) in _prepare_inputs(config).items():
        row: Row = {"command": name}
        for size, paths, repeat_count in ("small", small_paths, 3), ("large", large_paths, 1):
            for interface, result in _run_both_interfaces(name, paths, repeat_count).items():
                row[f"{size}, {interface}"] = f"{result.seconds:.1f} s, {result.peak_mb:.0f} MB"
        rows.append(row)
    return rows


def measure_mfcc(config: BenchmarkConfig) -> Rows:
    """Time only the call, on one core, after each library has warmed up."""
    rows = []
    for audio_seconds in (3, 1800):
        asr_ms = _measure_mfcc_ms("asr", audio_seconds)
        librosa_ms = _measure_mfcc_ms("librosa", audio_seconds)
        row = {"audio": f"{audio_seconds:,} s", "ms": asr_ms, "librosa, ms": librosa_ms}
        rows.append(row | {"times as fast as librosa": check_minimum(librosa_ms / asr_ms, 3)})
    return rows


def measure_startup(config: BenchmarkConfig) -> Rows:
    command = "recognize", REPOSITORY_ROOT / "data/hello.wav"
    with tempfile.TemporaryDirectory() as cache_directory, patch.dict(os.environ, ASR_CACHE=cache_directory):
        first_recognition = run_asr(*command)
        first_training = run_asr("train", REPOSITORY_ROOT / "data/train.tsv", "-o", Path(cache_directory, "model"))
    return [
        {"run": "--help", "seconds": check_maximum(run_asr("--help", repeat_count=5).seconds, 0.3)},
        {"run": "the first recognize, which compiles", "seconds": check_maximum(first_recognition.seconds, 30)},
        {"run": "a later recognize", "seconds": check_maximum(run_asr(*command, repeat_count=5).seconds, 1.5)},
        {"run": "the first train, which compiles", "seconds": first_training.seconds},
    ]


def _prepare_inputs(config: BenchmarkConfig) -> dict[str, tuple[Sequence[Path], Sequence[Path]]]:
    """Return the paths for IN and SECOND in the small and the large case of each of `COMMANDS`."""
    work_directory = config.work_directory
    utterances = read_corpus(config.get_manifest("librispeech/mp3"))
    small_test = REPOSITORY_ROOT / "data/test.tsv"
    small_training = REPOSITORY_ROOT / "data/train.tsv"
    large_test = work_directory / "large.tsv"
    write_manifest(large_test, remove_speakers(utterances))
    small_text = work_directory / "small.txt"
    small_text.write_text("\n".join(utterance.text or "" for utterance in utterances))
    grammar = write_digit_grammar(work_directory)
    an4_training = config.get_manifest("an4/train")
    return {
        **dict.fromkeys(COMMANDS, ([small_test], [large_test])),
        "recognize --grammar": ([small_test, grammar], [large_test, grammar]),
        "train --pretrained": ([small_training], [an4_training]),
        "train": ([small_training], [write_tenfold_manifest(an4_training, work_directory)]),
        "wer": (
            write_synthetic_pair(work_directory / "100", 100, range(5, 30)),
            write_synthetic_pair(work_directory / "100000", 100_000, range(5, 30)),
        ),
        "lm": ([small_text], [config.shared_directory / "corpora/librispeech/books.txt.xz"]),
    }


def _run_both_interfaces(name: str, paths: Sequence[Path], repeat_count: int) -> dict[str, ProcessResult]:
    """Run `COMMANDS[name]` from the command line, `repeat_count` times, and once from Python."""
    argument_template, code = COMMANDS[name]
    with tempfile.TemporaryDirectory() as output_directory:
        variables = {"OUT": f"{output_directory}/out"} | dict(zip(("IN", "SECOND"), map(str, paths), strict=False))
        arguments = [variables.get(argument, argument) for argument in argument_template.split()]
        program = f"import asr, asr.corpus; globals().update({variables!r}); {code}"
        return {
            "command": run_asr(*name.split(), *arguments, repeat_count=repeat_count, check=False),
            "Python": run_command(sys.executable, "-c", program),
        }


def _measure_mfcc_ms(module: str, audio_seconds: int) -> float:
    code = _MFCC_TIMING_CODE.format(module=module, call=_MFCC_CALLS[module])
    with patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        result = run_command(sys.executable, "-c", code, REPOSITORY_ROOT / "data/hello.wav", audio_seconds)
    return 1000 * float(result.stdout)
