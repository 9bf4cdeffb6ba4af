"""The plain-text transcript of one recording, and Audacity's label tracks."""

import re
from pathlib import Path

from asr.annotations.parsing import ReadOptions, TextFile, parse_time
from asr.annotations.segment import Segment, Transcript
from asr.errors import InputError
from asr.text.labelled_text import remove_speaker_labels

_AUDACITY_LABEL = re.compile(r"(\d+[.,]\d+)\t(\d+[.,]\d+)(?:\t(.*))?")
_AUDACITY_FREQUENCY_PREFIX = "\\\t"  # of the line on which Audacity writes a label's frequency range
_TIMED_LABEL = re.compile(r"\s*(\d+(?:[.,]\d+)?)\s+(\d+(?:[.,]\d+)?)\s+[^\d\s].*")
_TIMED_WORD = re.compile(r"[\d.]+\s+[\d.]+\s+(\S+)|(\S+)\s+[\d.]+\s+[\d.]+")  # as in TIMIT and aligners' output


def is_audacity_labels(file: TextFile) -> bool:
    """Return whether `file` starts with a label. A .lab file of that form lists phones or words, not utterances."""
    return file.suffix != ".lab" and _AUDACITY_LABEL.fullmatch(file.first_nonblank_line.strip()) is not None


def read_audacity_labels(file: TextFile, options: ReadOptions) -> Transcript:
    """Return a segment for each label that has text. A label is a start, an end and the text, between tabs."""
    segments = []
    lines = _enumerate_lines(file)
    for line_number, line in lines:
        label = _AUDACITY_LABEL.fullmatch(line.strip())
        if not label:
            problem = f"holds labels with times, but line {line_number} is not one"
            raise InputError(f"{problem}; write a start, an end and the text between tabs", file.path, lines[0][0])
        if label[3]:
            start = parse_time(label[1], file.path, line_number)
            end = parse_time(label[2], file.path, line_number)
            segments.append(Segment(label[3].strip(), start, end, line_number=line_number))
    return Transcript(segments)


def read_plain_text(file: TextFile, options: ReadOptions) -> Transcript:
    """Return an untimed segment for each line, with the speaker that a label names. A .wrd file loses its times."""
    lines = _enumerate_lines(file)
    if file.suffix == ".wrd":
        matches = [_TIMED_WORD.fullmatch(line.strip()) for _, line in lines]
        if all(matches):
            return Transcript([Segment(" ".join(match[1] or match[2] for match in matches if match))])
    _check_no_times(lines, file.path)
    text = "\n".join(" ".join(line.split()) for _, line in lines)
    sclite_id = f" ({Path(options.media_name).stem})"
    text, speakers = remove_speaker_labels(text.removesuffix(sclite_id))
    texts = text.split("\n")
    return Transcript(
        [Segment(line, speaker=speaker) for line, speaker in zip(texts, speakers or [None] * len(texts), strict=True)]
    )


def _enumerate_lines(file: TextFile) -> list[tuple[int, str]]:
    numbered_lines = enumerate(file.lines, 1)
    return [(n, line) for n, line in numbered_lines if line.strip() and not line.startswith(_AUDACITY_FREQUENCY_PREFIX)]


def _check_no_times(lines: list[tuple[int, str]], path: Path) -> None:
    """Raise `InputError` if most `lines` start with two times. One line with two integers may be speech."""
    labels = {line_number: match for line_number, line in lines if (match := _TIMED_LABEL.fullmatch(line))}
    has_unambiguous_times = any(
        label[1] == "0" or not (label[1].isdigit() or label[2].isdigit()) for label in labels.values()
    )
    if 2 * len(labels) > len(lines) and (len(labels) > 1 or has_unambiguous_times):
        remedy = "leave only the words, or export the labels from Audacity or as a TextGrid"
        raise InputError(f"holds labels with times; {remedy}", path, min(labels))
