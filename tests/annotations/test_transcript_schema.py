"""The JSON serialization of `Transcript`."""

import json
import math
from dataclasses import astuple
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.annotations import Format, Phone, Segment, Transcript, Word
from asr.annotations.schema import decode_transcript, encode_transcript
from asr.errors import InputError

TEXTS = st.text(max_size=5)
OPTIONAL_TEXTS = st.none() | TEXTS
SECONDS = st.floats(0, 1e6)
CHANNELS = st.none() | st.integers(1, 8)
TIER_NAMES = ("tx@A", "tx@B")


def generate_tuples(items):
    return st.lists(items, max_size=2).map(tuple)


def generate_segments(subsegments):
    phones = generate_tuples(st.builds(Phone, TEXTS, SECONDS, SECONDS))
    words = st.builds(
        Word, TEXTS, SECONDS, SECONDS, st.floats(0, 1), phones, CHANNELS, st.booleans(), OPTIONAL_TEXTS, OPTIONAL_TEXTS
    )
    fields = {
        "text": TEXTS,
        "start": SECONDS,
        "end": SECONDS | st.just(math.inf),
        "words": generate_tuples(words),
        "speaker": OPTIONAL_TEXTS,
        "channel": CHANNELS,
        "is_checked": st.booleans(),
        "id": TEXTS,
        "line_number": st.integers(0, 99),
        "alias": TEXTS,
        "recording_id": TEXTS,
        "channel_label": TEXTS,
        "tier_index": st.none() | st.integers(0, len(TIER_NAMES) - 1),
        "subsegments": subsegments,
        "custom": st.none() | st.dictionaries(TEXTS, TEXTS | st.integers(0, 9), max_size=2),
    }
    assert tuple(fields) == Segment._fields
    return st.builds(Segment, **fields)


TRANSCRIPTS = st.builds(
    Transcript,
    segments=generate_tuples(generate_segments(generate_tuples(generate_segments(st.just(()))))),
    path=st.none() | st.just(Path("é/a.eaf")),
    format=st.sampled_from(Format),
    tier_names=st.just(TIER_NAMES),
    is_word_level=st.booleans(),
    generation=st.integers(0, 9),
    is_unedited=st.booleans(),
    media_offsets=generate_tuples(st.tuples(TEXTS, SECONDS)),
)


def list_word_fields(transcript):
    """Return every field of every word, including `display`, which equality ignores."""
    return [astuple(word) for segment in transcript.segments for word in segment.words]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(TRANSCRIPTS)
def test_any_transcript_round_trips_through_json(transcript):
    decoded = decode_transcript(encode_transcript(transcript))
    assert decoded == transcript
    assert list_word_fields(decoded) == list_word_fields(transcript)


def test_stored_keys_are_stable():
    word = Word("hi", 1.0, 1.5, 0.5, display="Hi!")
    transcript = Transcript([Segment("Hi!", 1.0, 2.0, [word], "anna", is_checked=False), Segment("untimed")])
    stored_word = {"word": "hi", "start": 1.0, "end": 1.5, "confidence": 0.5, "display": "Hi!"}
    assert json.loads(encode_transcript(transcript)) == {
        "schema": "asr-transcript",
        "version": 1,
        "segments": [
            {"text": "Hi!", "start": 1.0, "end": 2.0, "words": [stored_word], "speaker": "anna", "is_checked": False},
            {"text": "untimed", "start": 0.0},
        ],
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 2}, r"\$\.version"),
        ({"segments": [{"text": 1}]}, r"\$\.segments\[0\]\.text"),
        ({"segments": [{"text": "a", "channel": 0}]}, r"\$\.segments\[0\]\.channel"),
        ({"segments": [{"text": "a", "speakr": "b"}]}, "unknown field `speakr`"),
        ({"segments": [{"text": "a", "tier_index": 0}]}, "tier_index must be below 0, got 0"),
    ],
)
def test_invalid_document_error_names_the_file_and_the_field(fields, message):
    text = json.dumps({"schema": "asr-transcript", "version": 1, "segments": []} | fields)
    with pytest.raises(InputError, match=rf"^a\.json: .*{message}"):
        decode_transcript(text, "a.json")
