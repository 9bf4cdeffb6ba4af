"""The results for a recording's utterances as tiers of segments, with times from the start of the recording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from asr.alignment.aligned_text import AlignedText
from asr.annotations import Segment, Word
from asr.corpus import Utterance
from asr.decoder.results import Result
from asr.text.breaks import PHRASE_PAUSE_SECONDS
from asr.text.tokenizer import join_words

# An utterance and what was recognized or aligned in it. The result's times count from the utterance's start.
type UtteranceResult = tuple[Utterance, Result]


class TierKey(NamedTuple):
    speaker: str | None
    channel: int | None
    number: int  # from 1: a tier cannot hold two segments at once, so an overlapping one opens another


def collect_segments(results: Iterable[UtteranceResult]) -> list[Segment]:
    """Return the segments of all `results`, with their speakers and channels, at their times in the recording."""
    segments = []
    for utterance, result in results:
        is_checked = isinstance(result, AlignedText) and not utterance.is_draft
        for segment in result.sentences() if isinstance(result, AlignedText) else _split_phrases(utterance, result):
            # The utterance's speaker cannot be the speaker of both sides of a call.
            speaker = segment.speaker or (None if segment.channel else utterance.speaker)
            channel = segment.channel or utterance.channel
            labelled = segment._replace(speaker=speaker, channel=channel, is_checked=is_checked)
            segments.append(labelled.shift_times(utterance.start or 0.0, utterance.end))
    return segments


def assign_tiers(segments: Iterable[Segment]) -> dict[TierKey, list[Segment]]:
    """Divide `segments` by speaker and channel, so that each tier's are in order and do not overlap."""
    tiers: dict[TierKey, list[Segment]] = defaultdict(list)
    for segment in sorted(segments, key=lambda segment: segment.start):
        for number in count(1):
            tier = tiers[TierKey(segment.speaker, segment.channel, number)]
            if not tier or tier[-1].end <= segment.start:
                tier.append(segment)
                break
    keys = sorted(tiers, key=lambda key: (key.speaker or "", key.channel or 0, key.number))
    return {key: tiers[key] for key in keys} or {TierKey(None, None, 1): []}


def _split_phrases(utterance: Utterance, result: Result) -> Iterator[Segment]:
    """Cut recognized words at pauses. A segment that a person cut stays whole, even if it has no words."""
    words_by_channel = result.group_words_by_channel()
    if utterance.tier and utterance.start is not None and utterance.end and not any(words_by_channel):
        yield Segment(_join_words(result.words), 0.0, utterance.end - utterance.start, result.words)
        return
    for channel, words in words_by_channel.items():
        phrases: list[list[Word]] = []
        for word in words:
            if not phrases or word.start - phrases[-1][-1].end >= PHRASE_PAUSE_SECONDS:
                phrases.append([])
            phrases[-1].append(word)
        for phrase in phrases:
            yield Segment(_join_words(phrase), phrase[0].start, phrase[-1].end, phrase, channel=channel)


def _join_words(words: Iterable[Word]) -> str:
    return join_words(word.word for word in words)
