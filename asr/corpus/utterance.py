"""The row of a corpus: an audio file, an interval of it, and its text."""

import logging
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from asr.annotations import Format, Transcript
from asr.annotations.parsing import remove_zero_length
from asr.audio import Clip
from asr.errors import InputError
from asr.support.files import StrPath

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Utterance:
    """A recording or a segment of one. `start`, `end` and `channel` are None where the corpus does not give them."""

    path: Path  # of the audio file
    name: str  # for results and messages: the path as the user wrote it, with any interval, or the segment's id
    text: str | None = None  # as typed; "" is an empty transcript, None is no transcript
    speaker: str | None = None
    start: float | None = None  # in seconds from the start of the file
    end: float | None = None
    channel: int | None = None  # 1-based
    split: str | None = field(default=None, compare=False)  # as the manifest row names it
    tier: str | None = field(default=None, compare=False)  # of the ELAN file or TextGrid that it was read from
    # If it was read from a recording's own transcript file: that file's metadata, and only this utterance's segments.
    transcript: Transcript | None = field(default=None, compare=False, repr=False)

    @property
    def is_clip(self) -> bool:
        return (self.start, self.end, self.channel) != (None, None, None)

    @property
    def audio(self) -> Path | Clip:
        """The audio source: the file, or its `channel` from `start` to `end`."""
        return Clip(self.path, self.start or 0.0, self.end, self.channel) if self.is_clip else self.path

    @property
    def is_draft(self) -> bool:
        """Whether `text` was recognized, and no person has corrected or accepted it."""
        return self.transcript is not None and not self.transcript.is_checked

    @property
    def eaf_path(self) -> Path | None:
        """The ELAN file that has this utterance as a segment."""
        if self.transcript and self.transcript.format is Format.ELAN and self.is_clip:
            return self.transcript.path
        return None

    @property
    def line_speakers(self) -> tuple[str | None, ...]:
        """The speaker of each line of `text`, if the file names speakers in labels, which `text` omits."""
        if self.transcript is None or self.transcript.format not in (Format.TEXT, Format.SUBTITLES):
            return ()
        speakers = tuple(segment.speaker for segment in self.transcript.segments)
        return speakers if any(speakers) else ()

    def crop(self, start: float, end: float, text: str | None = None) -> Self:
        """Return the interval from `start` to `end`, in seconds from this utterance's start, as a new utterance."""
        offset = self.start or 0
        start = round(offset + start, 3)
        end = round(offset + end, 3)
        name = str(Clip(self.path if self.is_clip else self.name, start, end, self.channel))
        return replace(self, name=name, text=text, start=start, end=end, transcript=None)


def cut_recording(
    recording: Utterance, start: float, end: float | None, path: StrPath, line_number: int | None
) -> Utterance:
    """Return `recording` from `start` to `end`. An error names `path` and `line_number`, where the times were read."""
    try:
        name = str(Clip(recording.name, start, end, recording.channel))
    except InputError as error:
        raise InputError(str(error), path, line_number) from None
    return replace(recording, name=name, start=start, end=end)


def build_utterances(recording: Utterance, transcript: Transcript) -> list[Utterance]:
    """Return an utterance of `recording` for each segment of `transcript`, or one for all lines of a plain text."""
    if transcript.format is Format.TEXT:
        text = "\n".join(segment.text for segment in transcript.segments)  # a line break may be what ends a sentence
        return [replace(recording, text=text, transcript=transcript)]
    path = transcript.path or recording.path
    segments = (segment for segment in transcript.segments if segment.text or segment.tier_index is not None)
    utterances = []
    for segment in remove_zero_length(segments, path):
        utterance = replace(
            recording,
            text=segment.text or None,
            speaker=segment.speaker or recording.speaker,
            channel=segment.channel,
            tier=None if segment.tier_index is None else transcript.tier_names[segment.tier_index],
            transcript=transcript._replace(segments=(segment,)),
        )
        if segment.has_times:
            end = None if segment.end == math.inf else segment.end
            utterance = cut_recording(utterance, segment.start, end, path, segment.line_number or None)
        utterances.append(utterance)
    return utterances


def remove_drafts(utterances: list[Utterance], path: StrPath, *, allow_empty: bool = False) -> list[Utterance]:
    """Return the `utterances` of the corpus or file `path` that a person typed, corrected or accepted."""
    checked = [utterance for utterance in utterances if not utterance.is_draft]
    draft_count = len(utterances) - len(checked)
    remedy = "correct each in ELAN or, if it is right, delete its mark on the draft tier"
    if draft_count and not checked and not allow_empty:
        raise InputError(f"holds only untouched drafts ({draft_count:,}); {remedy}", path)
    if draft_count:
        log.warning("%s: left out %s untouched drafts; %s", path, f"{draft_count:,}", remedy)
    return checked
