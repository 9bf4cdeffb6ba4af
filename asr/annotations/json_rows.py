"""Transcripts in JSON: JSON Lines manifests, and the output of Whisper and of speech vendors."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from asr.annotations.parsing import ReadOptions, TextFile, enumerate_content_lines, parse_json_object
from asr.annotations.segment import Transcript
from asr.annotations.table import find_columns
from asr.annotations.table_rows import build_transcript

_SIGNATURE_CHARACTERS = 1000
_OBJECT_START = re.compile(r'^ *\[?\s*\{\s*"', re.MULTILINE)
_ONE_LINE_OBJECT = re.compile(r'\s*\{\s*".*\}[ \t]*(?:\n|$)')
_CONTAINER_KEYS = "segments", "results", "transcripts", "channels", "word"


def is_json(file: TextFile) -> bool:
    return _OBJECT_START.search(file.text, 0, _SIGNATURE_CHARACTERS) is not None


def is_json_lines(file: TextFile) -> bool:
    return _ONE_LINE_OBJECT.match(file.text) is not None


def read_json(file: TextFile, options: ReadOptions) -> Transcript:
    """Return a segment for each top-level object. The text of an object that has no path may be nested in it."""
    rows = []
    for line_number, record in _parse_records(file):
        row = select_columns(record)
        if "path" not in row and not isinstance(row.get("text"), str):
            text = _extract_text(record)
            if text is not None:
                row["text"] = text
        rows.append((line_number, row))
    return build_transcript(rows, options)


def select_columns(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of `record` whose keys are known headings, by column."""
    return {column: record[key] for column, key in _map_columns_to_keys(tuple(record))}


@lru_cache
def _map_columns_to_keys(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(column, keys[index]) for column, index in find_columns(keys).items()]


def _parse_records(file: TextFile) -> list[tuple[int, dict[str, Any]]]:
    """Return (line number, object) for a file that is one object, a list of objects, or JSON Lines."""
    with suppress(ValueError, RecursionError):
        document = json.loads(file.text)
        records = document if isinstance(document, list) else [document]
        if all(isinstance(record, dict) for record in records):
            return [(1, record) for record in records]
    numbered_lines = enumerate_content_lines(file.lines)
    return [(line_number, parse_json_object(line, file.path, line_number)) for line_number, line in numbered_lines]


def _extract_text(value: Any) -> str | None:
    """Return the text in a JSON `value`, joining lists of segments and taking the best of ranked alternatives."""
    if isinstance(value, list):
        texts = [_extract_text(item) for item in value]
        return None if None in texts else " ".join(map(str, texts))
    if not isinstance(value, dict):
        return value if isinstance(value, str) else None
    row = select_columns(value)
    if "text" in row:
        return _extract_text(row["text"])
    if isinstance(value.get("alternatives"), list):
        return _extract_text(value["alternatives"][:1])
    return _extract_text(next((value[key] for key in _CONTAINER_KEYS if key in value), None))
