"""Matching of utterance ids, which one system may write as paths and another as base names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from asr.audio import AUDIO_SUFFIXES
from asr.support.escaping import unescape_name

_MAX_LISTED_IDS = 5

# sclite's speaker-utterance, or LibriSpeech's speaker-chapter-utterance. Other ids of three parts are ambiguous.
_ID_WITH_SPEAKER = re.compile(r"([^\W_]+)[-_][^\W\d_]*\d+|(\d+)-\d+-\d{4}")
_ID_FEATURE = re.compile(r"[^\W_]_|\d|\w[/\\].*[/\\]")
_NUMBER_IN_PROSE = re.compile(r"\W*\d+([.,:/]\d+)*(st|nd|rd|th|'?s|[ap]m|(-[a-z]{3,})+)?\W*", re.IGNORECASE)

type PathParts = tuple[str, ...]


class IdMatch(NamedTuple):
    indices: dict[int, int]  # the hypothesis index of each matched reference index, in ascending order of the latter
    missing_ids: list[str]  # references with no hypothesis
    extra_ids: list[str]  # hypotheses with no reference


def strip_audio_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in AUDIO_SUFFIXES else name


def normalize_id(utterance_id: str) -> str:
    """Return `utterance_id` case-folded, without directories and without an audio suffix."""
    return _split_casefolded_path(utterance_id)[-1]


def infer_speakers(ids: Sequence[str]) -> list[str]:
    """Return the speaker prefix of each of `ids`, or an empty list unless all have one and they form several groups."""
    speakers = []
    for utterance_id in ids:
        match = _ID_WITH_SPEAKER.fullmatch(utterance_id)
        if not match:
            return []
        speakers.append(match[1] or match[2])
    return speakers if 2 <= len(set(speakers)) <= len(ids) / 2 else []


def looks_like_id(word: str) -> bool:
    """Return True for `utt1`, `a_b`, `19-198-0001` and `x.wav`, and False for words and numbers such as `3rd`."""
    return strip_audio_suffix(word) != word or bool(_ID_FEATURE.search(word) and not _NUMBER_IN_PROSE.fullmatch(word))


def match_ids(reference_ids: Sequence[str], hypothesis_ids: Sequence[str]) -> IdMatch:
    """Pair `reference_ids` with `hypothesis_ids`. The ids of each side must be distinct.

    Equal ids pair first. Of the rest, two pair if one is a path suffix of the other and no third id has that suffix.
    """
    if reference_ids == hypothesis_ids:
        return IdMatch(dict(enumerate(range(len(reference_ids)))), [], [])
    hypothesis_indices = {name: index for index, name in enumerate(hypothesis_ids)}
    matches = {name: name for name in reference_ids if name in hypothesis_indices}
    for split_path in (_split_path, _split_casefolded_path):
        matches |= _match_path_suffixes(*_list_unmatched(reference_ids, hypothesis_ids, matches), split_path)
    indices = {index: hypothesis_indices[matches[name]] for index, name in enumerate(reference_ids) if name in matches}
    return IdMatch(indices, *_list_unmatched(reference_ids, hypothesis_ids, matches))


def describe_id_mismatch(missing_ids: list[str], extra_ids: list[str]) -> str:
    """Return the error message for references with no hypothesis and hypotheses with no reference."""
    problems = []
    if missing_ids:
        problems.append(f"no hypothesis for {_format_ids(missing_ids)}")
    if extra_ids:
        problems.append(f"no reference for {_format_ids(extra_ids)}")
    if set(map(normalize_id, missing_ids)) & set(map(normalize_id, extra_ids)):
        return f"{' and '.join(problems)}; the file names alone are ambiguous, so write the same paths in both"
    return f"{' and '.join(problems)}; both must list the same ids, with empty text where there are no words"


def _split_path(utterance_id: str) -> PathParts:
    path = strip_audio_suffix(unicodedata.normalize("NFC", unescape_name(utterance_id)))
    return tuple(part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")) or (path,)


def _split_casefolded_path(utterance_id: str) -> PathParts:
    return _split_path(utterance_id.casefold())


def _list_unmatched(
    reference_ids: Sequence[str], hypothesis_ids: Sequence[str], matches: dict[str, str]
) -> tuple[list[str], list[str]]:
    matched_hypotheses = set(matches.values())
    missing_ids = [name for name in reference_ids if name not in matches]
    return missing_ids, [name for name in hypothesis_ids if name not in matched_hypotheses]


def _match_path_suffixes(
    reference_ids: list[str], hypothesis_ids: list[str], split_path: Callable[[str], PathParts]
) -> dict[str, str]:
    """Return the hypothesis id of each reference id with a unique match by path suffix, longest suffix first."""
    parts = {name: split_path(name) for name in reference_ids + hypothesis_ids}
    matches: dict[str, str] = {}
    for length in sorted(set(map(len, parts.values())), reverse=True):
        ids_by_suffix: defaultdict[PathParts, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate(_list_unmatched(reference_ids, hypothesis_ids, matches)):
            for name in names:
                if len(parts[name]) >= length:
                    ids_by_suffix[parts[name][-length:]][side].append(name)
        for suffix, (references, hypotheses) in ids_by_suffix.items():
            if len(references) == len(hypotheses) == 1 and suffix in (parts[references[0]], parts[hypotheses[0]]):
                matches[references[0]] = hypotheses[0]
    return matches


def _format_ids(ids: list[str]) -> str:
    omitted_count = len(ids) - _MAX_LISTED_IDS
    return ", ".join(map(repr, ids[:_MAX_LISTED_IDS])) + (f" (and {omitted_count} more)" if omitted_count > 0 else "")
