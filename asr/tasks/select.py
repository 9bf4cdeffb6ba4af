"""Active learning by least confidence: selecting the untranscribed speech that is most worth transcribing."""

import logging
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from asr.annotations import Segment, Word
from asr.audio import is_pipe
from asr.corpus import Paths, Utterance, find_recordings
from asr.decoder.results import Result
from asr.errors import InputError
from asr.features.pauses import find_best_pause
from asr.features.vad import MAX_SEGMENT_SECONDS
from asr.recognizer import Recognizer
from asr.support.arguments import check_argument_types
from asr.support.progress import ProgressCallback, ignore_progress
from asr.tasks.outcomes import filter_successes

log = logging.getLogger(__name__)

# A long recording is offered in segments of this duration.
_MIN_DRAFT_SECONDS = 6
_MAX_DRAFT_SECONDS = 20
_PADDING_SECONDS = 0.5


class Draft(NamedTuple):
    """A manifest row to transcribe, whose text is the hypothesis, with the recognized segment."""

    utterance: Utterance
    segment: Segment

    @property
    def confidence(self) -> float:
        return self.segment.confidence


@check_argument_types
def select(
    inputs: Paths, recognizer: Recognizer, *, minutes: float, progress: ProgressCallback = ignore_progress
) -> list[Draft]:
    """Return up to `minutes` of speech to transcribe, lowest confidence first.

    `inputs` are audio files, directories or corpora.
    """
    if not 0 < minutes < math.inf:
        raise InputError(f"minutes must be a number above 0, got {minutes:g}")
    recordings = find_recordings(inputs)
    if any(is_pipe(recording.path) for recording in recordings):
        raise InputError("a pipe cannot be listed for transcribing; save its audio to a file")
    recordings = _get_candidates(recordings)
    results = filter_successes(recordings, recognizer.recognize_all(recordings), "Recognizing", progress)
    drafts = [draft for recording, result in results for draft in create_drafts(recording, result)]
    if not drafts:
        raise InputError("no words were recognized in these recordings; check the inputs and -m")
    selected = select_by_confidence(drafts, 60 * minutes)
    durations = [draft.segment.duration for draft in drafts]
    if not selected:
        raise InputError(f"minutes={minutes:g} is less than the shortest recording, {min(durations):.1f} s; raise it")
    selected_minutes = sum(draft.segment.duration for draft in selected) / 60
    counts = f"{len(selected):,} of {len(drafts):,} recordings"
    log.info(f"Chose {counts}: {selected_minutes:,.1f} of {sum(durations) / 60:,.1f} minutes.")
    return selected


def _get_candidates(utterances: list[Utterance]) -> list[Utterance]:
    """Return the `utterances` that have no text or only an untouched draft.

    If there are none, those of a manifest or of plain transcripts are ranked anyway, for review.
    """
    untranscribed = [utterance for utterance in utterances if utterance.is_draft or not utterance.text]
    if untranscribed:
        if transcribed_count := len(utterances) - len(untranscribed):
            log.info("Skipped %s recordings or segments that have transcripts already.", f"{transcribed_count:,}")
        return untranscribed
    if any(utterance.tier for utterance in utterances):
        raise InputError("every segment has a transcript already; cut more segments, or name other recordings")
    log.warning("All %s of these recordings have transcripts already, which are ignored.", f"{len(utterances):,}")
    return utterances


def select_by_confidence(drafts: Sequence[Draft], budget_seconds: float) -> list[Draft]:
    """Take `drafts` in order of increasing confidence, skipping those that exceed the remaining `budget_seconds`."""
    selected = []
    for draft in sorted(drafts, key=lambda draft: draft.confidence):
        if draft.segment.duration <= budget_seconds:
            selected.append(draft)
            budget_seconds -= draft.segment.duration
    return selected


def create_drafts(recording: Utterance, result: Result) -> Iterator[Draft]:
    """Yield a draft for each channel of `result` that has words. A long recording is split at its longest pauses."""
    for channel, words in result.group_words_by_channel().items():
        if not words:
            continue
        utterance = replace(recording, channel=channel, name=f"{recording.name}#{channel}") if channel else recording
        channel_result = replace(result, words=tuple(words))
        if result.seconds <= MAX_SEGMENT_SECONDS:
            segment = Segment(channel_result.text, 0.0, result.seconds, words, is_checked=False)
            yield Draft(replace(utterance, text=segment.text), segment)
        else:
            yield from _split_into_drafts(utterance, channel_result)


def _split_into_drafts(recording: Utterance, result: Result) -> Iterator[Draft]:
    words = result.words
    offset = recording.start or 0
    midpoints = [0.0, *((left.end + right.start) / 2 for left, right in pairwise(words)), result.seconds]
    for first, stop in pairwise(_find_split_indices(words)):
        start = max(midpoints[first], words[first].start - _PADDING_SECONDS)
        end = min(midpoints[stop], words[stop - 1].end + _PADDING_SECONDS)
        text = replace(result, words=words[first:stop]).text
        clip = replace(recording, text=text, start=round(offset + start, 2), end=round(offset + end, 2))
        segment = Segment(text, start, end, words[first:stop], is_checked=False)
        yield Draft(replace(clip, name=f"{recording.name}@{clip.start}"), segment)


def _find_split_indices(words: Sequence[Word]) -> Iterator[int]:
    """Yield the index of the first word of each draft, followed by `len(words)`.

    A draft ends at the longest pause that gives it a duration from `_MIN_DRAFT_SECONDS` to `_MAX_DRAFT_SECONDS`. If
    there is no such pause, it takes all the words that fit, and at least one.
    """
    end_times = [word.end for word in words]
    pauses = [right.start - left.end for left, right in pairwise(words)] + [math.inf]
    first_index = 0
    while first_index < len(words):
        yield first_index
        start_time = words[first_index].start
        max_time = start_time + _MAX_DRAFT_SECONDS
        last_index = find_best_pause(end_times, pauses, start_time + _MIN_DRAFT_SECONDS, max_time)
        first_index = max(bisect_right(end_times, max_time), first_index + 1) if last_index is None else last_index + 1
    yield len(words)
