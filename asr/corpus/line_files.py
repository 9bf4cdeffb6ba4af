"""Reading the line-oriented files of a corpus, such as Kaldi's tables and Sphinx's lists."""

from collections.abc import Iterator
from pathlib import Path

from asr.annotations.parsing import normalize_name
from asr.errors import InputError
from asr.support.files import StrPath, read_text

_HEAD_BYTES = 8192


def read_content_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Yield the line number and the stripped text of each line that is neither blank nor a comment."""
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        content = line.strip(" \t\xa0")
        if content and not content.startswith("#"):
            yield line_number, content


def read_keyed_lines(path: StrPath) -> dict[str, tuple[int, str]]:
    """Return the line number and the value of each `id value` line, by id.

    Ids are in NFC, as they often come from file names in one file and are typed in another.
    """
    entries: dict[str, tuple[int, str]] = {}
    for line_number, line in read_content_lines(path):
        key, value = [*line.split(maxsplit=1), "", ""][:2]
        first_line_number, first_value = entries.setdefault(normalize_name(key), (line_number, value))
        if first_value != value:
            raise InputError(f"{key} is also on line {first_line_number}; give each its own id", path, line_number)
    return entries


def read_keyed_values(path: StrPath) -> dict[str, str]:
    return {key: value for key, (_, value) in read_keyed_lines(path).items()}


def read_head_lines(path: Path) -> list[str]:
    """Return the first lines of `path`, decoded lossily: enough to detect its layout at any size and encoding."""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES).replace(b"\0", b"").decode("utf-8-sig", "ignore").strip().splitlines()
    except OSError:
        return []
