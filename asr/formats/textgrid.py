"""Praat's TextGrid, with the tiers `words` and `phones` for each speaker and channel."""

from collections.abc import Collection, Iterable

from praatio.utilities.textgrid_io import getTextgridAsStr

from asr.annotations import Segment
from asr.formats.timeline import TierKey, assign_tiers
from asr.support.escaping import remove_control_characters


def format_textgrid(segments: Iterable[Segment], duration_seconds: float) -> str:
    """Return the text of a TextGrid that spans a recording of `duration_seconds`."""
    tiers = assign_tiers(segments)
    intervals = {}
    for key, tier in tiers.items():
        prefix = _get_tier_prefix(key, tiers)
        words = [word for segment in tier for word in segment.words]
        phones = [phone for word in words for phone in word.phones]
        intervals[f"{prefix}words"] = [(word.start, word.end, word.word) for word in words]
        intervals[f"{prefix}phones"] = [(phone.start, phone.end, phone.phone) for phone in phones]
    last_end = max((entries[-1][1] for entries in intervals.values() if entries), default=0.001)
    span = {"xmin": 0.0, "xmax": max(duration_seconds, last_end)}
    records = [
        {"class": "IntervalTier", "name": name, "entries": entries} | span for name, entries in intervals.items()
    ]
    text = getTextgridAsStr({"tiers": records} | span, "long_textgrid", includeBlankSpaces=True)
    return remove_control_characters(text)


def _get_tier_prefix(key: TierKey, keys: Collection[TierKey]) -> str:
    """Return what tells this tier from the others, as Montreal Forced Aligner writes it: `Anna - `, or nothing."""
    parts = []
    if key.speaker and any(other.speaker != key.speaker for other in keys):
        parts.append(key.speaker)
    if key.channel and any(other.channel != key.channel for other in keys if other.speaker == key.speaker):
        parts.append(f"channel {key.channel}")
    if key.number > 1:
        parts.append(f"({key.number})")
    return f"{' '.join(parts)} - " if parts else ""
