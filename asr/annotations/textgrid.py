"""Praat's TextGrid, in its long or short text form."""

import logging
import re
from collections.abc import Iterator

from asr.annotations.parsing import ReadOptions, TextFile
from asr.annotations.praat_trigraphs import decode_trigraphs
from asr.annotations.segment import Segment, Transcript
from asr.annotations.tier_names import TierRole, infer_role
from asr.annotations.tiers import Tier, read_tiers
from asr.errors import InputError

log = logging.getLogger(__name__)

# Praat reads only quoted strings and free-standing numbers. The rest, and what follows "!" on a line, is a comment.
_VALUE = re.compile(r'"((?:[^"]|"")*+)"|![^\n]*|(?<![^\s=])([-+]?\.?\d[\d.eE+-]*+)(?!\S)')
_SILENCE_LABELS = ("", "sil", "sp", "<sil>", "<eps>", "<p:>")


def read_textgrid(file: TextFile, options: ReadOptions) -> Transcript:
    values = (match[2] or match[1].replace('""', '"') for match in _VALUE.finditer(file.text) if match.lastindex)
    try:
        if not next(values).startswith("ooTextFile") or next(values) != "TextGrid":
            raise ValueError
        time_range = float(next(values)), float(next(values))
        tier_count = int(next(values, 0))
        tiers = [_parse_tier(values) for _ in range(tier_count)]
    except StopIteration, ValueError:
        raise InputError("is not a whole TextGrid; open it in Praat and save it as a text file", file.path) from None

    # Empty intervals are pauses, and one speaker's pauses hold the others' speech. So they count as blanks only if
    # nothing is transcribed yet and a single tier is segmented.
    speech_tiers = [tier for tier in tiers if tier.role is not TierRole.DESCRIPTION]
    has_text = any(tier.segments for tier in speech_tiers)
    segmented_tiers = [tier for tier in speech_tiers if len(tier.blanks) > 1 and not has_text]
    for tier in tiers:
        if segmented_tiers != [tier]:
            tier.blanks = []
    if len(segmented_tiers) > 1 and options.include_blanks:
        remedy = "to keep its cuts and speakers, put a mark such as x in each interval of speech"
        log.warning("%s: its speech cannot be told from its pauses, so it is skipped; %s", file.path, remedy)
    return read_tiers(tiers, file.path, options, time_range=time_range, allow_ambiguous=True)


def _parse_tier(values: Iterator[str]) -> Tier:
    """Consume one tier from `values`. A point tier gives no segments."""
    tier_class, name, _, _, row_count = [next(values) for _ in range(5)]
    row_length = 3 if tier_class == "IntervalTier" else 2
    rows = [[next(values) for _ in range(row_length)] for _ in range(int(row_count))]
    segments = [Segment(_decode_label(row[2]), float(row[0]), float(row[1])) for row in rows if len(row) == 3]
    name = decode_trigraphs(name)
    role = infer_role(name)
    if role is TierRole.PHONETIC:  # in Praat such a tier holds single phones
        role = TierRole.DESCRIPTION
    speech = [segment for segment in segments if segment.text not in _SILENCE_LABELS]
    return Tier(name.strip(), speech, role, blanks=[segment for segment in segments if not segment.text])


def _decode_label(label: str) -> str:
    return " ".join(decode_trigraphs(label).split())  # in this order, as some trigraphs end in a space
