"""Detects whether lines are plain text or Kaldi's `id text`. A line such as `a cat` could be either."""

import re

from asr.annotations import Segment
from asr.annotations.parsing import enumerate_content_lines
from asr.errors import InputError
from asr.scoring.ids import looks_like_id, normalize_id
from asr.scoring.loading import remove_header
from asr.scoring.transcript_set import TranscriptSet
from asr.text.tokenizer import tokenize_transcript

TAB_HINT = "if the first words are ids, put a tab after each"
_MIN_NONCONSECUTIVE_IDS = 5  # fewer sentences than this could each start with a different number by chance
_MAX_ID_DIGITS = 19


def detect_ids(transcripts: TranscriptSet, other: TranscriptSet) -> TranscriptSet:
    """Return `transcripts` parsed as `id text` if their first words look like ids or are ids of `other`.

    Otherwise, or if they are not plain lines, return them unchanged.
    """
    segments = parse_id_lines(transcripts.lines)
    if not (segments and (_have_id_format(segments, transcripts) or _match_any_id(segments, other))):
        return transcripts
    if all(re.search("[,;|]", segment.id) for segment in segments):
        problem = "looks like CSV without a header; start it with a row that names id and text"
        raise InputError(problem, transcripts.path)
    return TranscriptSet(transcripts.path, segments, kind="id text")


def parse_id_lines(lines: list[str]) -> list[Segment]:
    """Return a segment for each content line of `lines`, with its first word as the id."""
    segments = []
    for line_number, line in enumerate_content_lines(lines):
        first_word = line.split(maxsplit=1)[0]
        segments.append(Segment(line[len(first_word) :], id=first_word, line_number=line_number))
    return remove_header(segments)


def may_have_ids(segments: list[Segment]) -> bool:
    """Return whether there are several `segments`, their ids are distinct, and any has text after its id."""
    is_distinct = len({segment.id for segment in segments}) == len(segments)
    return len(segments) > 1 and is_distinct and any(segment.text.strip() for segment in segments)


def _have_id_format(segments: list[Segment], transcripts: TranscriptSet) -> bool:
    """Return whether the ids of `segments` mostly look like ids, or are numbers that enumerate the lines."""
    if 2 * sum(looks_like_id(segment.id) for segment in segments) > len(segments):
        return True
    ids = [segment.id.rstrip(".:)") for segment in segments]
    if not all(name.isdecimal() and len(name) <= _MAX_ID_DIGITS for name in ids):
        return False
    words = " ".join(segment.text for segment in segments).split()
    numbers = set(map(int, ids))
    is_distinct = len(numbers) == len(ids)
    is_consecutive = max(numbers) - min(numbers) + 1 == len(numbers) > 1
    is_serial = is_consecutive or any(re.match("0.", name) for name in ids)
    if not all(map(str.isdecimal, words)):
        return is_serial or (is_distinct and len(ids) >= _MIN_NONCONSECUTIVE_IDS)
    if words and is_serial and is_distinct:
        problem = f"the first numbers could be ids or speech; {TAB_HINT}, and if not, add ids"
        raise InputError(problem, transcripts.path)
    return False


def _match_any_id(segments: list[Segment], other: TranscriptSet) -> bool:
    """Return whether the id of any of `segments` is an id, an alias or a recording name of `other`."""
    other_texts = {
        normalize_id(name): segment.text
        for segment in other.segments
        for name in (segment.recording, segment.id, segment.alias)
    }
    for segment in segments if other_texts else ():
        other_text = other_texts.get(normalize_id(segment.id))
        if other_text is None:
            continue
        # The transcript of hello.wav may start with "hello". That word is an id only if the line then repeats it.
        id_words = tokenize_transcript(segment.id)
        other_words = tokenize_transcript(other_text)
        if other_words[:1] != id_words or tokenize_transcript(segment.text)[:1] == id_words != other_words[1:2]:
            return True
    return False
