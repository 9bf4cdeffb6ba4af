"""LJSpeech's headerless `id|text|normalized text` lines. Quotes are part of the text unless the id is quoted too."""

from collections.abc import Iterator
from pathlib import Path

from asr.annotations.table import Header, NumberedRow, unquote_cell
from asr.errors import InputError


def is_ljspeech(lines: list[str], header: Header | None) -> bool:
    """Return whether `lines` are an LJSpeech list, given the `header` that `find_header` returned for them."""
    if header is None:
        return any("|" in line for line in lines[:5])
    if header.separator == "|":
        return "path" not in header.columns
    return "|" in lines[header.line_number - 1]  # a word such as "file" between a sentence's commas looks like a header


def parse_ljspeech_rows(lines: list[str], header: Header | None, path: Path) -> Iterator[NumberedRow]:
    has_header = header is not None and header.separator == "|" and len(header.columns) > 1
    header_line_number = header.line_number if header and has_header else 0
    rows = {}
    for line_number, line in enumerate(lines[header_line_number:], header_line_number + 1):
        if not line.strip("| \t") or line.startswith("#"):
            continue
        cells = [unquote_cell(cell.strip()) if line.startswith('"') else cell.strip() for cell in line.split("|")]
        if len(cells) < 2 or any(cells[3:]):
            raise InputError("is not id|text or id|text|normalized text; fix it, or add a header", path, line_number)
        rows[line_number] = [*cells, ""][:3]
    # Lists for speech synthesis often have a speaker in the third column: single words, next to sentences.
    has_speakers = any(" " in row[1] for row in rows.values()) and not any(" " in row[2] for row in rows.values())
    for line_number, (name, text, third_cell) in rows.items():
        if has_speakers:
            yield line_number, {"path": name, "text": text, "speaker": third_cell}
        else:
            yield line_number, {"path": name, "text": third_cell or text}
