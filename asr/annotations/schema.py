"""The JSON schema of a `Transcript`. The struct fields are the stored keys, and those with defaults are optional."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from asr.annotations.segment import Format, Phone, Segment, Transcript, Word
from asr.errors import InputError
from asr.support.files import StrPath

_Channel = Annotated[int, msgspec.Meta(ge=1)]


class _Schema(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class _PhoneSchema(_Schema):
    phone: str
    start: float
    end: float


class _WordSchema(_Schema):
    word: str
    start: float
    end: float
    confidence: float = 1.0
    phones: list[_PhoneSchema] = []
    channel: _Channel | None = None
    spelled: bool = False
    display: str | None = None
    speaker: str | None = None


class _SegmentSchema(_Schema):
    text: str
    start: float = 0.0
    end: float | None = None  # the end of the recording, as JSON has no infinity
    words: list[_WordSchema] = []
    speaker: str | None = None
    channel: _Channel | None = None
    is_checked: bool = True
    id: str = ""
    line_number: int = 0
    alias: str = ""
    recording_id: str = ""
    channel_label: str = ""
    tier_index: Annotated[int, msgspec.Meta(ge=0)] | None = None
    subsegments: list[_SegmentSchema] = []
    custom: dict[str, Any] | None = None


class _TranscriptSchema(_Schema):
    schema: Literal["asr-transcript"]
    version: Literal[1]
    segments: list[_SegmentSchema]
    path: str | None = None
    format: Format = Format.TEXT
    tier_names: list[str] = []
    is_word_level: bool = False
    generation: int = 0
    is_unedited: bool = False
    media_offsets: list[tuple[str, float]] = []


def encode_transcript(transcript: Transcript) -> str:
    """Return `transcript` as one line of JSON."""
    fields = transcript._asdict()
    fields["segments"] = [_to_schema(segment) for segment in transcript.segments]
    fields["path"] = transcript.path and str(transcript.path)
    document = msgspec.convert({"schema": "asr-transcript", "version": 1, **fields}, _TranscriptSchema)
    return msgspec.json.encode(document).decode()


def decode_transcript(text: str, path: StrPath | None = None) -> Transcript:
    """Return the transcript that `encode_transcript` wrote as `text`. Errors name `path` and the invalid field."""
    try:
        document = msgspec.json.decode(text, type=_TranscriptSchema)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"is not a valid transcript ({error})", path) from None
    for segment in document.segments:
        if segment.tier_index is not None and segment.tier_index >= len(document.tier_names):
            raise InputError(f"tier_index must be below {len(document.tier_names)}, got {segment.tier_index}", path)
    return Transcript(
        segments=tuple(map(_from_schema, document.segments)),
        path=None if document.path is None else Path(document.path),
        format=document.format,
        tier_names=tuple(document.tier_names),
        is_word_level=document.is_word_level,
        generation=document.generation,
        is_unedited=document.is_unedited,
        media_offsets=tuple(document.media_offsets),
    )


def _to_schema(segment: Segment) -> _SegmentSchema:
    fields = segment._asdict()
    fields["subsegments"] = [_to_schema(subsegment) for subsegment in segment.subsegments]
    if segment.end == math.inf:
        fields["end"] = None
    return msgspec.convert(fields, _SegmentSchema, from_attributes=True)


def _from_schema(stored: _SegmentSchema) -> Segment:
    fields = msgspec.structs.asdict(stored)
    fields["end"] = math.inf if stored.end is None else stored.end
    fields["words"] = tuple(map(_build_word, stored.words))
    fields["subsegments"] = tuple(map(_from_schema, stored.subsegments))
    return Segment(**fields)


def _build_word(stored: _WordSchema) -> Word:
    fields = msgspec.structs.asdict(stored)
    fields["phones"] = tuple(Phone(phone.phone, phone.start, phone.end) for phone in stored.phones)
    return Word(**fields)
