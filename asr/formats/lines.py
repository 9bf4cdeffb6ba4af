"""Formats with a line for each utterance or word.

Each writer takes all the utterances of a batch and the results of those that have one, and yields lines.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath

import msgspec

from asr.annotations import Word
from asr.audio import AUDIO_SUFFIXES, is_pipe
from asr.corpus import Utterance
from asr.formats.timeline import UtteranceResult
from asr.support.escaping import escape_name, format_json

_UNSAFE_ID_CHARACTERS = re.compile(r"[\s()]|^[#;]")
_RECORDING_SUFFIXES = AUDIO_SUFFIXES | {".eaf"}


# The schema of `--format json`. These field names are its keys, and a field that has its default is omitted.
class _PhoneJson(msgspec.Struct):
    phone: str
    start: float
    end: float


class _WordJson(msgspec.Struct, omit_defaults=True):
    word: str
    start: float
    end: float
    confidence: float
    phones: list[_PhoneJson]
    channel: int | None = None
    spelled: bool = False


class _AlternativeJson(msgspec.Struct):
    text: str
    score: float


class _ResultJson(msgspec.Struct, omit_defaults=True):
    path: str
    text: str
    words: list[_WordJson]
    partial: bool = False
    alternatives: list[_AlternativeJson] = []


def format_text_lines(utterances: Sequence[Utterance], results: Iterable[UtteranceResult]) -> Iterator[str]:
    for utterance, result in results:
        best_text = f"{result.text} ...".lstrip() if result.partial else result.text
        for text in [alternative.text for alternative in result.alternatives] or [best_text]:
            yield text if len(utterances) == 1 else f"{escape_name(utterance.name)}\t{text}"


def format_tsv_lines(utterances: Sequence[Utterance], results: Iterable[UtteranceResult]) -> Iterator[str]:
    yield "path\ttext"
    for utterance, result in results:
        yield f"{_escape_formula(escape_name(utterance.name), prefix='./')}\t{_escape_formula(result.text, prefix=' ')}"


def format_json_lines(utterances: Sequence[Utterance], results: Iterable[UtteranceResult]) -> Iterator[str]:
    for utterance, result in results:
        words = list(map(_convert_word, result.words))
        alternatives = [_AlternativeJson(alternative.text, alternative.score) for alternative in result.alternatives]
        record = _ResultJson(utterance.name, result.text, words, result.partial, alternatives)
        yield format_json(msgspec.to_builtins(record, enc_hook=float))


def _convert_word(word: Word) -> _WordJson:
    phones = [_PhoneJson(phone.phone, phone.start, phone.end) for phone in word.phones]
    return _WordJson(word.word, word.start, word.end, word.confidence, phones, word.channel, word.spelled)


def format_trn_lines(utterances: Sequence[Utterance], results: Iterable[UtteranceResult]) -> Iterator[str]:
    ids = compute_short_names([utterance.name for utterance in utterances])
    for utterance, result in results:
        yield f"{result.text} ({escape_name(ids[utterance.name], _UNSAFE_ID_CHARACTERS)})".lstrip()


def format_ctm_lines(utterances: Sequence[Utterance], results: Iterable[UtteranceResult]) -> Iterator[str]:
    """Yield each word with its recording's name and times, sorted by file, channel and time as sclite requires.

    The words of live audio are yielded as they come.
    """
    rows = _generate_ctm_rows(utterances, results)
    is_live = len(utterances) == 1 and is_pipe(utterances[0].path)
    for file_id, channel, start, end, word, confidence in rows if is_live else sorted(rows):
        yield f"{file_id} {channel} {start:.2f} {end - start:.2f} {word} {confidence:.3f}"


LINE_WRITERS: dict[str, Callable[[Sequence[Utterance], Iterable[UtteranceResult]], Iterator[str]]] = {
    "text": format_text_lines,
    "tsv": format_tsv_lines,
    "json": format_json_lines,
    "trn": format_trn_lines,
    "ctm": format_ctm_lines,
}


def _generate_ctm_rows(
    utterances: Sequence[Utterance], results: Iterable[UtteranceResult]
) -> Iterator[tuple[str, int, float, float, str, float]]:
    recording_names = {utterance.path: utterance.name for utterance in utterances}
    recording_names |= {utterance.path: str(utterance.path) for utterance in utterances if utterance.is_clip}
    ids = compute_short_names(list(recording_names.values()))
    for utterance, result in results:
        file_id = escape_name(ids[recording_names[utterance.path]], _UNSAFE_ID_CHARACTERS)
        offset = utterance.start or 0.0
        for word in result.words:
            channel = word.channel or utterance.channel or 1
            start = round(offset + word.start, 2)
            yield file_id, channel, start, round(offset + word.end, 2), word.word, word.confidence


def compute_short_names(names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to its stem or, if stems collide, to its path relative to their common directory."""
    stems = {name: _remove_suffix(PurePath(name).name) for name in names}
    if len(set(stems.values())) == len(stems):
        return stems
    paths = {name: PurePath(os.path.abspath(name)) for name in names}  # noqa: PTH100, as ".." must go too
    root = os.path.commonpath([path.parent for path in paths.values()])
    relative_paths = {name: path.relative_to(root).as_posix() for name, path in paths.items()}
    stems = {name: _remove_suffix(path) for name, path in relative_paths.items()}
    return stems if len(set(stems.values())) == len(stems) else relative_paths


def _remove_suffix(name: str) -> str:
    """Remove the suffix of a recording or an ELAN file. An id such as `talk.flac@1.5-3` stays whole."""
    suffix = PurePath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in _RECORDING_SUFFIXES else name


def _escape_formula(cell: str, prefix: str) -> str:
    """Keep a spreadsheet from running a cell as a formula, with a prefix that leaves its meaning alone."""
    return prefix + cell if cell.startswith(("=", "+", "-", "@")) else cell
