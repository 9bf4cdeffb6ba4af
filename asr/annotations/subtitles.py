"""Subtitles: SubRip, WebVTT, YouTube's SBV, and Whisper's console output."""

import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

from asr.annotations.cue_markup import parse_cue_text
from asr.annotations.parsing import ReadOptions, TextFile, parse_time
from asr.annotations.roll_up import Caption, remove_roll_up_repeats
from asr.annotations.segment import Segment, Transcript
from asr.errors import InputError
from asr.support.files import StrPath
from asr.text.speaker_labels import split_speaker_labels

_SIGNATURE_CHARACTERS = 10_000
_CLOCK = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_SPACE = r"[^\S\n]*+"
_ARROW_TIMING = rf"(?P<arrow>{_CLOCK}){_SPACE}-->{_SPACE}({_CLOCK})(?![\w:.,]).*"
_SBV_TIMING = rf"(?P<sbv>\d+:\d+:\d+\.\d+){_SPACE},{_SPACE}({_CLOCK}){_SPACE}$"
_WHISPER_TIMING = rf"\[(?P<whisper>{_CLOCK}){_SPACE}-+>{_SPACE}({_CLOCK})\]"
_TIMING = re.compile(rf"^{_SPACE}(?:{_ARROW_TIMING}|{_SBV_TIMING}|{_WHISPER_TIMING})", re.MULTILINE)
_TWO_TIMESTAMPS = r"\d+:[\d:]+[.,]\d{3}[^\w\n]{1,8}\d+:[\d:]+[.,]\d{3}[^\w\n]*$"
# A line that shows a text to be subtitles: a cue's timing, even if the sign between its timestamps is wrong.
_SIGNATURE = re.compile(rf"{_TIMING.pattern}|^{_SPACE}{_TWO_TIMESTAMPS}", re.MULTILINE)
_ATTEMPTED_TIMING = re.compile(
    rf"^{_SPACE}(?:\[?\d+:\d+[:.,][\d:., \t]*[-–—]+>|{_TWO_TIMESTAMPS}|(?=.*-->).*\d:\d\d).*",
    re.MULTILINE,
)
_BLOCK = re.compile(r"^.*\S.*(?:\n.*\S.*)*", re.MULTILINE)  # consecutive lines that are not blank
_WEBVTT_METADATA = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?!\S)")
_SUBRIP_CUE_START = re.compile(r"\s*(?:\d+\s*\n|\d+:\d\d:\d\d)")
_YOUTUBE_WORD_TIME = re.compile(r"<\d+:[\d:.]+><c>")
_SPEAKER_CHANGE = (">>", "-", "–", "—")


def is_subtitles(file: TextFile) -> bool:
    has_timing = _SIGNATURE.search(file.text, 0, _SIGNATURE_CHARACTERS) is not None
    return has_timing or file.text.startswith("WEBVTT") or (file.suffix == ".srt" and not file.text.strip())


def read_subtitles(file: TextFile, options: ReadOptions) -> Transcript:
    """Return a segment for each cue, without markup, speaker labels or the repeated lines of roll-up captions.

    The speaker comes from WebVTT's voice tag or a `Name:` label, and is None if the cue has several speakers.
    """
    is_webvtt = file.text.lstrip().startswith("WEBVTT")
    captions = []
    voices = []
    for timing, payload in _split_payloads(file.text, file.path, is_webvtt=is_webvtt):
        start, end = (parse_time(timestamp, file.path, None) for timestamp in timing.groups() if timestamp)
        lines, cue_voices = parse_cue_text(payload, is_webvtt=is_webvtt)
        captions.append(Caption(start, end, lines))
        voices.append(cue_voices)
    if not captions and file.text.strip() and not is_webvtt:
        raise InputError("has no cues; start each with its times, as in 00:00:01,000 --> 00:00:02,500", file.path)
    new_lines = remove_roll_up_repeats(captions, has_word_times=_YOUTUBE_WORD_TIME.search(file.text) is not None)

    segments = []
    for caption, cue_voices, turns in zip(captions, voices, _split_turns(new_lines), strict=True):
        speakers: set[str | None] = set(cue_voices) or {speaker for speaker, _ in turns}
        speaker = speakers.pop() if len(speakers) == 1 else None
        text = " ".join(turn_text for _, turn_text in turns if turn_text)
        segments.append(Segment(text, caption.start, caption.end, speaker=speaker))
    return Transcript(segments)


def _split_payloads(text: str, path: StrPath, *, is_webvtt: bool) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each timing line with its cue's text. Raise `InputError` where words would be lost or change cues."""
    timings = list(_TIMING.finditer(text))
    timing_offsets = {timing.start() for timing in timings}
    for attempt in _ATTEMPTED_TIMING.finditer(text):
        if attempt.start() in timing_offsets:
            continue
        block_start = text.rfind("\n\n", 0, attempt.start()) + 2
        if "-->" in attempt[0] or not _WEBVTT_METADATA.match(text, block_start):
            raise _build_timing_error(text, attempt.start(), timings, path)
    is_numbered = bool(timings) and text[: timings[0].start()].strip().rpartition("\n")[2].isdecimal()

    for timing, next_timing in zip_longest(timings, timings[1:]):
        end = _find_cue_start(text, timing, next_timing, is_numbered=is_numbered) if next_timing else len(text)
        empty_line = text.find("\n\n", timing.end(), end)
        payload_end = end if empty_line < 0 else empty_line
        payload = text[timing.end() : payload_end]
        for block in _BLOCK.finditer(text, payload_end, end):
            if timing["whisper"] or (is_webvtt and _WEBVTT_METADATA.match(block[0])):
                continue
            if is_webvtt or timing["sbv"] or _SUBRIP_CUE_START.match(block[0]):
                raise _build_timing_error(text, block.start(), timings, path)
            payload += "\n" + block[0]  # SubRip has no comments, so this is more of the cue's text
        yield timing, payload


def _find_cue_start(text: str, previous: re.Match[str], timing: re.Match[str], *, is_numbered: bool) -> int:
    """Return the offset of the identifier or number line above `timing`, or that of `timing` if it has none."""
    body = text[previous.end() : timing.start()]
    if not timing["arrow"]:
        return timing.start()
    above, _, last_line = body.rstrip().rpartition("\n")
    follows_blank_line = "\n" in above and not above.rpartition("\n")[2].strip()
    touches_timing = body.count("\n", len(body.rstrip())) == 1
    is_number = is_numbered and last_line.strip().isdecimal() and (follows_blank_line or touches_timing)
    if is_number or (follows_blank_line and touches_timing):
        return previous.end() + len(above)
    return timing.start()


def _build_timing_error(text: str, offset: int, timings: list[re.Match[str]], path: StrPath) -> InputError:
    is_sbv = Path(path).suffix.lower() == ".sbv" or any(timing["sbv"] for timing in timings)
    example = "0:00:01.000,0:00:02.500" if is_sbv else "00:00:01,000 --> 00:00:02,500"
    if text.lstrip().startswith("WEBVTT"):
        example = example.replace(",", ".")
    line_number = text.count("\n", 0, offset) + 1
    return InputError(f"is not a cue's times; start each cue with a line such as {example}", path, line_number)


def _split_turns(cue_lines: list[list[str]]) -> list[list[tuple[str | None, str]]]:
    """Return each cue's turns as (speaker, text), without their labels.

    If the first turn is labelled, a label holds until the next change of speaker. Otherwise labels are occasional,
    as in subtitles that name only off-screen speakers, and each holds for its own turn.
    """
    cue_turns = [_join_wrapped_lines(lines) for lines in cue_lines]
    labelled_turns = split_speaker_labels([turn for turns in cue_turns for turn in turns])
    if labelled_turns and labelled_turns[0][0]:
        for index, (label, turn_text) in enumerate(labelled_turns):
            if label is None and not turn_text.startswith(_SPEAKER_CHANGE):
                labelled_turns[index] = labelled_turns[index - 1][0], turn_text
    remaining_turns = iter(labelled_turns)
    return [list(islice(remaining_turns, len(turns))) for turns in cue_turns]


def _join_wrapped_lines(lines: list[str]) -> list[str]:
    """Join each of a cue's `lines` to the one before it, unless it could start a turn."""
    turns: list[str] = []
    for line in lines:
        if not turns or ":" in line or "：" in line or line.startswith(_SPEAKER_CHANGE):
            turns.append(line)
        else:
            turns[-1] += " " + line
    return turns
