"""Scoring of the transcript files of one or more systems against one reference."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from asr.annotations import Segment, Word
from asr.annotations.sclite import is_ignored
from asr.audio import Clip
from asr.errors import InputError
from asr.scoring.ids import infer_speakers
from asr.scoring.loading import load_transcript_set
from asr.scoring.normalizer import Normalizer
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.overlap import assign_timed_words, has_overlap, sort_untimed_words
from asr.scoring.pairing import PairedHypotheses, group_by_recording, pair_transcripts
from asr.scoring.score import Score, TranscriptPairs, score_pairs
from asr.scoring.transcript_set import TranscriptSet
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.text.tokenizer import is_tag, tokenize_transcript


@check_argument_types
def score_files(
    reference: StrPath,
    hypothesis: StrPath,
    *,
    case: bool = False,
    punctuation: bool = False,
    exact: bool = False,
    tier: str | None = None,
) -> Score:
    """Score the file or directory `hypothesis` against `reference`. The result's `note` says how they were paired.

    `tier` selects an ELAN or TextGrid tier. The other options are those of `wer`.
    """
    return score_systems(reference, [hypothesis], case=case, punctuation=punctuation, exact=exact, tier=tier)[0]


@check_argument_types
def score_systems(
    reference: StrPath,
    hypotheses: Sequence[StrPath],
    *,
    case: bool = False,
    punctuation: bool = False,
    exact: bool = False,
    tier: str | None = None,
) -> list[Score]:
    """Score each of `hypotheses` as `score_files` does, on the same utterances, so that they can be compared."""
    transcripts = load_transcript_set(reference, is_reference=True, tier=tier)
    _check_not_empty(transcripts)
    systems = [load_transcript_set(path, is_reference=False, tier=tier) for path in hypotheses]
    transcripts, pairings = pair_transcripts(transcripts, systems)
    utterances, groups = _build_utterances(transcripts, any(pairing.is_by_recording for pairing in pairings))
    reference_pairs = _build_reference_pairs(transcripts, utterances, groups)
    has_speakers = any(reference_pairs.speakers) or _has_speakers(reference_pairs.reference_segments)
    normalizers = NormalizerSet(
        _list_texts(transcripts), case=case, punctuation=punctuation, exact=exact, has_notation=transcripts.has_notation
    )
    with _attribute_errors(reference):
        normalizers.primary.encode_references(reference_pairs.references)
    scores = []
    for system, pairing in zip(systems, pairings, strict=True):
        note = pairing.note + reference_pairs.note
        pairs = reference_pairs._replace(note=note, has_hypothesis_notation=system.has_notation)
        if not has_speakers and _has_speakers(pairing.segments):
            cues = [[cue for index in group for cue in pairing.segments[index]] for group in groups] or pairing.segments
            pairs = pairs._replace(hypothesis_segments=cues, note=f"{note} Speakers are read from the hypothesis.")
        with _attribute_errors(system.path):
            texts = _collect_hypotheses(transcripts, pairing, groups, pairs, normalizers.primary)
            scores.append(score_pairs(pairs._replace(hypotheses=texts), normalizers))
    return scores


@contextmanager
def _attribute_errors(path: StrPath) -> Iterator[None]:
    """Prefix `path` to the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error), path) from None


def _check_not_empty(reference: TranscriptSet) -> None:
    """Reject a `reference` without words, unless it lists utterance ids, as a test set of noise does."""
    if reference.segments and reference.kind not in ("recording", "directory"):
        return
    if all(is_tag(word) for text in reference.texts for word in tokenize_transcript(text)):
        raise InputError(
            "the reference has no words, so WER is undefined; give the reference transcript first", reference.path
        )


def _list_texts(reference: TranscriptSet) -> list[str]:
    """Return the scored texts as the file divides them, however the hypotheses are paired with them."""
    if reference.is_joined:
        return [segment.text for segment in reference.segments[0].subsegments]
    if reference.kind == "stm":
        return [segment.text for segment in reference.segments if not is_ignored(segment.text)]
    return reference.texts


def _build_utterances(reference: TranscriptSet, is_by_recording: bool) -> tuple[Sequence[Segment], list[list[int]]]:
    """Return the utterances to score, which are whole recordings if `is_by_recording`.

    Also return the indices of each utterance's segments in `reference`, or an empty list if they correspond one to one.
    """
    segments = reference.segments or list(map(Segment, reference.lines))
    is_stm = reference.kind == "stm"
    if not (is_stm or is_by_recording):
        return segments, []
    indices = [index for index, segment in enumerate(segments) if not (is_stm and is_ignored(segment.text))]
    if not is_by_recording:
        return [segments[index] for index in indices], [[index] for index in indices]
    groups = group_by_recording(segments, indices)
    recordings = []
    for name, group in groups.items():
        text = " ".join(segments[index].text for index in group)
        subsegments = [part for index in group for part in segments[index].subsegments or [segments[index]]]
        recordings.append(Segment(text, id=name, subsegments=subsegments))
    return recordings, list(groups.values())


def _build_reference_pairs(
    reference: TranscriptSet, utterances: Sequence[Segment], groups: list[list[int]]
) -> TranscriptPairs:
    """Return the fields that all systems share. `utterances` and `groups` come from `_build_utterances`."""
    ids = [utterance.id for utterance in utterances] if reference.segments else []
    speakers: Sequence[str | None] = [utterance.speaker for utterance in utterances]
    segments: list[Sequence[Segment]] = []
    if any(utterance.subsegments for utterance in utterances):
        segments = [utterance.subsegments or [utterance] for utterance in utterances]
    note = ""
    if not (any(speakers) or _has_speakers(segments)):
        speakers = infer_speakers(ids)
        if speakers:
            note = " Speakers are read from the ids."
            segments = [
                [segment._replace(speaker=speaker) for segment in subsegments]
                for subsegments, speaker in zip(segments, speakers, strict=False)
            ]
    audio = reference.audio
    if audio and groups:
        sources = [audio[group[0]] for group in groups]
        audio = [Path(source.path if isinstance(source, Clip) else source) for source in sources]
    audio_directory = Path() if audio else Path(reference.path).parent  # outside a corpus, the ids may be paths
    texts = [utterance.text for utterance in utterances]
    return TranscriptPairs(texts, (), ids, speakers, audio or ids, audio_directory, note, reference_segments=segments)


def _has_speakers(utterances: Sequence[Sequence[Segment | Word]]) -> bool:
    return any(segment.speaker for segments in utterances for segment in segments)


def _collect_hypotheses(
    reference: TranscriptSet,
    pairing: PairedHypotheses,
    groups: list[list[int]],
    pairs: TranscriptPairs,
    normalizer: Normalizer,
) -> list[str]:
    """Return one system's text for each utterance, with overlapping speech sorted into the reference's segments."""
    texts = pairing.texts.copy()
    for reference_indices, words, default_positions in pairing.overlapped:
        candidates = [reference.segments[index] for index in reference_indices]
        positions = assign_timed_words(normalizer, candidates, words, default_positions)
        for word, position in zip(words, positions, strict=True):
            texts[reference_indices[position]] += f" {word.text}"
    if groups:
        texts = [" ".join([texts[index] for index in group]) for group in groups]
    has_notation = pairs.has_hypothesis_notation
    for index, segments in enumerate(pairs.reference_segments):
        if has_overlap(segments):
            texts[index] = sort_untimed_words(normalizer, segments, texts[index], has_notation=has_notation)
    return texts
