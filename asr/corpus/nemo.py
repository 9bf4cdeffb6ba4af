"""NeMo's JSON Lines manifest: audio_filepath, text and, for a segment of a file, offset and duration."""

from pathlib import Path

from asr.annotations.json_rows import select_columns
from asr.annotations.parsing import parse_json_object, warn_skipped
from asr.corpus.line_files import read_content_lines
from asr.corpus.manifest import convert_rows
from asr.corpus.paths import AudioLocator
from asr.corpus.utterance import Utterance
from asr.errors import InputError


def read_nemo(path: Path, *, require_text: bool) -> list[Utterance]:
    locator = AudioLocator.from_directory(path.parent, Path())  # NeMo also resolves paths in the working directory
    rows = [(line_number, _parse_row(line, path, line_number)) for line_number, line in read_content_lines(path)]
    utterances = convert_rows(rows, locator, path)
    if not require_text:
        return utterances
    warn_skipped((utterance.name for utterance in utterances if utterance.text is None), "text", path)
    return [utterance for utterance in utterances if utterance.text is not None]


def _parse_row(line: str, path: Path, line_number: int) -> dict[str, str]:
    record = parse_json_object(line, path, line_number)
    scalars = {key: str(value).strip() for key, value in record.items() if isinstance(value, str | int | float)}
    row = select_columns(scalars)
    channel_index = record.get("channel_selector")
    if isinstance(channel_index, int):
        row["channel"] = str(channel_index + 1)
    if "path" not in row:
        raise InputError('names no recording; give its path as "audio_filepath"', path, line_number)
    return row
