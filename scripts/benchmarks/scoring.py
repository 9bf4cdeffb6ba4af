"""Benchmarks of `asr wer` against jiwer and sclite, on synthetic transcripts and on the output of real systems."""

import json
import re
import sys
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from asr.support.files import read_text
from asr.support.outputs import write_text
from benchmarks.measure import Row, Rows, check_maximum, check_minimum, run_asr, run_command

UTTERANCE_COUNT = 100_000
SCLITE_UTTERANCE_COUNT = 10_000
LONG_PAIR_WORDS = 50_000
VOCABULARY_SIZE = 30_000
UTTERANCE_LENGTHS = range(5, 30)  # in words
MIN_CALL_UTTERANCE_WORDS = 13

# Each vendor's WER in percent, after Whisper's normalizer.
VENDOR_WERS = {"microsoft": 14.67, "google": 15.61, "speechmatics": 15.93, "amazon": 16.56}

# These scripts print the seconds that scoring alone took, and the error count.
_TIMING_TEMPLATE = """
import sys, time
{setup}
references, hypotheses = ([line.rpartition(" (")[0] for line in open(path)] for path in sys.argv[1:])
start = time.perf_counter()
result = {call}
print(time.perf_counter() - start, result.substitutions + result.deletions + result.insertions)
"""
_JIWER_SCRIPT = _TIMING_TEMPLATE.format(setup="import jiwer", call="jiwer.process_words(references, hypotheses)")
_NORMALIZED_JIWER_SCRIPT = _TIMING_TEMPLATE.format(
    setup="import jiwer, whisper_normalizer.english as english; normalize = english.EnglishTextNormalizer()",
    call="jiwer.process_words([normalize(text) or '-' for text in references], list(map(normalize, hypotheses)))",
)

type FilePair = tuple[Path, Path]  # the references and the hypotheses


def compare_scorers(work_directory: Path, shared_directory: Path) -> Rows:
    """Return a row for each case. A peer is timed over its scoring calls, and `asr wer` over the whole process."""
    synthetic = write_synthetic_pair(work_directory / "many", UTTERANCE_COUNT, UTTERANCE_LENGTHS)
    calls = _write_call_pair(work_directory / "calls", shared_directory)
    rows: Rows = []
    for name, files, options, peer, script, min_speedup in (
        ("made up, --exact", synthetic, ["--exact"], "jiwer", _JIWER_SCRIPT, 2),
        ("calls, --exact", calls, ["--exact"], "jiwer", _JIWER_SCRIPT, 2),
        ("calls", calls, [], "Whisper's normaliser, jiwer", _NORMALIZED_JIWER_SCRIPT, 5),
    ):
        peer_seconds, peer_errors = _time_peer(script, files)
        result = run_asr("wer", *files, *options, "--json", repeat_count=3)
        row = {
            "case": f"{UTTERANCE_COUNT:,} utterances, {name}",
            "seconds": result.seconds,
            "errors": json.loads(result.stdout)["errors"],
            "peer": peer,
            "its seconds": peer_seconds,
            "its errors": peer_errors,
            "times as fast": check_minimum(peer_seconds / result.seconds, min_speedup),
        }
        rows.append(row)
    return [*rows, _measure_long_pair(work_directory), _compare_with_sclite(work_directory)]


def score_vendors(shared_directory: Path) -> Rows:
    """Score four vendors' transcripts of six hour-long calls in one command, and return a row for each vendor."""
    directories = (shared_directory / "corpora/earnings" / name for name in ("reference", *VENDOR_WERS))
    result = run_asr("wer", *directories, "--json", repeat_count=3)
    return [
        {
            "system": name,
            "WER": 100 * system["wer"],
            "after Whisper's normaliser": expected_wer,
            "points apart": check_maximum(abs(100 * system["wer"] - expected_wer), 1.5),
            "with style counted": 100 * system["plain_wer"],
            "as typed": 100 * system["exact_wer"],
            "seconds for all": check_maximum(result.seconds, 3),
        }
        for (name, expected_wer), system in zip(VENDOR_WERS.items(), json.loads(result.stdout)["systems"], strict=True)
    ]


def write_synthetic_pair(stem: Path, utterance_count: int, lengths: range) -> FilePair:
    """Write synthetic references and hypotheses as trn files. Words follow Zipf's law, and the WER is about 15%."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    vocabulary = np.array(["".join(rng.choice(letters, 2 + len(str(rank)))) for rank in range(VOCABULARY_SIZE)], object)
    ends = np.cumsum(rng.integers(lengths.start, lengths.stop, utterance_count))
    weights = 1 / np.arange(1, VOCABULARY_SIZE + 1)
    reference_words, wrong_words = rng.choice(vocabulary, (2, ends[-1]), p=weights / weights.sum())
    draws = rng.random(len(reference_words))
    edits = [wrong_words, "", reference_words + " " + wrong_words]  # substitution, deletion, insertion
    hypothesis_words = np.select([draws < 0.10, draws < 0.13, draws < 0.15], edits, reference_words)
    paths = stem.with_suffix(".ref.trn"), stem.with_suffix(".hyp.trn")
    for path, words in zip(paths, (reference_words, hypothesis_words), strict=True):
        texts = (" ".join(filter(None, utterance)) for utterance in np.split(words, ends[:-1]))
        write_text(path, "".join(f"{text} (s{index // 500}_{index})\n" for index, text in enumerate(texts)))
    return paths


def _write_call_pair(stem: Path, shared_directory: Path) -> FilePair:
    """Write the vendors' transcripts as trn files, split at matching words and repeated up to `UTTERANCE_COUNT`."""
    pairs = []
    for path in sorted((shared_directory / "corpora/earnings/reference").iterdir()):
        reference = read_text(path).split()
        for vendor in VENDOR_WERS:
            hypothesis = read_text(path.parents[1] / vendor / path.name).split()
            i = j = 0
            for block in Levenshtein.opcodes(reference, hypothesis):
                if block.tag == "equal" and block.src_start - i >= MIN_CALL_UTTERANCE_WORDS:
                    pairs.append((reference[i : block.src_start], hypothesis[j : block.dest_start]))
                    i, j = block.src_start, block.dest_start
    paths = stem.with_suffix(".ref.trn"), stem.with_suffix(".hyp.trn")
    for side, path in enumerate(paths):
        lines = (f"{' '.join(pairs[index % len(pairs)][side])} (u{index})\n" for index in range(UTTERANCE_COUNT))
        write_text(path, "".join(lines))
    return paths


def _measure_long_pair(work_directory: Path) -> Row:
    files = write_synthetic_pair(work_directory / "long", 1, range(LONG_PAIR_WORDS, LONG_PAIR_WORDS + 1))
    result = run_asr("wer", *files, "--json")
    return {
        "case": f"one pair of {LONG_PAIR_WORDS:,} words",
        "seconds": result.seconds,
        "errors": json.loads(result.stdout)["errors"],
        "peer": "jiwer",
        "its errors": _time_peer(_JIWER_SCRIPT, files)[1],
        "peak MB": check_maximum(result.peak_mb, 500),
    }


def _compare_with_sclite(work_directory: Path) -> Row:
    """sclite weighs a substitution as 4 and the other errors as 3, so it may find a few more, but never fewer."""
    reference, hypothesis = write_synthetic_pair(work_directory / "few", SCLITE_UTTERANCE_COUNT, UTTERANCE_LENGTHS)
    inputs = "-r", reference, "trn", "-h", hypothesis, "trn"
    report = run_command("sctk", "sclite", *inputs, "-i", "spu_id", "-o", "dtl", "stdout").stdout
    sclite_errors = int(re.findall(r"Percent Total Error.*\( *(\d+)\)", report)[0])
    errors = json.loads(run_asr("wer", reference, hypothesis, "--json").stdout)["errors"]
    return {
        "case": f"{SCLITE_UTTERANCE_COUNT:,} utterances",
        "errors": errors,
        "peer": "sclite",
        "its errors": sclite_errors,
        "% off sclite": check_maximum(100 * abs(sclite_errors / errors - 1), 0.1),
    }


def _time_peer(script: str, files: FilePair) -> tuple[float, int]:
    """Return the median seconds and the error count of `script`. The slow normalizing script runs only once."""
    run_count = 1 if script == _NORMALIZED_JIWER_SCRIPT else 3
    outputs = [run_command(sys.executable, "-c", script, *files).stdout.split() for _ in range(run_count)]
    return sorted((float(seconds), int(errors)) for seconds, errors in outputs)[run_count // 2]
