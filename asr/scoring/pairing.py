"""Pairs each system's transcripts with the references: by id, by recording and time, or by line."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, product
from operator import attrgetter
from typing import NamedTuple

from asr.annotations import Segment, Word
from asr.annotations.sclite import is_ignored
from asr.errors import InputError
from asr.scoring.id_detection import TAB_HINT, detect_ids, may_have_ids, parse_id_lines
from asr.scoring.ids import describe_id_mismatch, match_ids, normalize_id
from asr.scoring.loading import join_lines, list_lines
from asr.scoring.overlap import has_overlap
from asr.scoring.transcript_set import TranscriptSet


class OverlappedWords(NamedTuple):
    """The words of one CTM channel, whose reference segments overlap in time."""

    reference_indices: list[int]  # in order of start time
    words: list[Segment | Word]
    default_positions: list[int]  # in `reference_indices`: the segment that sclite assigns each word to


class PairedHypotheses(NamedTuple):
    """One system's hypotheses, in the order of the references."""

    texts: list[str]
    note: str  # tells the user how they were paired
    is_by_recording: bool = False  # whether only the recording of a word is known, and not its reference segment
    segments: Sequence[Sequence[Segment | Word]] = ()  # the cues or words of each text, if known
    overlapped: Sequence[OverlappedWords] = ()  # words that are not in `texts` yet


def pair_transcripts(
    reference: TranscriptSet, systems: list[TranscriptSet]
) -> tuple[TranscriptSet, list[PairedHypotheses]]:
    """Return `reference`, with any ambiguity of its format resolved by `systems`, and each system's hypotheses."""
    reference = _resolve_reference_format(reference, systems)
    pairings = [_pair_system(reference, system) for system in systems]
    count = max(len(pairing.texts) for pairing in pairings)  # files may differ in their trailing empty lines
    padded = [pairing._replace(texts=pairing.texts + [""] * (count - len(pairing.texts))) for pairing in pairings]
    return replace(reference, lines=reference.lines[:count]), padded


def group_by_recording(segments: Sequence[Segment], indices: Iterable[int]) -> dict[str, list[int]]:
    """Group `indices` into `segments` by recording, each group in order of start time."""
    groups = defaultdict(list)
    for index in indices:
        groups[segments[index].recording].append(index)
    return {name: sorted(group, key=lambda index: segments[index].start) for name, group in groups.items()}


def _resolve_reference_format(reference: TranscriptSet, systems: list[TranscriptSet]) -> TranscriptSet:
    """Decide whether an ambiguous `reference` is trn, plain lines, the text of one recording, or `id text`."""
    if reference.fallback_lines and not any(_confirms_trn_ids(system, reference) for system in systems):
        reference = TranscriptSet(reference.path, [], reference.fallback_lines)
    single_recording = next(filter(_is_single_recording, systems), None)
    if reference.lines and single_recording:
        lines = [Segment(line, end=0.0) for line in list_lines(reference)]  # with no duration, they cannot overlap
        segment = Segment(join_lines(reference), id=single_recording.segments[0].recording, subsegments=lines)
        return TranscriptSet(reference.path, [segment], kind="recording", is_joined=True)
    for system in systems:
        if reference.lines:
            reference = detect_ids(reference, detect_ids(system, reference))
    return reference


def _confirms_trn_ids(system: TranscriptSet, reference: TranscriptSet) -> bool:
    """Return whether `system` is trn or has an id of `reference`. If not, a final `(uh)` in a line may be a word."""
    if system.kind == "trn":
        return True
    recordings = dict.fromkeys(segment.recording for segment in detect_ids(system, reference).segments)
    return bool(match_ids([segment.id for segment in reference.segments], list(recordings)).indices)


def _is_single_recording(transcripts: TranscriptSet) -> bool:
    is_timed = transcripts.kind in ("recording", "ctm", "stm")
    return is_timed and len({segment.recording for segment in transcripts.segments}) == 1


def _pair_system(reference: TranscriptSet, system: TranscriptSet) -> PairedHypotheses:
    """Pair by line if either side has no ids. Otherwise try the ids first, and then recordings and times."""
    if system.lines and _is_single_recording(reference):
        system = TranscriptSet(system.path, [Segment(join_lines(system))], kind="recording")
    system = detect_ids(system, reference)
    if reference.lines or system.lines:
        return _pair_by_line(reference, system)
    id_columns = product(_list_id_columns(reference), _list_id_columns(system)) if system.kind != "ctm" else ()
    errors = []
    for reference_ids, system_ids in id_columns:
        try:
            indices, note = _match_all_ids(reference_ids, system_ids, reference, system)
        except InputError as error:
            errors.append(error)
        else:
            segments = [system.segments[index] for index in indices.values()]
            texts = [segment.text for segment in segments]
            return PairedHypotheses(
                texts, f"Paired by id.{note}", segments=[segment.subsegments for segment in segments]
            )
    if not errors or "recording" in (reference.kind, system.kind):
        return _pair_by_time(reference, system)
    if any(segment.recording_id for segment in (*reference.segments, *system.segments)):
        with suppress(InputError):
            return _pair_by_time(reference, system)
    raise errors[0]


def _list_id_columns(transcripts: TranscriptSet) -> list[list[str]]:
    """Return the ids and, if they differ, the aliases of `transcripts`, leaving out a column with duplicates."""
    ids = [segment.id for segment in transcripts.segments]
    aliases = [segment.alias or segment.id for segment in transcripts.segments]
    columns = [names for names in ([ids] if ids == aliases else [ids, aliases]) if len(set(names)) == len(names)]
    if columns or transcripts.kind == "stm":
        return columns
    first_segments: dict[str, Segment] = {}
    duplicate = next(
        segment for segment in transcripts.segments if first_segments.setdefault(segment.id, segment) is not segment
    )
    problem = f"the id {duplicate.id!r} is repeated from line {first_segments[duplicate.id].line_number}"
    raise InputError(f"{problem}; give each utterance its own id", transcripts.path, duplicate.line_number)


def _match_all_ids(
    reference_ids: list[str], system_ids: list[str], reference: TranscriptSet, system: TranscriptSet
) -> tuple[dict[int, int], str]:
    """Return the system's index for each reference index, and a note on skipped hypotheses. Raise on a mismatch."""
    indices, missing_ids, extra_ids = match_ids(reference_ids, system_ids)
    if system.kind == "ctm" and not extra_ids:  # CTM has no line for a recording with no words
        return indices, ""
    if extra_ids and indices and reference.kind == "corpus" and (not missing_ids or system.kind == "ctm"):
        from asr.corpus import find_recordings  # only a corpus needs it, and importing it slows start-up

        recordings = find_recordings([reference.path])
        names = [recording.name for recording in recordings]
        paths = [str(recording.audio) for recording in recordings]
        if any(not match_ids(list(dict.fromkeys(column)), system_ids).extra_ids for column in (names, paths)):
            return indices, f" Left out {len(extra_ids):,} with no transcript in the corpus's test part."
    if missing_ids or extra_ids:
        raise InputError(describe_id_mismatch(missing_ids, extra_ids), system.path)
    return indices, ""


def _pair_by_time(reference: TranscriptSet, system: TranscriptSet) -> PairedHypotheses:
    """Pair files that are segmented differently.

    As in sclite, a word is assigned to the first reference segment that ends after the word's midpoint.
    """
    recordings, note = _pair_recordings(reference, system)
    assigned: list[list[Segment | Word]] = [[] for _ in reference.segments]
    overlapped = []
    for reference_indices, hypotheses in recordings:
        recording = reference.segments[reference_indices[0]].recording
        for hypothesis in hypotheses:
            if hypothesis.words or hypothesis.subsegments:
                candidates = _select_channel(reference.segments, reference_indices, hypothesis, len(hypotheses))
            else:
                scored_indices = [
                    index for index in reference_indices if not is_ignored(reference.segments[index].text)
                ]
                candidates = scored_indices[:1] or reference_indices
            media_name = normalize_id(system.media_names.get(hypothesis.id, hypothesis.recording))
            words = _list_timed_words(hypothesis, reference.media_offsets.get(recording, {}).get(media_name, 0))
            segments = [reference.segments[index] for index in candidates]
            ends = list(accumulate((segment.end for segment in segments), max))
            positions = [min(bisect_right(ends, word.midpoint), len(ends) - 1) for word in words]
            if system.has_word_times and has_overlap(segments):
                overlapped.append(OverlappedWords(candidates, words, positions))
                continue
            for word, position in zip(words, positions, strict=True):
                assigned[candidates[position]].append(word)
    for words in assigned:
        words.sort(key=attrgetter("midpoint"))
    texts = [" ".join([word.text for word in words]) for words in assigned]
    has_several_segments = len(recordings) < len(texts)
    is_by_recording = has_several_segments and not system.has_word_times
    method = "recording and time" if has_several_segments and system.has_word_times else "recording"
    return PairedHypotheses(texts, f"Paired by {method}.{note}", is_by_recording, assigned, overlapped)


def _pair_recordings(
    reference: TranscriptSet, system: TranscriptSet
) -> tuple[list[tuple[list[int], list[Segment]]], str]:
    """Return each recording's reference indices and hypothesis segments, and a note on skipped hypotheses."""
    reference_groups = group_by_recording(reference.segments, range(len(reference.segments)))
    system_groups = group_by_recording(system.segments, range(len(system.segments)))
    if system.kind == "ctm" and reference.kind != "ctm":  # the CTM's file names may be utterance ids
        utterances = {segment.id: [index] for index, segment in enumerate(reference.segments)}
        if len(utterances) == len(reference.segments) and not match_ids([*utterances], [*system_groups]).extra_ids:
            reference_groups = utterances
    if len(reference_groups) == len(system_groups) == 1 and "recording" in (reference.kind, system.kind):
        matches, note = {0: 0}, ""
    else:
        matches, note = _match_all_ids(list(reference_groups), list(system_groups), reference, system)
    hypotheses = [[system.segments[index] for index in group] for group in system_groups.values()]
    recordings = [
        (group, hypotheses[matches[index]] if index in matches else [])
        for index, group in enumerate(reference_groups.values())
    ]
    return recordings, note


def _select_channel(
    references: Sequence[Segment], indices: list[int], hypothesis: Segment, channel_count: int
) -> list[int]:
    """Return those of `indices` on the channel of `hypothesis`: by label as in sclite, else by number, else all.

    A hypothesis with only channel 1, under a label that the reference lacks, is a mix of all channels.
    """
    same_label = [index for index in indices if references[index].channel_label == hypothesis.channel_label]
    if hypothesis.channel_label and same_label:
        return same_label
    if channel_count == 1 and hypothesis.channel == 1:
        return indices
    return [index for index in indices if references[index].channel == hypothesis.channel] or indices


def _list_timed_words(hypothesis: Segment, offset_seconds: float) -> list[Segment | Word]:
    """Return the words or cues of `hypothesis`, or else its whole text, with `offset_seconds` subtracted from times."""
    words: list[Segment | Word] = [*(hypothesis.words or hypothesis.subsegments)]
    words = words or [Segment(hypothesis.text, hypothesis.start, hypothesis.start)]
    if not offset_seconds:
        return words
    return [
        Segment(word.text, word.start - offset_seconds, word.end - offset_seconds, speaker=word.speaker)
        for word in words
    ]


def _pair_by_line(reference: TranscriptSet, system: TranscriptSet) -> PairedHypotheses:
    """Pair two files in order, when at least one is plain lines."""
    plain, other = (reference, system) if reference.lines else (system, reference)
    if other.kind == "id text":
        problem = f"has no ids, but {other.path} seems to have them (such as {other.segments[0].id!r})"
        raise InputError(f"{problem}; give both files ids", plain.path)
    references = reference.texts
    hypotheses = system.texts
    count = min(len(references), len(hypotheses))
    longer, shorter = (reference, system) if len(references) > count else (system, reference)
    # Blank lines are empty transcripts, except trailing ones that have no counterpart in the other file.
    surplus = references[count:] or hypotheses[count:]
    if surplus and (longer.segments or "".join(surplus).strip()):
        if shorter.lines == [""]:
            raise InputError(f"is empty, but {longer.path} is not; give a line for each utterance", shorter.path)
        if len(references) == 1 and system.lines:
            return PairedHypotheses([join_lines(system)], "All lines are paired with the one reference.")
        lengths = f"it has {len(hypotheses)} and {reference.path} has {len(references)}"
        problem = f"pairing by line needs equal lengths, but {lengths} (an empty line counts)"
        raise InputError(f"{problem}; make them equal or, {TAB_HINT}", system.path)

    # The first words may be ids that look like ordinary words.
    reference_segments = parse_id_lines(references)
    system_segments = parse_id_lines(hypotheses) if may_have_ids(reference_segments) else []
    if may_have_ids(system_segments):
        line_numbers = {segment.id: segment.line_number for segment in reference_segments}
        moved_count = sum(
            segment.id in line_numbers and line_numbers[segment.id] != segment.line_number
            for segment in system_segments
        )
        if 2 * moved_count > len(reference_segments):
            problem = f"its lines start with the same words as those of {reference.path}, in another order"
            raise InputError(f"{problem}; {TAB_HINT}, and if not, add ids", system.path)
        if list(line_numbers) == [segment.id for segment in system_segments]:
            return PairedHypotheses(hypotheses[:count], f"Paired by line, with every word scored; {TAB_HINT}.")
    return PairedHypotheses(hypotheses[:count], "Paired by line.")
