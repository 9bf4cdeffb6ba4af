"""Escaping of users' file names and text for output to a file or a terminal."""

import codecs
import json
import re
from typing import Any
from urllib.parse import quote, unquote

# An error handler for encoding. Python holds each byte of a file name that is not UTF-8 as a lone surrogate, which
# this writes as in a URL: the Latin-1 name café.wav becomes caf%E9.wav.
PERCENT_ESCAPE = "asr.percent_escape"

_CONTROL_CHARACTER = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline
_ANSI_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNSAFE_IN_JSON_LINES = re.compile("[\x7f-\x9f\u2028\u2029]")  # controls and line breaks that `json` leaves raw
_UNSAFE_IN_CELL = re.compile(r"[^\S ]|^[ #;\"]| $")


def escape_name(name: str, unsafe: re.Pattern[str] = _UNSAFE_IN_CELL) -> str:
    """Percent-escape the matches of `unsafe` in a file name: by default, what would break a line or a cell."""
    return unsafe.sub(lambda match: _percent_escape(match[0]), escape_control_characters(name))


def unescape_name(name: str) -> str:
    """Reverse `escape_name` and `PERCENT_ESCAPE`."""
    return unquote(name, errors="surrogateescape")


def escape_control_characters(text: str) -> str:
    """Percent-escape the characters that a terminal would interpret: ESC becomes %1B."""
    return _CONTROL_CHARACTER.sub(lambda match: _percent_escape(match[0]), text)


def remove_ansi_sequences(text: str) -> str:
    """Remove the ANSI control sequences, such as color codes, from text that was captured from a terminal."""
    return _ANSI_SEQUENCE.sub("", text)


def remove_control_characters(text: str) -> str:
    """Remove ANSI sequences and control characters from text that is displayed, such as subtitles."""
    return _CONTROL_CHARACTER.sub(lambda match: " " * match[0].isspace(), remove_ansi_sequences(text))


def format_json(value: Any) -> str:
    """Return `value` as one line of JSON with readable non-ASCII text and no raw control characters."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_JSON_LINES.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _percent_escape(text: str) -> str:
    return "".join(
        quote(character, safe="", errors="surrogateescape" if "\udc80" <= character <= "\udcff" else "surrogatepass")
        for character in text
    )


def _handle_encode_error(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return _percent_escape(error.object[error.start : error.end]), error.end


codecs.register_error(PERCENT_ESCAPE, _handle_encode_error)
