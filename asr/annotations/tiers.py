"""The tiers of an ELAN file or a TextGrid: selecting those that transcribe the speech, and reading their segments."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

from asr.annotations.parsing import ReadOptions, remove_zero_length
from asr.annotations.segment import Segment, Transcript
from asr.annotations.tier_names import TierError, TierRole, infer_channel, infer_speaker, match_tier_names

log = logging.getLogger(__name__)

_GENERIC_SPEAKER = re.compile(r"(?:speaker|spk|sp|s)?[ _-]?(?:\d+|[a-z])", re.IGNORECASE)
_PHRASE_MARGIN_SECONDS = 0.2
_MIN_SHARED_BOUNDARY_RATIO = 0.8  # two speakers do not start and stop together this often


@dataclass(eq=False)
class Tier:
    name: str
    segments: list[Segment]  # only those that have text
    role: TierRole | None
    speaker: str | None = None  # ELAN's participant
    children: list[Tier] = field(default_factory=list)  # ELAN's dependent tiers
    blanks: list[Segment] = field(default_factory=list)  # segments that are not yet transcribed

    @property
    def explicit_speaker(self) -> str:
        """The participant, or else the part of the name after its @."""
        return self.speaker or self.name.partition("@")[2]


class _Selection(NamedTuple):
    tiers: list[Tier]  # that transcribe the speech
    word_tiers: list[Tier]  # independent tiers whose segments are single words
    blank_tiers: list[Tier]  # whose blanks are to be returned


def read_tiers(
    roots: Sequence[Tier],
    path: Path,
    options: ReadOptions,
    *,
    time_range: tuple[float, float] | None = None,
    allow_ambiguous: bool = False,
) -> Transcript:
    """Return the segments of the transcription tiers among `roots` and their dependents, in order of start time.

    A tier of single words gives one untimed segment or, with several speakers, each speaker's phrases.
    A segment from 0 that fills the file's `time_range` is returned untimed, as the whole recording.
    If several tiers fit equally, `allow_ambiguous` takes the first with a warning instead of raising `TierError`.
    """
    all_tiers = _flatten_tiers(roots)
    if options.tier:
        selection = _select_by_name(roots, path, options.tier, include_blanks=options.include_blanks)
    else:
        selection = _select_by_role(roots, path, include_blanks=options.include_blanks, allow_ambiguous=allow_ambiguous)
    tiers = selection.tiers
    tier_names = tuple(tier.name for tier in all_tiers)
    is_word_level = bool(tiers) and tiers == selection.word_tiers

    # Several speakers' words may overlap, so they cannot form one text. But words never segment audio for recognition.
    if is_word_level and (options.include_blanks or len({infer_speaker(tier.name) for tier in tiers}) == 1):
        text = " ".join(word.text for word in sort_segments(word for tier in tiers for word in tier.segments))
        return Transcript([Segment(text, tier_index=all_tiers.index(tiers[0]))], tier_names=tier_names)

    segments = []
    for tier in tiers:
        tier_segments = _join_phrases(tier.segments, time_range) if is_word_level else tier.segments
        segments += _label_segments(tier_segments, tier, all_tiers.index(tier), time_range, path)
    for tier in selection.blank_tiers:
        used_intervals = {(segment.start, segment.end, segment.channel) for segment in segments}  # tiers may share them
        blanks = _label_segments(tier.blanks, tier, all_tiers.index(tier), time_range, path)
        segments += [blank for blank in blanks if (blank.start, blank.end, blank.channel) not in used_intervals]
    segments.sort(key=lambda segment: segment.start)
    return Transcript(segments, tier_names=tier_names, is_word_level=is_word_level)


def sort_segments(segments: Iterable[Segment]) -> list[Segment]:
    return sorted(segments, key=lambda segment: (segment.start, segment.end, segment.text))


def are_single_words(segments: Sequence[Segment]) -> bool:
    """Return whether most of `segments` have no space in their text."""
    return 2 * sum(" " in segment.text for segment in segments) < len(segments)


def _label_segments(
    segments: Iterable[Segment], tier: Tier, tier_index: int, time_range: tuple[float, float] | None, path: Path
) -> list[Segment]:
    """Return the `segments` that have a length, with the speaker, the channel and the index of `tier`."""
    speaker = tier.speaker or infer_speaker(tier.name)
    channel = infer_channel(tier.name)
    labelled = []
    for segment in remove_zero_length(segments, path):
        is_whole_recording = segment.start == 0 and (segment.start, segment.end) == time_range
        end = math.inf if is_whole_recording else segment.end
        labelled.append(segment._replace(end=end, speaker=speaker, channel=channel, tier_index=tier_index))
    return labelled


def _join_phrases(words: Sequence[Segment], time_range: tuple[float, float] | None) -> list[Segment]:
    """Join `words` up to each pause, with a margin of silence that stays inside the file's `time_range`."""
    max_end = time_range[1] if time_range else math.inf
    phrases: list[Segment] = []
    for word in words:
        start = round(max(word.start - _PHRASE_MARGIN_SECONDS, 0), 6)
        end = round(min(word.end + _PHRASE_MARGIN_SECONDS, max_end), 6)
        if phrases and start < phrases[-1].end:
            phrases[-1] = Segment(f"{phrases[-1].text} {word.text}", phrases[-1].start, end)
        else:
            phrases.append(Segment(word.text, start, end))
    return phrases


def _select_by_name(roots: Sequence[Tier], path: Path, query: str, *, include_blanks: bool) -> _Selection:
    all_tiers = _flatten_tiers(roots)
    all_names = [tier.name for tier in all_tiers]
    names = match_tier_names(query, all_names)
    if not names:
        raise TierError(f"has no tier named '{query}'; give --tier one of: {', '.join(all_names)}", path)
    named_tiers = [tier for tier in all_tiers if tier.name in names]
    tiers = [tier for tier in named_tiers if tier.segments]
    word_tiers = [tier for tier in tiers if tier in roots and (tier.role is TierRole.WORDS or _is_continuous(tier))]
    return _Selection(tiers, word_tiers, named_tiers if include_blanks else [])


def _select_by_role(roots: Sequence[Tier], path: Path, *, include_blanks: bool, allow_ambiguous: bool) -> _Selection:
    tiers, ties = _find_candidates(roots)
    word_tiers = [tier for tier in tiers if tier in roots and tier.role is TierRole.WORDS]
    sentence_tiers = [tier for tier in tiers if tier not in word_tiers]
    if not word_tiers or any(tier.role is TierRole.TEXT for tier in sentence_tiers):
        tiers, parallel_ties = _remove_parallel_tiers(sentence_tiers)
        ties += parallel_ties
    else:
        tiers = word_tiers
    blank_tiers = _find_blank_tiers(roots, tiers) if include_blanks else []

    all_tiers = _flatten_tiers(roots)
    nonempty_names = [tier.name for tier in all_tiers if tier.segments]
    remedy = f"name the transcript's tier with --tier, from: {', '.join(nonempty_names)}"
    if ties and not allow_ambiguous:
        raise TierError(f"it is not clear whether {ties[0]} holds the speech; {remedy}", path)
    if nonempty_names and not tiers and not blank_tiers:
        raise TierError(f"its tiers seem only to describe the speech; {remedy}", path)
    if ties:
        log.warning("%s: took the first of each (%s), as they are cut alike; %s", path, "; ".join(ties), remedy)
    _warn_of_possible_translations(tiers, all_tiers, path)
    return _Selection(tiers, word_tiers, blank_tiers)


def _is_continuous(tier: Tier) -> bool:
    """Return whether `tier` holds the words or phones of continuous speech, as opposed to isolated words."""
    adjacent_count = sum(previous.end == segment.start for previous, segment in pairwise(tier.segments))
    return are_single_words(tier.segments) and 2 * adjacent_count >= len(tier.segments)


def _iter_levels(tiers: Sequence[Tier]) -> Iterator[Sequence[Tier]]:
    """Yield `tiers`, then their children, then their grandchildren, and so on."""
    while tiers:
        yield tiers
        tiers = [child for tier in tiers for child in tier.children]


def _flatten_tiers(roots: Sequence[Tier]) -> list[Tier]:
    """Return `roots` and their descendants in breadth-first order."""
    return [tier for level in _iter_levels(roots) for tier in level]


def _find_candidates(roots: Sequence[Tier]) -> tuple[list[Tier], list[str]]:
    """Return, for each root, its highest tiers that are named as text, or else that hold speech; and any ties."""
    candidates = []
    ties = []
    for root in roots:
        for level in _iter_levels([root]):
            tiers = [tier for tier in level if tier.role is TierRole.TEXT and tier.segments]
            if tiers:
                break
        else:
            tiers = _find_highest_speech_tiers([root])
        if len({tier.explicit_speaker for tier in tiers}) < len(tiers):
            ties.append(" or ".join(tier.name for tier in tiers))
        candidates += tiers
    return candidates, ties


def _find_highest_speech_tiers(tiers: list[Tier]) -> list[Tier]:
    """Return `tiers`, with each one that only segments or numbers the recording replaced by its dependents."""
    if any(tier.role is TierRole.TEXT for tier in tiers):  # that tier is still empty, and its siblings describe it
        tiers = [tier for tier in tiers if tier.role in (TierRole.TEXT, TierRole.WORDS)]
    speech_tiers = []
    for tier in tiers:
        if tier.role is TierRole.DESCRIPTION:
            continue
        if tier.segments and tier.role is not TierRole.LABEL:
            speech_tiers.append(tier)
        else:
            speech_tiers += _find_highest_speech_tiers(tier.children)
    return speech_tiers


def _remove_parallel_tiers(tiers: list[Tier]) -> tuple[list[Tier], list[str]]:
    """Of `tiers` that annotate the same speech, keep the one named as text, or else the coarsest. Also return ties."""
    kept: list[Tier] = []
    ties = []
    for tier in sorted(tiers, key=lambda tier: (tier.role is not TierRole.TEXT, len(tier.segments))):
        primary = next((other for other in kept if _is_parallel(tier, other)), None)
        if primary is None:
            kept.append(tier)
        elif primary.role is not TierRole.TEXT or tier.role is TierRole.TEXT:
            ties.append(f"{primary.name} or {tier.name}")
    return kept, ties


def _is_parallel(tier: Tier, primary: Tier) -> bool:
    """Return whether `tier` annotates the same speech as `primary`, judging by speakers and segment boundaries."""
    if infer_channel(tier.name) != infer_channel(primary.name):
        return False
    if tier.explicit_speaker and primary.explicit_speaker:
        if tier.explicit_speaker != primary.explicit_speaker:
            return False
        if tier.role is not TierRole.TEXT:
            return True
    if _GENERIC_SPEAKER.fullmatch(tier.name):
        return False
    coarse, fine = sorted((primary.segments, tier.segments), key=len)
    starts = {round(segment.start, 2) for segment in fine}
    ends = {round(segment.end, 2) for segment in fine}
    shared_count = sum(round(segment.start, 2) in starts and round(segment.end, 2) in ends for segment in coarse)
    return shared_count >= _MIN_SHARED_BOUNDARY_RATIO * len(coarse)


def _find_blank_tiers(roots: Sequence[Tier], selected: list[Tier]) -> list[Tier]:
    """Return, for each root, its `selected` tiers, or else the empty tier on which a transcript would be typed."""
    blank_tiers = []
    for root in roots:
        if root.role is TierRole.DESCRIPTION:
            continue
        subtree = _flatten_tiers([root])
        empty_tiers = [
            tier
            for tier in subtree
            if tier.blanks and not tier.segments and tier.role not in (TierRole.DESCRIPTION, TierRole.LABEL)
        ]
        empty_tiers.sort(key=lambda tier: tier.role is not TierRole.TEXT)
        blank_tiers += [tier for tier in subtree if tier in selected] or empty_tiers[:1]
    return blank_tiers


def _warn_of_possible_translations(selected: list[Tier], all_tiers: list[Tier], path: Path) -> None:
    """Warn of each `selected` tier with no role whose intervals are also on an empty tier, which it may translate."""
    empty_tiers = [tier for tier in all_tiers if not tier.segments and tier.role in (None, TierRole.TEXT)]
    for tier, empty_tier in product(selected, empty_tiers):
        if tier.role is not None or empty_tier in _flatten_tiers([tier]):
            continue
        blank_intervals = {(blank.start, blank.end) for blank in empty_tier.blanks}
        if all((segment.start, segment.end) in blank_intervals for segment in tier.segments):
            problem = f"took {tier.name} for the speech, though {empty_tier.name} has the same segments and is empty"
            log.warning("%s: %s; if that is wrong, name the transcript's tier with --tier", path, problem)
