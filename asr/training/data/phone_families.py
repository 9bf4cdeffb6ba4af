"""Phone families: phones that differ only in an accent, a tone or a stress mark, such as `a á à` or `AH0 AH1`.

The phones of a family share their decision tree roots.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np

from asr.acoustic.phones import WORD_POSITION_COUNT
from asr.acoustic.transcripts import IndexedTranscripts
from asr.lexicon.graphemes import strip_accents

_MIN_TONAL_FRACTION = 0.05  # Mboshi is far above this, and Russian, with й and ё, far below
_TONE_MARKS = "0123456789⁰¹²³⁴⁵⁶⁷⁸⁹˥˦˧˨˩"  # the suffixes with which lexicons mark tone or stress


def split_accent(phone: str) -> tuple[str, str]:
    """Return the base and the marks of `phone`: `á` is `a` with an acute, and `AH0` is `AH` with `0`.

    A phone that consists only of digits has no marks.
    """
    toneless = phone.rstrip(_TONE_MARKS) or phone
    base = strip_accents(toneless)
    marks = set(unicodedata.normalize("NFD", toneless)) - set(unicodedata.normalize("NFD", base))
    return base, "".join(sorted(marks)) + phone[len(toneless) :]


def assign_family_ids(phones: Sequence[str]) -> list[int]:
    """Return an id for each of `phones`. Phones with the same base have the same id."""
    family_ids: dict[str, int] = {}
    return [family_ids.setdefault(split_accent(phone)[0], len(family_ids)) for phone in phones]


def may_mark_tones(transcripts: IndexedTranscripts) -> bool:
    """Return whether many phones in the words of `transcripts` are not the most frequent of their family.

    This enables pitch features, which do no harm if the marks turn out not to be tones.
    """
    counts = np.bincount(transcripts.pronunciations.symbols // WORD_POSITION_COUNT, minlength=len(transcripts.phones))
    family_max_counts = np.zeros_like(counts)
    np.maximum.at(family_max_counts, assign_family_ids(transcripts.phones), counts)
    return bool(family_max_counts.sum() < (1 - _MIN_TONAL_FRACTION) * counts.sum())
