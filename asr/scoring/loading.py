"""Loading references or hypotheses from a transcript file, a directory of them, or a corpus.

`asr.corpus` is imported only where it is used, so that scoring two text files starts quickly.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from asr.annotations import Format, Segment, Transcript
from asr.annotations.parsing import ReadOptions, TextFile, enumerate_content_lines, warn_skipped
from asr.annotations.registry import detect_format, read_transcript
from asr.annotations.sclite import remove_sclite_markup
from asr.annotations.table import find_columns, find_header, unquote_cell
from asr.annotations.tier_names import TierError
from asr.errors import InputError
from asr.scoring.ids import looks_like_id, normalize_id, strip_audio_suffix
from asr.scoring.transcript_set import SetKind, TranscriptSet
from asr.support.files import StrPath, read_text
from asr.text.speaker_labels import split_speaker_labels

if TYPE_CHECKING:
    from asr.corpus import Utterance

# Files in the other formats are scored as lines of text.
_FORMATS = set(Format) - {Format.JSON_LINES, Format.LIFT, Format.MARKUP, Format.PLAIN_TABLE}
# In order of precedence among a directory's files for one recording, of which Whisper writes five.
_SUFFIXES = ".txt .lab .json .srt .vtt .sbv .tsv .csv .ctm .stm .trn .textgrid .eaf".split()  # noqa: SIM905
_CORPUS_COLUMNS = {"start", "end", "channel", "split"}  # a manifest with any of these is read as a corpus
_TRN_ID = re.compile(r"\((?<!\S\()((?:[^()]++|\([^()]*\))+)\)\s*$")  # a stem such as "take (2)" nests once
_SPHINX_SCORE = re.compile(r" -\d+$")
# A time on a line of its own or, if it has seconds or brackets and so is not a time of day, before the words.
_TIMESTAMP = re.compile(r"^\s*(?:\d+:\d\d(?:[.,]\d+)?\s*$|\d+:\d\d:\d\d(?:[.,]\d+)?(?!\S)|\(\d+(?::\d\d)+\))")


def load_transcript_set(path: StrPath, *, is_reference: bool, tier: str | None = None) -> TranscriptSet:
    """Load the file or directory `path`. A reference may also be a corpus, whose ids are those of recognition.

    A reference that has tiers must have `tier`. A hypothesis uses `tier` if it has it.
    """
    if not Path(path).is_dir():
        return _load_file(Path(path), tier, is_reference=is_reference, require_tier=is_reference)
    from asr.corpus.layouts import is_corpus

    if is_reference and is_corpus(Path(path)):
        return _load_corpus(path, "test", tier)
    return _load_directory(Path(path), tier, require_tier=is_reference)


def list_lines(transcripts: TranscriptSet) -> list[str]:
    """Return the texts of `transcripts` without their timestamps."""
    lines = transcripts.texts
    return lines if len(lines) == 1 else [_TIMESTAMP.sub("", line) for line in lines]


def join_lines(transcripts: TranscriptSet) -> str:
    """Return all of `transcripts` as one text, without timestamps."""
    return " ".join(list_lines(transcripts))


def remove_header(segments: list[Segment]) -> list[Segment]:
    """Drop a first line such as `name text`, which is above ids but is not one."""
    if len(segments) > 1 and looks_like_id(segments[1].id) and not looks_like_id(segments[0].id):
        return segments[1:] if find_columns([segments[0].text]).keys() & {"text", "hypothesis"} else segments
    return segments


def _load_file(path: Path, tier: str | None, *, is_reference: bool, require_tier: bool) -> TranscriptSet:
    file = TextFile(path, read_text(path))
    file_format = detect_format(file, _FORMATS)
    if file_format is Format.TEXT:
        return _load_lines(file)
    name = strip_audio_suffix(path.stem)
    options = ReadOptions(tier, media_name=f"{name}.wav", is_hypothesis=not is_reference)
    try:
        transcript = read_transcript(file, file_format, options)
    except TierError:
        if require_tier or not tier:
            raise
        transcript = read_transcript(file, file_format, options._replace(tier=None))

    match file_format:
        case Format.CTM:
            return TranscriptSet(path, transcript.segments, kind="ctm")
        case Format.STM:
            return TranscriptSet(path, transcript.segments, kind="stm")
        case Format.SUBTITLES:
            text = " ".join(cue.text for cue in transcript.segments)
            return TranscriptSet(path, [Segment(text, id=name, subsegments=transcript.segments)], kind="recording")
        case Format.JSON | Format.TABLE:
            return _load_rows(transcript, path, name, is_reference=is_reference)
        case _:
            return _load_annotations(transcript, path, name, is_reference=is_reference)


def _load_annotations(transcript: Transcript, path: Path, name: str, *, is_reference: bool) -> TranscriptSet:
    """Return the segments of an ELAN file, a TextGrid or Audacity's labels, as those of the recording `name`."""
    from asr.corpus.utterance import Utterance, build_utterances, remove_drafts

    utterances = build_utterances(Utterance(Path(name), name), transcript)
    if is_reference:
        utterances = remove_drafts(utterances, path)
    segments = _convert_utterances(utterances) or [Segment("", id=name)]
    offsets = {normalize_id(Path(media_name).stem): offset for media_name, offset in transcript.media_offsets}
    return TranscriptSet(path, segments, kind="recording", media_offsets={segments[0].recording: offsets})


def _load_rows(transcript: Transcript, path: Path, name: str, *, is_reference: bool) -> TranscriptSet:
    """Return a table's or a JSON file's rows as utterances or, if they are not named, as the one recording `name`."""
    rows = [segment.custom or {} for segment in transcript.segments]
    # Whisper numbers its segments, so such an id names no utterance.
    if all("path" not in row and ("id" not in row or ("start" in row and str(row["id"]).isdecimal())) for row in rows):
        texts = [row.get("text", None if transcript.format is Format.JSON else "") for row in rows]
        if all(isinstance(text, str) for text in texts):
            return TranscriptSet(path, [Segment(" ".join(map(str, texts)), id=name)], kind="recording")
    columns = rows[0].keys()
    if columns >= {"path", "text"} and columns & _CORPUS_COLUMNS and (is_reference or "hypothesis" not in columns):
        return _load_corpus(path, "test" if is_reference else None)
    preferred, fallback = ("text", "hypothesis") if is_reference else ("hypothesis", "text")
    for segment, row in zip(transcript.segments, rows, strict=True):
        if not segment.text and row.get(preferred, row.get(fallback)) != "":
            raise InputError("has no text; give it one, which may be empty", path, segment.line_number)
        if not segment.id:
            raise InputError("has no path or id; give it one", path, segment.line_number)
    return TranscriptSet(path, transcript.segments)


def _load_corpus(path: StrPath, split: str | None, tier: str | None = None) -> TranscriptSet:
    from asr.corpus import read_corpus

    utterances = read_corpus(path, split=split, tier=tier)
    audio = [utterance.audio for utterance in utterances]
    return TranscriptSet(path, _convert_utterances(utterances), kind="corpus", audio=audio)


def _convert_utterances(utterances: Sequence[Utterance]) -> list[Segment]:
    return [
        Segment(
            utterance.text or "",
            utterance.start or 0,
            utterance.end or math.inf,
            speaker=utterance.speaker,
            channel=utterance.channel,
            id=utterance.name,
            line_number=number,
            alias=str(utterance.audio),
            recording_id=str(utterance.path) if utterance.is_clip else "",
        )
        for number, utterance in enumerate(utterances, 1)
    ]


def _load_directory(root: Path, tier: str | None, *, require_tier: bool) -> TranscriptSet:
    """Load a directory that has one transcript file for each recording, named after it."""
    segments = []
    kinds: set[SetKind] = set()
    media_offsets = {}
    media_names = {}
    for name, path in sorted(_select_files(root).items()):
        transcripts = _load_file(path, tier, is_reference=False, require_tier=require_tier)
        if transcripts.fallback_lines and transcripts.segments[0].id != Path(name).name:
            transcripts = TranscriptSet(path, [], transcripts.fallback_lines)
        kinds.add(transcripts.kind)
        for offsets in transcripts.media_offsets.values():
            media_offsets[name] = offsets
        if transcripts.kind != "corpus" and any(segment.recording_id for segment in transcripts.segments):
            for segment in transcripts.segments:
                segments.append(segment._replace(id=f"{name}/{segment.id}", recording_id=name))
                if transcripts.kind == "ctm":
                    media_names[segments[-1].id] = segment.recording_id
        elif len(transcripts.segments) == 1:
            (segment,) = transcripts.segments
            segments.append(Segment(segment.text, speaker=segment.speaker, id=name, subsegments=segment.subsegments))
        else:
            segments.append(Segment(join_lines(transcripts), id=name))
    kind = min(kinds) if kinds in ({"stm"}, {"trn"}) else "directory"
    return TranscriptSet(
        root, segments, kind=kind, has_ctm_files=kinds == {"ctm"}, media_offsets=media_offsets, media_names=media_names
    )


def _select_files(root: Path) -> dict[str, Path]:
    """Return the transcript file of each recording under `root`, by the recording's relative name."""
    from asr.corpus.paths import is_audio, walk_files

    files = [path for path in walk_files(root) if not re.fullmatch("readme|licen[cs]e", path.stem.lower())]
    unknown_names = [
        path.name
        for path in files
        if path.suffix.lower() not in _SUFFIXES and not is_audio(path) and not path.suffix.endswith(("~", ".pfsx"))
    ]
    warn_skipped(unknown_names, "known format", root)
    transcript_files = [path for path in files if path.suffix.lower() in _SUFFIXES]
    selected: dict[str, Path] = {}
    for path in sorted(transcript_files, key=lambda path: (_SUFFIXES.index(path.suffix.lower()), path)):
        selected.setdefault(strip_audio_suffix(path.relative_to(root).with_suffix("").as_posix()), path)
    if not selected:
        raise InputError(f"holds no transcripts; give a file for each recording ({', '.join(_SUFFIXES)})", root)
    return selected


def _load_lines(file: TextFile) -> TranscriptSet:
    """Load `id<TAB>text` lines or sclite's trn. Other lines stay as they are, until pairing shows if they have ids."""
    header = find_header(file.lines)
    # A sentence may happen to contain a heading such as "file", but not several or as its first cell.
    if header and (len(header.columns) > 1 or (len(header.cells) > 1 and header.cells[0].lower() in ("path", "id"))):
        problem = "the header has no text column; name the transcripts' column text"
        raise InputError(problem, file.path, header.line_number)
    numbered_lines = enumerate_content_lines(file.lines)
    if segments := _parse_tab_separated(numbered_lines, file.path):
        return TranscriptSet(file.path, segments)
    if segments := _parse_trn(numbered_lines, file.path):
        could_be_words = file.suffix != ".trn" and all(segment.id.replace(" ", "").isalpha() for segment in segments)
        return TranscriptSet(file.path, segments, kind="trn", fallback_lines=file.lines if could_be_words else [])
    return TranscriptSet(file.path, [], _remove_speaker_labels(file.lines))


def _parse_tab_separated(numbered_lines: list[tuple[int, str]], path: Path) -> list[Segment]:
    """Parse `id<TAB>text` if most lines have a tab. Tabs that only pad the ends of lines do not count."""
    tabbed_lines = [line for _, line in numbered_lines if "\t" in line]
    is_padding = all("\t" not in line and strip_audio_suffix(line) == line for line in map(str.rstrip, tabbed_lines))
    if is_padding or 2 * len(tabbed_lines) <= len(numbered_lines):
        return []
    segments = []
    for line_number, line in numbered_lines:
        name, _, text = line.partition("\t" if "\t" in line else " ")
        if "\t" in text.strip():
            remedy = "start the file with a header that names id and text"
            raise InputError(f"has over two columns; {remedy}", path, line_number)
        name = name.strip()
        if name.startswith('"'):
            name = unquote_cell(name)
            text = unquote_cell(text)
        segments.append(Segment(text, id=name, line_number=line_number))
    return remove_header(segments)


def _parse_trn(numbered_lines: list[tuple[int, str]], path: Path) -> list[Segment]:
    """Parse sclite's `text (id)` if most lines end that way."""
    matches = [_TRN_ID.search(line) for _, line in numbered_lines]
    if 2 * matches.count(None) >= len(matches):
        return []
    segments = []
    for (line_number, line), match in zip(numbered_lines, matches, strict=True):
        if not match:
            raise InputError("does not end in (id) as the other lines do; add its id", path, line_number)
        name = match[1].strip()
        if " " in name:
            name = _SPHINX_SCORE.sub("", name)
        segments.append(Segment(remove_sclite_markup(line[: match.start()]), id=name, line_number=line_number))
    return segments


def _remove_speaker_labels(lines: list[str]) -> list[str]:
    """Return plain `lines` without their speaker labels. Prefixes such as `U1:`, each used once, are ids and stay."""
    labelled_lines = split_speaker_labels(lines)
    labels = [label for label, _ in labelled_lines if label]
    are_ids = len(set(labels)) == len(labels) and all(" " not in label and looks_like_id(label) for label in labels)
    return lines if are_ids else [text for _, text in labelled_lines]
