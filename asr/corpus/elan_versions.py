"""Choosing among files that transcribe the same part of one recording, such as an ELAN file and its filled copy."""

import logging
import math
from collections import defaultdict
from pathlib import Path

from asr.corpus.utterance import Utterance

log = logging.getLogger(__name__)


def merge_versions(current: list[Utterance], added: list[Utterance], path: Path) -> list[Utterance]:
    """Return one recording's `current` utterances with `added`, which are those of the ELAN file `path`.

    Where two files overlap, a later version replaces an earlier one. If neither is later, `added` is left out.
    """
    by_file = defaultdict(list)
    for utterance in current:
        by_file[utterance.eaf_path].append(utterance)
    overlapping = [utterances for utterances in by_file.values() if added and _has_overlap(utterances, added)]
    for utterances in overlapping:
        if _is_later_version(utterances, added):
            _warn_of_missing_segments(added, utterances)
            return current
        if not _is_later_version(added, utterances):
            log.warning("%s: left out, as another file transcribes that part of %s", path, added[0].path.name)
            return current
    for utterances in overlapping:
        _warn_of_missing_segments(utterances, added)
    replaced_paths = {utterances[0].eaf_path for utterances in overlapping}
    return [utterance for utterance in current if utterance.eaf_path not in replaced_paths] + added


def _has_overlap(first: list[Utterance], second: list[Utterance]) -> bool:
    start = max(min(utterance.start or 0 for utterance in side) for side in (first, second))
    return start < min(max(utterance.end or math.inf for utterance in side) for side in (first, second))


def _is_later_version(utterances: list[Utterance], others: list[Utterance]) -> bool:
    """Return whether one ELAN file was filled more times than another, or as often and only adds typed segments."""
    generation = _get_generation(utterances[0])
    other_generation = _get_generation(others[0])
    if generation is None or other_generation is None:
        return False
    if generation != other_generation:
        return generation > other_generation
    return _index_checked_texts(others).items() < _index_checked_texts(utterances).items()


def _get_generation(utterance: Utterance) -> int | None:
    """Return the generation of the ELAN file that has `utterance` as a segment, if there is one."""
    return utterance.transcript.generation if utterance.transcript and utterance.eaf_path else None


def _index_checked_texts(utterances: list[Utterance]) -> dict[tuple[float | None, float | None, str | None], str]:
    """Return the texts of `utterances` that are not drafts, by start, end and speaker."""
    return {
        (utterance.start, utterance.end, utterance.speaker): utterance.text
        for utterance in utterances
        if utterance.text and not utterance.is_draft
    }


def _warn_of_missing_segments(earlier: list[Utterance], later: list[Utterance]) -> None:
    if missing := _index_checked_texts(earlier).keys() - _index_checked_texts(later).keys():
        first_start = min(start or 0 for start, _, _ in missing)
        problem = f"{len(missing):,} of its typed segments, from {first_start:g} s, are not typed in that file"
        message = "%s: replaced by its later copy %s, but %s; add any that you need there"
        log.warning(message, earlier[0].eaf_path, later[0].eaf_path, problem)
