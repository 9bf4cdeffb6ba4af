"""The arguments of every reader, and the parsers that readers share: lines, JSON objects, times and channels."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from asr.annotations.segment import Segment
from asr.errors import InputError, format_truncated_list
from asr.support.files import StrPath

log = logging.getLogger(__name__)

_COMMENT_PREFIXES = ("#", ";;", "// ")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?s?", re.IGNORECASE)


@dataclass(frozen=True)
class TextFile:
    """A file that has been decoded once, for both format detection and reading."""

    path: Path
    text: str

    @cached_property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    @property
    def first_nonblank_line(self) -> str:
        return next((line for line in self.lines if line.strip()), "")


class ReadOptions(NamedTuple):
    """Each reader uses the options that apply to its format."""

    tier: str | None = None  # the transcription tiers of an ELAN file or a TextGrid, as `--tier` names them
    media_name: str = ""  # the file name of the recording, if it is known
    include_blanks: bool = False  # whether to return untranscribed segments, with empty text
    skip_unedited: bool = False  # whether an ELAN file that `asr` created and nobody edited gives no segments
    is_hypothesis: bool = False  # whether a table's hypothesis column takes precedence over its text column


def enumerate_content_lines(lines: list[str]) -> list[tuple[int, str]]:
    """Return the line number and the left-stripped text of each line that is neither blank nor a comment."""
    numbered_lines = enumerate(map(str.lstrip, lines), 1)
    return [(number, line) for number, line in numbered_lines if line and not line.startswith(_COMMENT_PREFIXES)]


def parse_json_object(line: str, path: StrPath, line_number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except ValueError, RecursionError:
        record = None
    if not isinstance(record, dict):
        raise InputError("is not one JSON object; write JSON Lines, a whole object on each line", path, line_number)
    return record


def parse_time(text: str, path: StrPath, line_number: int | None) -> float:
    """Return the seconds in `text`, which is written as 62.5, 62,5 or 1:02.5."""
    match = _TIME.fullmatch(text)
    if not match:
        remedy = "write seconds from the recording's start, as in 62.5"
        raise InputError(f"'{text}' is not a time; {remedy}", path, line_number)
    hours, minutes, seconds = match.groups()
    return 3600 * float(hours or 0) + 60 * float(minutes or 0) + float(seconds.replace(",", "."))


def parse_end_time(text: str, path: StrPath, line_number: int | None) -> float | None:
    """Return the seconds in `text`, or None for -1, which means the end of the recording."""
    return None if re.fullmatch(r"-1([.,]0*)?", text) else parse_time(text, path, line_number)


@lru_cache
def parse_channel(label: str, first_number: int = 1) -> int | None:
    """Return the 1-based channel for `label`: A or B, left or right, or a number counted from `first_number`."""
    if re.fullmatch("[0-9]{1,2}", label):
        return int(label) - first_number + 1
    return {"a": 1, "b": 2, "l": 1, "r": 2, "left": 1, "right": 2}.get(label.lower())


def normalize_name(name: str) -> str:
    """Return `name` in NFC. macOS writes file names in NFD and keyboards type NFC, and Linux tells the two apart."""
    return unicodedata.normalize("NFC", name)


def casefold_name(name: str) -> str:
    """Return `name` in NFC and without case, as Windows and macOS compare file names."""
    return normalize_name(name).casefold()


def warn_skipped(items: Iterable[object], missing: str, path: StrPath) -> None:
    """Log one warning that lists the `items` of `path` that were skipped for having no `missing`."""
    if names := list(map(str, items)):
        log.warning("%s: left out %s with no %s: %s", path, f"{len(names):,}", missing, format_truncated_list(names))


def remove_zero_length(segments: Iterable[Segment], path: StrPath) -> list[Segment]:
    """Return the `segments` that end after they start, and warn of the others."""
    kept = []
    skipped = []
    for segment in segments:
        if segment.end > segment.start:
            kept.append(segment)
        else:
            skipped.append(f"'{segment.text}' at {segment.start:g} s")
    warn_skipped(skipped, "length", path)
    return kept
