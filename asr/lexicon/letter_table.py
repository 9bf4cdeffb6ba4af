"""Reading a letter-to-sound table, which replaces the lexicon for a language with a phonemic orthography."""

import re
import unicodedata
from collections.abc import Collection
from itertools import takewhile

from asr.errors import InputError
from asr.lexicon.dictionary import Lexicon, Pronunciation
from asr.lexicon.graphemes import MAX_GRAPHEME_LETTERS, split_letters
from asr.support.files import StrPath, read_text
from asr.text.orthography import normalize_words

_MAX_LINES = 30_000  # enough for Chinese characters
_GRAPHEME_HEADING = re.compile(r"orth|letter|graph|char|sign|spell", re.IGNORECASE)  # matches a prefix
_PHONES_HEADING = re.compile(r"phon|sound|ipa|pron|sampa", re.IGNORECASE)
_COLUMN_SEPARATOR = re.compile(r" *[\t,;] *| +(?:->|→|=|>) +")
_NO_PHONE_MARKS = "∅", "-", "–", "_"

_Row = tuple[int, list[str]]  # (line number, cells)


def read_letter_table(path: StrPath, words: Collection[str]) -> Lexicon | None:
    """Read lines of `grapheme phone...` from `path`. A grapheme with no phones is silent.

    Return None if the file is a word lexicon. In a table, most entries are single letters, and most of the corpus's
    `words` are not entries.
    """
    lines = unicodedata.normalize("NFC", read_text(path)).split("\n", _MAX_LINES)[:_MAX_LINES]
    rows = _remove_header([(number, cells) for number, cells in enumerate(map(_split_cells, lines), 1) if cells])
    if sum(len(split_letters(cells[0])) == 1 for _, cells in rows) <= len(rows) / 2:
        return None
    graphemes = normalize_words([cells[0] for _, cells in rows])
    if 2 * len(set(graphemes).intersection(words)) >= len(words):
        return None
    table: Lexicon = {}
    for (line_number, cells), grapheme in zip(rows, graphemes, strict=True):
        if len(split_letters(grapheme)) > MAX_GRAPHEME_LETTERS:
            message = f"'{grapheme}' is too long for a table of letters to sounds"
            raise InputError(f"{message}; give up to {MAX_GRAPHEME_LETTERS} letters", path, line_number)
        phones = " ".join(cells[1:]).strip(" /[]").split()
        variant = Pronunciation(tuple(phone for phone in phones if phone not in _NO_PHONE_MARKS))
        variants = table.setdefault(grapheme, [])
        if variant not in variants:
            variants.append(variant)
    return table


def _remove_header(rows: list[_Row]) -> list[_Row]:
    """Return `rows` without any title and header. A header selects the grapheme column and the phones column."""
    header_rows = list(takewhile(_is_header_row, rows))
    if header_rows:
        _, header = header_rows[-1]
        grapheme_column = next((index for index, name in enumerate(header) if _GRAPHEME_HEADING.match(name)), 0)
        phones_column = next((index for index, name in enumerate(header) if _PHONES_HEADING.match(name)), 1)
        rows = [
            (line_number, [cells[column] for column in (grapheme_column, phones_column) if column < len(cells)])
            for line_number, cells in rows[len(header_rows) :]
        ]
    return [(line_number, cells) for line_number, cells in rows if cells and cells[0]]


def _is_header_row(row: _Row) -> bool:
    _, cells = row
    return len(cells[0]) > MAX_GRAPHEME_LETTERS or any(map(_PHONES_HEADING.match, cells))


def _split_cells(line: str) -> list[str]:
    """Return the cells of `line`, or [] for a comment or an empty line."""
    line = line.strip(" ")
    cells = [cell.strip('"') for cell in _COLUMN_SEPARATOR.split(line)]
    if line.startswith(("#", ";;", "//", "```")) or not any(cells):
        return []
    return cells if len(cells) > 1 else line.split(maxsplit=1)
