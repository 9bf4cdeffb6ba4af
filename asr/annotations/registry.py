"""Format detection, and the registry of readers that corpora, scoring and `asr lm` share.

To add a format, give it a member of `Format` and a row in `_REGISTRY`.
"""

import re
from collections.abc import Callable, Container
from typing import NamedTuple, NoReturn

from asr.annotations import elan, json_rows, plain_text, sclite, subtitles, table_rows, textgrid
from asr.annotations.parsing import ReadOptions, TextFile
from asr.annotations.segment import Format, Segment, Transcript
from asr.errors import InputError
from asr.lexicon.lift import is_lift, parse_lift
from asr.text.markup import detect_markup

_SIGNATURE_CHARACTERS = 10_000  # at the start of a file

# Corpora pair these files with their recordings by name, so there the suffix is binding.
FORMATS_BY_SUFFIX = {
    ".textgrid": Format.TEXTGRID,
    ".eaf": Format.ELAN,
    ".srt": Format.SUBTITLES,
    ".vtt": Format.SUBTITLES,
}


class _Registration(NamedTuple):
    matches: Callable[[TextFile], object]  # true if a file has the format's signature
    read: Callable[[TextFile, ReadOptions], Transcript]


def detect_format(file: TextFile, candidates: Container[Format]) -> Format:
    """Return the first of `candidates`, in registry order, whose signature `file` has, or else `Format.TEXT`."""
    for file_format, registration in _REGISTRY.items():
        if file_format in candidates and registration.matches(file):
            return file_format
    return Format.TEXT


def read_transcript(file: TextFile, file_format: Format, options: ReadOptions) -> Transcript:
    """Parse `file` with the reader of `file_format`."""
    return _REGISTRY[file_format].read(file, options)._replace(path=file.path, format=file_format)


def _match_pattern(pattern: str) -> Callable[[TextFile], object]:
    """Return a signature test that searches the start of a file for `pattern`."""
    compiled = re.compile(pattern)
    return lambda file: compiled.search(file.text, 0, _SIGNATURE_CHARACTERS)


def _read_lift(file: TextFile, options: ReadOptions) -> Transcript:
    dictionary = parse_lift(file.text, file.path)
    return Transcript([Segment(text) for text in dictionary.headwords + dictionary.examples])


def _reject_rttm(file: TextFile, options: ReadOptions) -> NoReturn:
    raise InputError("is RTTM, which lists speaker turns; give a transcript such as STM, CTM or plain text", file.path)


def _reject_xml(file: TextFile, options: ReadOptions) -> NoReturn:
    raise InputError("is XML or HTML, whose markup would be scored; save it as SRT, VTT or plain text", file.path, 1)


def _reject_markup(file: TextFile, options: ReadOptions) -> NoReturn:
    remedy = "give plain text, an ELAN file, a TextGrid, SRT, VTT or SBV subtitles, a LIFT file or a manifest"
    raise InputError(f"is {detect_markup(file.text)}, whose markup would be read as words; {remedy}", file.path, 1)


# In order of precedence: a specific signature goes before a general one that the same file would match.
_REGISTRY = {
    Format.RTTM: _Registration(sclite.is_rttm, _reject_rttm),
    Format.ELAN: _Registration(_match_pattern("<ANNOTATION_DOCUMENT"), elan.read_elan),
    Format.TEXTGRID: _Registration(_match_pattern('"ooTextFile'), textgrid.read_textgrid),
    Format.AUDACITY: _Registration(plain_text.is_audacity_labels, plain_text.read_audacity_labels),
    Format.LIFT: _Registration(lambda file: is_lift(file.text[:_SIGNATURE_CHARACTERS]), _read_lift),
    Format.XML: _Registration(_match_pattern(r"(?i)\A\s*<(?:\?xml|tt\b|!doctype|html)"), _reject_xml),
    Format.SUBTITLES: _Registration(subtitles.is_subtitles, subtitles.read_subtitles),
    Format.CTM: _Registration(sclite.is_ctm, sclite.read_ctm),
    Format.STM: _Registration(sclite.is_stm, sclite.read_stm),
    Format.JSON: _Registration(json_rows.is_json, json_rows.read_json),
    Format.JSON_LINES: _Registration(json_rows.is_json_lines, json_rows.read_json),
    Format.MARKUP: _Registration(lambda file: detect_markup(file.text), _reject_markup),
    Format.TABLE: _Registration(table_rows.is_table, table_rows.read_table),
    Format.PLAIN_TABLE: _Registration(table_rows.is_plain_table, table_rows.read_plain_table),
    Format.TEXT: _Registration(lambda file: True, plain_text.read_plain_text),
}
