"""Tables of transcripts, such as manifests and recognizers' output, read as one segment for each row."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from asr.annotations.ljspeech import is_ljspeech, parse_ljspeech_rows
from asr.annotations.parsing import ReadOptions, TextFile
from asr.annotations.segment import Segment, Transcript
from asr.annotations.table import (
    PATH_TEXT_HEADER,
    SEPARATORS,
    Header,
    find_header,
    parse_header,
    parse_rows,
    unquote_cell,
)
from asr.audio import AUDIO_SUFFIXES
from asr.errors import InputError
from asr.support.files import get_content_suffix

_TABLE_SUFFIXES = (".tsv", ".csv", ".tab")


def is_table(file: TextFile) -> bool:
    header = find_header(file.lines)
    return header is not None and header.has_text


def read_table(file: TextFile, options: ReadOptions) -> Transcript:
    header = find_header(file.lines)
    assert header is not None  # `is_table` found it
    rows = parse_rows(file.lines, header, file.path)
    if len(header.cells) == 2:  # editors trim the tab before an empty text, and no other cell can be missing here
        empty_row = dict.fromkeys(header.columns, "")
        rows = ((line_number, empty_row | row) for line_number, row in rows)
    return build_transcript(rows, options)


def is_plain_table(file: TextFile) -> bool:
    """Return whether `file` starts with an audio file's name, or is named as a table and has columns."""
    if _starts_with_audio_name(file.first_nonblank_line):
        return True
    if get_content_suffix(file.path) not in _TABLE_SUFFIXES:
        return False
    header = find_header(file.lines) or _find_text_header(file.lines)
    return header is not None or is_ljspeech(file.lines, header) or "\t" in file.first_nonblank_line.strip()


def read_plain_table(file: TextFile, options: ReadOptions) -> Transcript:
    """Read a table whose header names only a text column, an LJSpeech list, or rows of `name.wav<TAB>text`."""
    header = find_header(file.lines)
    if header is None and get_content_suffix(file.path) in _TABLE_SUFFIXES:
        header = _find_text_header(file.lines)
    if header and header.has_text:
        rows = parse_rows(file.lines, header, file.path)
    elif is_ljspeech(file.lines, header):
        rows = parse_ljspeech_rows(file.lines, header, file.path)
    elif _starts_with_audio_name(file.first_nonblank_line):
        rows = parse_rows(file.lines, PATH_TEXT_HEADER, file.path)
    else:
        raise InputError("has no header with a text column; name the transcripts' column text", file.path, 1)
    return build_transcript(rows, options)


def build_transcript(rows: Iterable[tuple[int, Mapping[str, Any]]], options: ReadOptions) -> Transcript:
    """Return a segment for each (line number, cells by column) in `rows`. `Segment.custom` keeps the cells.

    The id is the row's path, or else its id cell. A row with no text gives an empty one.
    """
    preferred, fallback = ("hypothesis", "text") if options.is_hypothesis else ("text", "hypothesis")
    segments = []
    for line_number, row in rows:
        text = row.get(preferred, row.get(fallback))
        path = _format_cell(row.get("path"))
        row_id = _format_cell(row.get("id"))
        segment = Segment(
            text if isinstance(text, str) else "",
            speaker=_format_cell(row.get("speaker")) or None,
            id=path or row_id,
            line_number=line_number,
            alias=row_id or path,
            custom=row,
        )
        segments.append(segment)
    return Transcript(segments)


def _format_cell(value: object) -> str:
    return "" if value is None else str(value)


def _starts_with_audio_name(line: str) -> bool:
    first_cell = re.split(r"[\t|]", line)[0]
    return first_cell != line and Path(unquote_cell(first_cell)).suffix.lower() in AUDIO_SUFFIXES


def _find_text_header(lines: list[str]) -> Header | None:
    """Return the first line as a header if it names a text column, which alone does not satisfy `find_header`."""
    header = parse_header(lines[0], 1, max(SEPARATORS, key=lines[0].count))
    return header if "text" in header.columns else None
