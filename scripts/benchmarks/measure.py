"""Timing of whole processes, checks against floors and goals, and Markdown tables."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
MAX_REPEATED_SECONDS = 8

type Row = dict[str, Any]  # table cells by column heading
type Rows = list[Row]

# A child process inherits its parent's peak memory, so each command is started from this small one.
_LAUNCHER_CODE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


class BenchmarkConfig(NamedTuple):
    corpora_directory: Path
    work_directory: Path
    shared_directory: Path
    kaldi_directory: Path | None
    corpus_names: tuple[str, ...]

    def get_manifest(self, name: str) -> Path:
        """Return the path of the manifest of a corpus split, such as "an4/test"."""
        return self.corpora_directory / f"{name}.tsv"


class ProcessResult(NamedTuple):
    seconds: float  # wall-clock time
    peak_mb: float  # resident memory
    stdout: str
    stderr: str


def run_command(*command: object, check: bool = True, stdin: IO | None = None) -> ProcessResult:
    """Run and time `command`. Exit if it prints a traceback and fails or, with `check`, if it fails at all."""
    arguments = list(map(str, command))
    launcher = [sys.executable, "-S", "-c", _LAUNCHER_CODE]
    process = subprocess.run([*launcher, *arguments], stdin=stdin, capture_output=True, text=True)
    if process.returncode and (check or "Traceback" in process.stderr):
        raise SystemExit(f"{' '.join(arguments)} failed:\n{process.stderr}")
    stdout, _, resource_usage = process.stdout.rstrip().rpartition("\n")
    seconds, peak_mb = map(float, resource_usage.split())
    return ProcessResult(seconds, peak_mb, stdout, process.stderr)


def run_asr(*arguments: object, repeat_count: int = 1, check: bool = True, stdin: IO | None = None) -> ProcessResult:
    """Return the median of `repeat_count` runs, by time. A run of `MAX_REPEATED_SECONDS` or more is not repeated."""
    command = sys.executable, "-m", "asr", *arguments
    runs = [run_command(*command, check=check, stdin=stdin)]
    while len(runs) < repeat_count and runs[0].seconds < MAX_REPEATED_SECONDS:
        runs.append(run_command(*command, check=check))
    return sorted(runs)[len(runs) // 2]


def evaluate_corpus(manifest: Path, *options: object) -> dict[str, Any]:
    """Return the JSON output of `asr evaluate`."""
    return json.loads(run_asr("evaluate", manifest, "--json", *options).stdout)


def measure_wer(manifest: Path, *options: object) -> float:
    """Return the WER in percent. English style is not normalized, as in the other systems' results."""
    return 100 * evaluate_corpus(manifest, *options)["plain_wer"]


class TargetCheck(NamedTuple):
    """A table cell whose `value` has a required level, `floor`, and optionally a better one, `goal`."""

    value: float
    floor: float
    goal: float | None
    is_lower_better: bool

    def format_status(self, target: float | None) -> str:
        if target is None:
            return ""
        is_met = self.value <= target if self.is_lower_better else self.value >= target
        return f"{target:,.4g}: {'met' if is_met else '**missed**'}"


def check_minimum(value: float, floor: float, goal: float | None = None) -> TargetCheck:
    """Return a cell whose `value` must be at least `floor`."""
    return TargetCheck(float(value), floor, goal, is_lower_better=False)


def check_maximum(value: float, floor: float, goal: float | None = None) -> TargetCheck:
    """Return a cell whose `value` must be at most `floor`."""
    return TargetCheck(float(value), floor, goal, is_lower_better=True)


def summarize_targets(part_name: str, rows: Rows) -> Rows:
    """Return a row for each `TargetCheck` in `rows`, identified by the first cell of its row and by its column."""
    return [
        {
            "part": part_name,
            "case": next(iter(row.values())),
            "measure": column,
            "ours": cell.value,
            "floor": cell.format_status(cell.floor),
            "goal": cell.format_status(cell.goal),
        }
        for row in rows
        for column, cell in row.items()
        if isinstance(cell, TargetCheck)
    ]


def format_table(rows: Sequence[Mapping[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[_format_cell(row.get(column, "")) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_cell(cell: object) -> str:
    value = cell.value if isinstance(cell, TargetCheck) else cell
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
