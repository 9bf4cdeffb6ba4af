"""The records that hold transcripts, whether they were read from a file, aligned or recognized.

`Segment` follows Lhotse's `SupervisionSegment`. All times are in seconds.
"""

import math
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self


@dataclass(frozen=True)
class Phone:
    phone: str
    start: float
    end: float


@dataclass(frozen=True)
class Word:
    """A timed word."""

    word: str  # as the lexicon spells it
    start: float
    end: float
    confidence: float = 1.0  # in [0, 1]; 1 if the source gives none
    phones: tuple[Phone, ...] = ()
    channel: int | None = None  # 1-based, where a recording's channels were recognized separately
    spelled: bool = False  # whether it is out of vocabulary, and an open vocabulary spelled it from its phones
    # The display form, with case and punctuation. None means `word`, and "" that an earlier word's form covers it.
    display: str | None = field(default=None, compare=False, repr=False)
    speaker: str | None = field(default=None, repr=False)

    @property
    def text(self) -> str:
        """The display form."""
        return self.word if self.display is None else self.display

    @property
    def midpoint(self) -> float:
        return (self.start + self.end) / 2


class Segment(NamedTuple):
    """Text with its interval of a recording: an utterance, a sentence, a subtitle cue or an annotation.

    The default interval is the whole recording. This is a tuple because scoring builds one for every input line.
    """

    text: str
    start: float = 0.0
    end: float = math.inf
    words: Sequence[Word] = ()  # empty unless word times are known
    speaker: str | None = None
    channel: int | None = None  # 1-based
    is_checked: bool = True  # False for recognized text that no person has corrected or accepted
    id: str = ""
    line_number: int = 0  # 1-based, in the source file
    alias: str = ""  # a second id, where a row has both a path and an id
    recording_id: str = ""  # set only if the segment is a part or a channel of a named recording
    channel_label: str = ""  # the channel field of a CTM or STM line, in lower case
    tier_index: int | None = None  # in `Transcript.tier_names`
    subsegments: Sequence[Segment] = ()  # the cues or lines that `text` joins
    custom: Mapping[str, Any] | None = None  # the cells of a table row or a JSON object, by column

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def midpoint(self) -> float:
        return (self.start + self.end) / 2

    @property
    def has_times(self) -> bool:
        return self.start != 0 or self.end != math.inf

    @property
    def recording(self) -> str:
        """The id of the recording. A segment with no `recording_id` is a recording by itself."""
        return self.recording_id or self.id

    @property
    def confidence(self) -> float:
        """The mean confidence of `words`, which must not be empty."""
        return sum(word.confidence for word in self.words) / len(self.words)

    def shift_times(self, offset: float, limit: float | None = None) -> Self:
        """Return the segment with `offset` added to its times and its words', and no time later than `limit`."""
        limit = math.inf if limit is None else limit
        words = []
        for word in self.words:
            phones = tuple(replace(phone, **_shift_interval(phone, offset, limit)) for phone in word.phones)
            words.append(replace(word, phones=phones, **_shift_interval(word, offset, limit)))
        return self._replace(words=words, **_shift_interval(self, offset, limit))


def _shift_interval(interval: Segment | Word | Phone, offset: float, limit: float) -> dict[str, Any]:
    return {"start": round(min(interval.start + offset, limit), 6), "end": round(min(interval.end + offset, limit), 6)}


class Format(StrEnum):
    """A file format. `asr.annotations.registry` has the signature and the reader of each."""

    AUDACITY = "audacity"
    CTM = "ctm"
    ELAN = "elan"
    JSON = "json"  # Whisper's or a vendor's output, or a list of rows
    JSON_LINES = "json-lines"
    LIFT = "lift"
    MARKUP = "markup"  # RTF, PDF, CHAT and other structured text that has no reader
    PLAIN_TABLE = "plain-table"  # a table whose header is missing or names no path, id or start
    RTTM = "rttm"
    STM = "stm"
    SUBTITLES = "subtitles"
    TABLE = "table"
    TEXT = "text"
    TEXTGRID = "textgrid"
    XML = "xml"


class Transcript(NamedTuple):
    """The segments of one transcript file, with the metadata of the file."""

    segments: Sequence[Segment]
    path: Path | None = None
    format: Format = Format.TEXT
    tier_names: Sequence[str] = ()  # all tiers of an ELAN file or a TextGrid
    is_word_level: bool = False  # whether the segments were joined from a tier of single words
    generation: int = 0  # how many times `asr` has filled in this ELAN file
    is_unedited: bool = False  # whether `asr` created this ELAN file and no annotation has changed since
    # The name of each media file that an ELAN file links, and the offset of its clock from the segments' times.
    media_offsets: Sequence[tuple[str, float]] = ()

    @property
    def is_checked(self) -> bool:
        """Whether a person typed, corrected or accepted every segment."""
        return all(segment.is_checked for segment in self.segments)
