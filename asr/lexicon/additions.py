"""The word list of `--add-words`: hotwords and phrases, with optional pronunciations."""

import re
from collections.abc import Iterable, Sequence
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import NamedTuple

from asr.errors import InputError
from asr.lexicon.dictionary import Lexicon, Pronunciation
from asr.lexicon.lift import is_lift, parse_lift
from asr.support.files import StrPath, read_text
from asr.text.markup import detect_markup
from asr.text.tokenizer import MAX_WORD_LENGTH, normalize_word

MAX_ADDITIONS = 50_000
_MAX_PHRASE_WORDS = 50
_FILE_NAME = re.compile(r"[^,]*(/[^,]*|\.(txt|text|csv|tsv|dict?|lex|lst|lift|xml|eaf))", re.IGNORECASE)
_SEPARATORS = re.compile(r"[,;\t，、]")


class Additions(NamedTuple):
    phrases: list[str]  # words and phrases, not normalized
    lexicon: Lexicon  # the pronunciations that the list gives


def read_additions(source: Iterable[str] | StrPath, phones: Sequence[str]) -> Additions:
    """Parse `source`: the path of a word list or a LIFT dictionary, the lines of a word list, or one line.

    A word may be followed by its pronunciation in the model's `phones`.
    """
    if isinstance(source, str) and not (isfile(source) or _FILE_NAME.fullmatch(source)):  # noqa: PTH113, may be long
        source = [source]
    if not isinstance(source, str | PathLike):
        return _parse_word_list(source, phones, None)
    path = Path(source)
    text = read_text(path)
    if is_lift(text):  # with no phones, a headword of several short words is never parsed as a pronunciation
        return _parse_word_list(parse_lift(text, path).headwords, (), path)
    if markup := detect_markup(text):
        raise InputError(f"is {markup}, not a word list; give one word or phrase a line, or a LIFT file", path, 1)
    return _parse_word_list(text.split("\n"), phones, path)


def _parse_word_list(lines: Iterable[str], phones: Sequence[str], path: Path | None) -> Additions:
    phones_by_name = {phone.casefold(): phone for phone in phones} | {phone: phone for phone in phones}
    phrases = []
    lexicon: Lexicon = {}
    for line_number, line in enumerate(lines, 1):
        cells = [] if re.match(r"#(\s|$)", line) else _SEPARATORS.split(line.replace('"', " "))
        entries = list(filter(None, map(str.split, cells)))
        if len(entries) == 2 and len(entries[0]) == 1 and any(_match_phones(entries[1], phones_by_name)[:1]):
            entries = [entries[0] + entries[1]]  # a word in one column, and its phones in the next
        for fields in entries:
            is_initialism = all(len(field) == 1 for field in fields)  # such as `B B C`
            matches = [] if is_initialism else _match_phones(fields[1:], phones_by_name)
            if None in matches:
                field = fields[1 + matches.index(None)]
                message = f"'{field}' is not a phone; write one word, then some of {' '.join(phones)}"
                raise InputError(message, path, line_number)
            if len(fields) > _MAX_PHRASE_WORDS:
                raise InputError(
                    f"has an entry of over {_MAX_PHRASE_WORDS} words; write one to a line", path, line_number
                )
            if max(map(len, fields)) > MAX_WORD_LENGTH:
                raise InputError(
                    f"has a word of over {MAX_WORD_LENGTH} letters; write one to a line", path, line_number
                )
            if matches:
                lexicon.setdefault(normalize_word(fields[0]), []).append(Pronunciation(tuple(filter(None, matches))))
            phrases.append(fields[0] if matches else " ".join(fields))
        if len(phrases) > MAX_ADDITIONS:
            raise InputError(f"is over the limit of {MAX_ADDITIONS:,} words to add; build a model with asr lm", path)
    return Additions(phrases, lexicon)


def _match_phones(fields: list[str], phones_by_name: dict[str, str]) -> list[str | None]:
    """Return the phone or None for each of `fields`; or [] unless most, and at least two, are phones (`vitamin D`)."""
    get_phone = phones_by_name.get
    matches = [get_phone(field) or get_phone(field.casefold()) or get_phone(field.rstrip("012")) for field in fields]
    return matches if sum(map(bool, matches)) > max(len(matches) / 2, 1) else []
