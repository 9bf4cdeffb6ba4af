"""Sidecar transcripts: one file for each recording, or one `id text` table for a directory, as in LibriSpeech."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from asr.annotations import Format, Transcript
from asr.annotations.parsing import ReadOptions, TextFile, normalize_name
from asr.annotations.registry import FORMATS_BY_SUFFIX, detect_format, read_transcript
from asr.annotations.tier_names import TierError
from asr.corpus.elan_versions import merge_versions
from asr.corpus.line_files import read_head_lines, read_keyed_values
from asr.corpus.pairing import (
    PRIMARY_SUFFIXES,
    SIDECAR_SUFFIXES,
    SUBTITLE_SUFFIXES,
    TIER_SUFFIXES,
    CorpusIndex,
    pair_sidecars,
    select_best_media,
)
from asr.corpus.tier_channels import assign_tier_channels
from asr.corpus.utterance import Utterance, build_utterances
from asr.errors import InputError
from asr.support.files import read_text

_NON_TRANSCRIPT_STEM = re.compile(r"readme|licen[cs]e|copying|notes|lexicon|speakers|chapters|books|.*_list$")
_LIBRISPEECH_ID = re.compile(r"(\d+)-\d+-\d+")


@dataclass
class SidecarScan:
    """The utterances, unpaired files and errors that reading a corpus's directories has collected so far."""

    index: CorpusIndex
    tier: str | None
    require_text: bool
    utterances: list[Utterance] = field(default_factory=list)
    untranscribed_paths: list[Path] = field(default_factory=list)
    orphan_ids: list[str] = field(default_factory=list)  # of table lines with no audio
    unpaired_files: dict[Path, str | None] = field(default_factory=dict)  # with the speaker of their directory
    errors: list[InputError] = field(default_factory=list)

    def list_orphan_transcripts(self) -> list[str]:
        """Return the ids and the paths of the transcripts that have no audio."""
        return self.orphan_ids + [
            str(path)
            for path in self.unpaired_files
            if self.index.is_orphan_transcript(path)
            and not path.with_suffix("").is_dir()
            and not _NON_TRANSCRIPT_STEM.match(path.stem.lower())
        ]

    def read_sidecars(self, directory: Path, files: list[Path], speaker: str | None) -> None:
        """Add the utterances of the audio among `files`, which are those of `directory`."""
        sidecars = pair_sidecars(files, SIDECAR_SUFFIXES)
        audio_by_sidecar = defaultdict(list)
        for audio_path, paths in sidecars.items():
            for path in paths:
                audio_by_sidecar[path].append(audio_path)
        unpaired_files = [path for path in files if path not in audio_by_sidecar and path not in sidecars]
        stems = {audio_path: normalize_name(audio_path.stem) for audio_path in sidecars}
        known_stems = set(stems.values())
        tables = find_id_tables([*unpaired_files, Path(f"{directory}.txt")], known_stems)
        texts = {key: text for table in tables for key, text in read_keyed_values(table).items()}
        self.orphan_ids += [key for key in texts if key not in known_stems]
        self.unpaired_files |= {path: speaker for path in unpaired_files if path not in tables}

        unpaired_audio = [path for path in sidecars if not sidecars[path] and stems[path] not in texts]
        if 2 * len(unpaired_audio) > len(sidecars):
            try:
                sidecars |= self.index.find_transcripts(unpaired_audio)
            except TierError as error:
                if self.require_text:
                    self.errors.append(error)

        for audio_path, paths in sidecars.items():
            recording = Utterance(audio_path, str(audio_path), texts.get(stems[audio_path]), speaker)
            if recording.text is not None:
                match = _LIBRISPEECH_ID.fullmatch(audio_path.stem)
                self.utterances.append(replace(recording, speaker=match[1]) if match else recording)
                continue
            # An ELAN file belongs to one recording, even where both a video and its audio track have its name.
            paths = [
                path
                for path in paths
                if path.suffix.lower() != ".eaf" or select_best_media(audio_by_sidecar[path]) == audio_path
            ]
            self._add_recording(recording, paths)

    def read_linked_eafs(self, is_selected: Callable[[Path, Path], bool]) -> None:
        """Add the unpaired ELAN files whose media is found, if `is_selected(eaf_path, media_path)`."""
        eaf_paths = [path for path in self.unpaired_files if path.suffix.lower() == ".eaf"]
        if not eaf_paths:
            return
        by_recording = defaultdict(list)
        for utterance in self.utterances:
            by_recording[utterance.path].append(utterance)
        known_paths = {path.resolve(): path for path in (*by_recording, *self.untranscribed_paths)}
        for eaf_path in eaf_paths:
            try:
                media = self.index.find_media(eaf_path)
            except InputError as error:
                self.errors.append(error)
                del self.unpaired_files[eaf_path]
                continue
            if media is None:
                continue
            media = known_paths.get(media.resolve(), media)
            speaker = self.unpaired_files.pop(eaf_path)
            if is_selected(eaf_path, media):
                added = self._add_recording(Utterance(media, str(media), speaker=speaker), [eaf_path])
                by_recording[media] = merge_versions(by_recording[media], added, eaf_path)
        kept_ids = {id(utterance) for utterances in by_recording.values() for utterance in utterances}
        self.utterances = [utterance for utterance in self.utterances if id(utterance) in kept_ids]

    def _add_recording(self, recording: Utterance, paths: list[Path]) -> list[Utterance]:
        """Add and return the utterances that the transcript files `paths` give `recording`, or record the error."""
        is_for_recognition = not self.require_text
        if is_for_recognition:  # its own earlier output must not segment a recording
            paths = [path for path in paths if path.suffix.lower() not in SUBTITLE_SUFFIXES]
        options = ReadOptions(self.tier, include_blanks=is_for_recognition, skip_unedited=is_for_recognition)
        try:
            utterances = read_best_sidecar(recording, paths, options)
        except InputError as error:
            self.errors.append(error)
            return []
        if not utterances:
            self.untranscribed_paths.append(recording.path)
        self.utterances += utterances
        return utterances


def read_best_sidecar(recording: Utterance, paths: list[Path], options: ReadOptions) -> list[Utterance]:
    """Return the utterances of `recording` from the best of the transcript files `paths`.

    The best has the requested tier, or tiers of sentences. Plain text and subtitles come next. A tier of words,
    drafts and an unedited alignment come last, so that they do not hide a typed transcript.
    """
    options = options._replace(media_name=recording.path.name)
    utterances: list[Utterance] = []
    tier_errors: list[TierError] = []
    for path in paths:
        if path.suffix.lower() not in TIER_SUFFIXES:
            if options.tier and tier_errors:
                break
            return build_utterances(recording, _read_sidecar(path, options)) or utterances
        try:
            transcript = _read_sidecar(path, options)
        except TierError as error:
            tier_errors.append(error)
            continue
        utterances = assign_tier_channels(build_utterances(recording, transcript), transcript) or utterances
        has_checked_text = any(segment.is_checked for segment in transcript.segments) and not transcript.is_unedited
        has_sentences = not transcript.is_word_level and any(utterance.is_clip for utterance in utterances)
        if has_checked_text and (options.tier or has_sentences):
            break
    if tier_errors and not utterances:
        raise tier_errors[0]
    return utterances


def _read_sidecar(path: Path, options: ReadOptions) -> Transcript:
    file = TextFile(path, read_text(path))
    file_format = FORMATS_BY_SUFFIX.get(file.suffix) or detect_format(file, [Format.AUDACITY])
    return read_transcript(file, file_format, options)


def find_id_tables(files: list[Path], stems: set[str]) -> list[Path]:
    """Return the `files` whose lines are `id text`, with ids that are mostly among the audio `stems`."""
    stems = set(map(normalize_name, stems))
    return [path for path in files if path.suffix.lower() in PRIMARY_SUFFIXES and _is_id_table(path, stems)]


def _is_id_table(path: Path, stems: set[str]) -> bool:
    lines = read_head_lines(path) if stems else []
    first_words = {normalize_name(word) for line in lines for word in line.split()[:1]}
    return path.name.endswith(".trans.txt") or 2 * len(first_words & stems) > len(first_words)
