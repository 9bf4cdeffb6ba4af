"""TSV and CSV tables as people and spreadsheets save them: finding the header and the separator, and parsing rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from asr.errors import InputError
from asr.support.files import StrPath

# The headings of each column, without case, spaces or underscores. Where a table has several, the first listed wins.
_HEADINGS = {
    "path": "path audiopath audiofilepath filepath wavpath wavfilename audiofilename filename audiofile wavfile "
    "file audio wav recording clip",
    "text": "text transcript transcription sentence normalizedtext words reference ref",
    "hypothesis": "hypothesis hyp prediction predtext",
    "speaker": "speaker speakerid speakername spk spkid clientid talker",
    "id": "id utteranceid uttid utt utterance key",
    "start": "start starttime begin begintime starts startsec startseconds offset",
    "end": "end endtime stop stoptime ends endsec endseconds",
    "duration": "duration",
    "channel": "channel channelid chan",
    "split": "split subset set partition datasplit",
}
SEPARATORS = "\t,;|"

_MAX_TITLE_LINES = 20  # above the header
_MAX_HEADER_CHARACTERS = 10_000
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
# A cell that a spreadsheet would evaluate as a formula, or rewrite as a number or a date.
_NEEDS_ESCAPE = re.compile(r"'*(?:[=+\-@].*|0\d+|\d{12,}|\d+[-/:.,eE]\d[\d\-/:.,]*)")

type NumberedRow = tuple[int, dict[str, str]]  # a line number, and the row's cells by column


@dataclass(frozen=True)
class Header:
    line_number: int  # 0 if the table has no header and `columns` is assumed
    separator: str
    cells: list[str]
    columns: dict[str, int]  # the cell index of each column of `_HEADINGS` that the table has

    @property
    def has_text(self) -> bool:
        return "text" in self.columns or "hypothesis" in self.columns


PATH_TEXT_HEADER = Header(0, "\t", ["path", "text"], {"path": 0, "text": 1})


def parse_header(line: str, line_number: int, separator: str) -> Header:
    cells = [unquote_cell(cell.strip()) for cell in line.split(separator)]
    return Header(line_number, separator, cells, find_columns(cells))


def find_header(lines: list[str]) -> Header | None:
    """Return the header with the most known columns, among the top `lines` that name a path, an id or timed text."""
    headers = []
    nonempty_lines = ((number, line) for number, line in enumerate(lines, 1) if line.strip(SEPARATORS + " "))
    for line_number, line in islice(nonempty_lines, _MAX_TITLE_LINES + 1):
        for separator in SEPARATORS if len(line) <= _MAX_HEADER_CHARACTERS else ():
            header = parse_header(line, line_number, separator)
            if header.columns.keys() & {"path", "id"} or header.columns.keys() >= {"start", "text"}:
                headers.append(header)
    return max(headers, key=lambda header: len(header.columns), default=None)


def find_columns(cells: Sequence[str]) -> dict[str, int]:
    """Return the index of each known column among the header `cells`."""
    headings = [_normalize_heading(cell) for cell in cells]
    columns = {}
    for column, synonyms in _HEADINGS.items():
        if indices := [headings.index(synonym) for synonym in synonyms.split() if synonym in headings]:
            columns[column] = indices[0]
    return columns


def parse_rows(lines: list[str], header: Header, path: StrPath) -> Iterator[NumberedRow]:
    """Yield the rows of `lines` below `header`. A short row lacks its last columns."""
    headings = [_normalize_heading(cell) for cell in header.cells]
    for index in header.columns.values():
        if headings.count(headings[index]) > 1:
            raise InputError(f"two columns are named {header.cells[index]}; rename one", path, header.line_number)
    width = len(headings)
    is_tsv = header.separator == "\t"
    records = _split_tsv(lines, header) if is_tsv else _split_csv(lines, header, path)
    for line_number, cells in records:
        is_comment = len(cells) == 1 < width and cells[0].startswith("#")
        if not any(cells) or is_comment or cells == header.cells:  # concatenated files repeat their header
            continue
        if any(cells[width:]):
            remedy = "remove the extra tab" if is_tsv else f'put quotes around a cell that holds "{header.separator}"'
            raise InputError(f"has {len(cells)} cells but the header has {width}; {remedy}", path, line_number)
        row = {column: _unescape_cell(cells[index]) for column, index in header.columns.items() if index < len(cells)}
        yield line_number, row


def escape_cell(cell: str) -> str:
    """Return `cell` on one line, prefixed with an apostrophe if a spreadsheet would evaluate or rewrite it."""
    cell = re.sub(r"[\t\r\n]+", " ", cell).strip()
    return "'" + cell if _NEEDS_ESCAPE.fullmatch(cell) else cell


def _unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_ESCAPE.fullmatch(cell) else cell


def unquote_cell(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"').strip() if match else cell


def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _split_tsv(lines: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each line. Quotes in the text column stay unless a spreadsheet added them.

    A spreadsheet added them if the cell has doubled quotes, or if every text with a comma is quoted, as Excel does.
    """
    is_all_quoted = lines[max(header.line_number - 1, 0)].startswith('"')
    text_index = None if is_all_quoted else header.columns.get("text")
    body = lines[header.line_number :]
    quotes_commas = text_index is None or _are_commas_quoted(body, text_index)
    spreadsheet_quoting = re.compile('""|,' if quotes_commas else '""')
    for line_number, line in enumerate(body, header.line_number + 1):
        cells = [cell.strip() for cell in line.split("\t")]
        if '"' in line:
            cells = [
                unquote_cell(cell) if index != text_index or spreadsheet_quoting.search(cell) else cell
                for index, cell in enumerate(cells)
            ]
        yield line_number, cells


def _are_commas_quoted(lines: list[str], column_index: int) -> bool:
    """Return whether every cell of a column that contains a comma is quoted."""
    rows = (line.split("\t") for line in lines if "," in line)
    cells = (row[column_index].strip() for row in rows if column_index < len(row))
    return all(_QUOTED_CELL.fullmatch(cell) for cell in cells if "," in cell)


def _split_csv(lines: list[str], header: Header, path: StrPath) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each record."""
    body = (line.rstrip() + "\n" for line in lines[header.line_number :])
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    embedded_row = re.compile(rf"\n.*\w\.\w\w+{re.escape(header.separator)}")  # a file name, then the separator
    line_number = header.line_number + 1
    try:
        for cells in reader:
            if any(embedded_row.search(cell) for cell in cells if "\n" in cell):
                raise csv.Error("a quoted cell runs on into the next row")
            yield line_number, [cell.strip() for cell in cells]
            line_number = header.line_number + reader.line_num + 1
    except csv.Error as error:
        problem = f"broken CSV ({error}); quote whole cells, and double any quote inside one"
        raise InputError(problem, path, line_number) from None
