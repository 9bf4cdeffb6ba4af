"""TSV and CSV manifests, with the columns path and text and, optionally, speaker, start, end, channel and split."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from asr.annotations.ljspeech import is_ljspeech, parse_ljspeech_rows
from asr.annotations.parsing import parse_channel, parse_end_time, parse_time
from asr.annotations.table import PATH_TEXT_HEADER, NumberedRow, escape_cell, find_header, parse_rows
from asr.audio import Clip
from asr.corpus.paths import AudioLocator, is_audio
from asr.corpus.utterance import Utterance, cut_recording
from asr.errors import InputError
from asr.support.arguments import check_argument_types
from asr.support.escaping import escape_name
from asr.support.files import StrPath, get_content_suffix, read_text
from asr.support.outputs import write_text

_UNSAFE_WHITESPACE = re.compile(r"[^\S ]|^ | $")  # what a cell would lose


def read_manifest(path: Path, *, require_text: bool) -> list[Utterance]:
    """Return the utterances that the table `path` lists. Its audio paths are relative to its own directory."""
    locator = AudioLocator.from_directory(path.parent)
    rows = list(_parse_manifest(read_text(path).split("\n"), locator, path, require_text=require_text))
    for line_number, row in rows:
        if require_text and "text" not in row:
            raise InputError("the row ends before its text; separate its cells as in the header", path, line_number)
    return convert_rows(rows, locator, path)


def _parse_manifest(
    lines: list[str], locator: AudioLocator, path: Path, *, require_text: bool
) -> Iterator[NumberedRow]:
    header = find_header(lines)
    is_header_complete = header is not None and header.columns.keys() >= {"path", "text"}
    separator = None if is_header_complete else detect_headerless_separator(lines, locator)
    if separator == "\t":
        for line_number, line in enumerate(lines, 1):
            if line.rstrip().count("\t") > 1 and not line.startswith("#"):
                remedy = "start the file with a header that names path and text"
                raise InputError(f"has over two columns; {remedy}", path, line_number)
        return parse_rows(lines, PATH_TEXT_HEADER, path)
    if separator or is_ljspeech(lines, header):
        return parse_ljspeech_rows(lines, None if separator else header, path)
    if header is None or "path" not in header.columns:
        raise InputError("has no header with a path column; start it with a row that names path and text", path)
    if require_text and "text" not in header.columns:
        raise InputError("the header has no text column; name the transcripts' column text", path, header.line_number)
    return parse_rows(lines, header, path)


def detect_headerless_separator(lines: list[str], locator: AudioLocator) -> str | None:
    """Return the tab or bar after the first cell of `lines`, if that cell names an audio file."""
    first_line = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    match = re.match(r'"?([^\t|"]+)"?([\t|])', first_line)
    return match[2] if match and match[1].strip() and is_audio(locator.find_audio(match[1].strip())) else None


def convert_rows(rows: list[NumberedRow], locator: AudioLocator, path: Path) -> list[Utterance]:
    """Return an utterance for each of the `rows` of the manifest `path`.

    Channel numbers are 1-based unless one is 0. A channel column that has any other kind of value is ignored.
    """
    labels = {row["channel"] for _, row in rows if row.get("channel")}
    channels = {label: parse_channel(label, first_number=int("0" not in labels)) for label in labels}
    if not all(channels.values()):
        channels = {}
    return [
        _convert_row(row, channels.get(row.get("channel", "")), locator, path, line_number) for line_number, row in rows
    ]


def _convert_row(
    row: dict[str, str], channel: int | None, locator: AudioLocator, path: Path, line_number: int
) -> Utterance:
    name = row.get("path")
    if not name:
        raise InputError("the path is empty; fill it in or remove the row", path, line_number)
    speaker = row.get("speaker") or None
    utterance = Utterance(
        locator.find_audio(name), name, row.get("text"), speaker, channel=channel, split=row.get("split")
    )
    if row.get("start") or row.get("end"):  # a duration alone is the length of the whole file
        start = parse_time(row.get("start") or "0", path, line_number)
        end = None
        if row.get("end"):
            end = parse_end_time(row["end"], path, line_number)
        elif row.get("duration"):
            end = round(start + parse_time(row["duration"], path, line_number), 9)
        utterance = cut_recording(utterance, start, end, path, line_number)
    elif channel:
        utterance = replace(utterance, name=str(Clip(name, channel=channel)))
    return replace(utterance, name=row["id"]) if row.get("id") and utterance.is_clip else utterance


@check_argument_types
def write_manifest(
    path: StrPath | None,
    utterances: Iterable[Utterance],
    extra: Mapping[str, Iterable[object]] | None = None,
    *,
    is_generated: bool = False,
) -> None:
    """Write `utterances` as a TSV that a spreadsheet can edit and `read_corpus` reads, or print it if `path` is None.

    A `path` that ends in .csv gets commas. `extra` has further columns, by heading.
    `is_generated` says that no person typed the texts, so the file may be overwritten without a backup.
    """
    directory = Path.cwd() if path is None else Path(path).parent.resolve()
    columns = _build_columns(list(utterances), directory)
    columns.update(extra or {})
    buffer = io.StringIO()
    delimiter = "," if path and get_content_suffix(path) == ".csv" else "\t"
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
    writer.writerow(columns)
    for row in zip(*columns.values(), strict=True):
        writer.writerow(escape_cell(cell) if isinstance(cell, str) else cell for cell in row)
    text = buffer.getvalue()
    if path is None:
        print(text, end="")
    else:
        byte_order_mark = "" if text.isascii() else "\ufeff"  # Excel needs it to detect UTF-8
        write_text(path, byte_order_mark + text, has_user_text=not is_generated)


def _build_columns(utterances: list[Utterance], directory: Path) -> dict[str, Iterable[object]]:
    """Return the cells by heading, with paths relative to `directory` and no optional column that would be empty."""
    columns: dict[str, Iterable[object]] = {
        "path": [_format_relative_path(utterance.path, directory) for utterance in utterances]
    }
    if any(utterance.is_clip for utterance in utterances):
        columns["start"] = [utterance.start for utterance in utterances]
        columns["end"] = [utterance.end for utterance in utterances]
        columns["id"] = [utterance.name if utterance.is_clip else None for utterance in utterances]
    if any(utterance.channel for utterance in utterances):
        columns["channel"] = [utterance.channel for utterance in utterances]
    if any(utterance.speaker for utterance in utterances):
        columns["speaker"] = [utterance.speaker for utterance in utterances]
    columns["text"] = [utterance.text for utterance in utterances]
    return columns


def _format_relative_path(audio_path: Path, directory: Path) -> str:
    path = audio_path.parent.resolve() / audio_path.name
    if path.drive == directory.drive:
        path = Path(os.path.relpath(path, directory))
    return escape_name(path.as_posix(), _UNSAFE_WHITESPACE)
