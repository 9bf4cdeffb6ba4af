"""NIST's time-marked formats, as sclite reads them: CTM (words), STM (segments) and RTTM (speaker turns)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from asr.annotations.parsing import ReadOptions, TextFile, enumerate_content_lines, parse_channel
from asr.annotations.segment import Segment, Transcript, Word
from asr.errors import InputError

_SIGNATURE_LINES = 50
_NUMBER = r"(?:\d*+\.)?+\d++(?:e[-+]?\d++)?+"  # possessive, to avoid backtracking
_CTM_TYPE = "lex|frag|fp|un-lex|for-lex|non-lex|misc|noscore"  # sclite scores the words of every type
_CTM_LINE = re.compile(
    rf"(\S++)\s++(\S++)\s++(-?{_NUMBER})\s++(-?{_NUMBER})\s++(\S[^\s(]*+\S*?)(?:\(\d\))?"
    rf"(?:\s+(?:(-?{_NUMBER})|(?i:NA|<NA>))(?:\s+(?i:{_CTM_TYPE})(?:\s.*)?)?)?\s*"
)
_CTM_ALTERNATION = re.compile(r"(\S+)\s+(\S+)\s+\S+\s+\S+\s+(<ALT(?:_BEGIN|_END)?>)(?:\s.*)?", re.IGNORECASE)
_STM_LINE = re.compile(rf"(\S++)\s++(\S++)\s++(\S++)\s++({_NUMBER})\s++({_NUMBER})(?:\s+<\S*>(?!\S))?(\s.*|$)")
_RTTM_LINE = re.compile(
    r"(?:SPEAKER|SPKR-INFO|LEXEME|NON-LEX|NON-SPEECH|SEGMENT|NOSCORE|NO_RT_METADATA|FILLER|EDIT|IP|SU|CB|A/P)"
    rf"\s+\S.*?\s\S+(?:\s+(?:-?{_NUMBER}|<NA>)){{2}}(?:\s+\S+){{3,5}}\s*"
)
_WORD_TAGS = re.compile(r"(?<=[^\s\\]);(?=[^\s{}/])[^\s{}/]*")
_NULL_WORD = re.compile(r"(?<![^\s{/])@(?![^\s}/])")


def is_rttm(file: TextFile) -> bool:
    first_lines = _list_signature_lines(file)[:1]
    return file.suffix == ".rttm" or any("<NA>" in line and _RTTM_LINE.fullmatch(line) for line in first_lines)


def is_ctm(file: TextFile) -> bool:
    return file.suffix == ".ctm" or (file.suffix != ".stm" and _has_matching_majority(file, _CTM_LINE))


def is_stm(file: TextFile) -> bool:
    return file.suffix == ".stm" or _has_matching_majority(file, _STM_LINE)


def _list_signature_lines(file: TextFile) -> list[str]:
    numbered_lines = enumerate_content_lines(file.lines[:_SIGNATURE_LINES])
    return [line for _, line in numbered_lines if not _CTM_ALTERNATION.fullmatch(line)]


def _has_matching_majority(file: TextFile, pattern: re.Pattern[str]) -> bool:
    """Return whether most of the first lines match `pattern` and have a decimal point, which spoken numbers lack."""
    lines = _list_signature_lines(file)
    return 2 * sum(bool(pattern.fullmatch(line) and re.search(r"\d\.\d", line)) for line in lines) > len(lines)


def is_ignored(text: str) -> bool:
    """Return whether `text` marks an STM segment as not scored. sclite also accepts the mark without underscores."""
    return text.strip().lower() in ("ignore_time_segment_in_scoring", "ignoretimesegmentinscoring")


def remove_sclite_markup(text: str) -> str:
    """Remove the tags of `word;tag1;tag2`, and the null word `@`."""
    if ";" in text:
        text = _WORD_TAGS.sub("", text)
    return _NULL_WORD.sub("", text) if "@" in text else text


def read_ctm(file: TextFile, options: ReadOptions) -> Transcript:
    """Return one segment for each channel of each recording, with its words in order of time."""
    words_by_channel: dict[tuple[str, str], list[Word]] = defaultdict(list)
    numbered_lines = iter(enumerate_content_lines(file.lines))
    for line_number, line in numbered_lines:
        marker = "<" in line and _CTM_ALTERNATION.fullmatch(line)
        if not marker:
            recording_id, label, word = _parse_ctm_line(line, file.path, line_number)
            words_by_channel[recording_id, label].append(word)
        elif marker[3].upper() == "<ALT_BEGIN>":
            words_by_channel[marker[1], marker[2]] += _parse_alternation(numbered_lines, file.path, line_number)
        else:
            raise InputError(f"{marker[3]} has no <ALT_BEGIN> before it; add one", file.path, line_number)
    segments = []
    for (recording_id, label), words in words_by_channel.items():
        words.sort(key=lambda word: word.start + word.end)  # by midpoint
        segment = Segment(
            " ".join([word.word for word in words]),
            words=tuple(words),
            channel=parse_channel(label),
            id=f"{recording_id}#{label}",
            recording_id=recording_id,
            channel_label=label.lower(),
        )
        segments.append(segment)
    return Transcript(segments)


def _parse_ctm_line(line: str, path: Path, line_number: int) -> tuple[str, str, Word]:
    """Return the recording id, the channel label and the word of one CTM line."""
    match = _CTM_LINE.fullmatch(line)
    if not match:
        raise _build_field_error("file, channel, start, length and word", path, line_number)
    recording_id, label, start_field, duration, word, confidence = match.groups()
    start = float(start_field)
    return recording_id, label, Word(remove_sclite_markup(word), start, start + float(duration), float(confidence or 1))


def _parse_alternation(numbered_lines: Iterator[tuple[int, str]], path: Path, begin_line_number: int) -> list[Word]:
    """Consume lines through <ALT_END>, and return them as one `{ a / b }`, or as nothing if they hold no word.

    As in sclite, the alternation has the time of its last word.
    """
    alternatives: list[list[Word]] = [[]]
    for line_number, line in numbered_lines:
        marker = _CTM_ALTERNATION.fullmatch(line)
        if not marker:
            alternatives[-1].append(_parse_ctm_line(line, path, line_number)[2])
        elif marker[3].upper() == "<ALT>":
            alternatives.append([])
        elif marker[3].upper() == "<ALT_BEGIN>":
            break
        elif len(alternatives) == 1 or not any(alternatives):
            return alternatives[0]
        else:
            text = " / ".join(" ".join(word.word for word in words) for words in alternatives)
            last_word = max(chain(*alternatives), key=lambda word: word.midpoint)
            return [replace(last_word, word=f"{{ {text} }}")]
    raise InputError("<ALT_BEGIN> has no <ALT_END>; add one, and do not nest alternations", path, begin_line_number)


def read_stm(file: TextFile, options: ReadOptions) -> Transcript:
    segments = []
    for line_number, line in enumerate_content_lines(file.lines):
        match = _STM_LINE.fullmatch(line)
        if not match:
            raise _build_field_error("file, channel, speaker, start, end and words", file.path, line_number)
        recording_id, label, speaker, start, end, text = match.groups()
        segment = Segment(
            remove_sclite_markup(text),
            float(start),
            float(end),
            speaker=speaker,
            channel=parse_channel(label),
            id=f"{recording_id}@{start}-{end}#{label}",
            line_number=line_number,
            recording_id=recording_id,
            channel_label=label.lower(),
        )
        segments.append(segment)
    return Transcript(segments)


def _build_field_error(field_names: str, path: Path, line_number: int) -> InputError:
    return InputError(f"needs the fields {field_names}; fix or remove this line", path, line_number)
