"""The entry points: detecting the layout of the path that the user named, and dispatching to its reader."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from asr.annotations.parsing import ReadOptions
from asr.corpus.directory import read_all_audio, read_transcribed_audio, warn_unused_tier
from asr.corpus.kaldi import read_kaldi
from asr.corpus.listings import get_listing_reader, is_listing, read_listing
from asr.corpus.pairing import (
    SIDECAR_SUFFIXES,
    SUBTITLE_SUFFIXES,
    TIER_SUFFIXES,
    CorpusIndex,
    pair_sidecars,
    select_best_media,
)
from asr.corpus.paths import TEXT_SUFFIXES, is_audio, list_directory, walk_files
from asr.corpus.sidecars import find_id_tables, read_best_sidecar
from asr.corpus.sphinx import read_sphinx
from asr.corpus.splits import SPLIT_SYNONYMS, select_rows_if_mixed
from asr.corpus.utterance import Utterance, remove_drafts
from asr.errors import InputError
from asr.support.arguments import check_argument_types
from asr.support.files import FILE_NOT_FOUND_MESSAGE, StrPath

Paths = StrPath | Iterable[StrPath]


@check_argument_types
def read_corpus(
    path: StrPath,
    *,
    require_text: bool = True,
    split: str | None = "train",
    tier: str | None = None,
    include_drafts: bool = False,
) -> list[Utterance]:
    """Return the utterances of the corpus at `path`, in its own order.

    Of a corpus with train, dev and test splits, only `split` is read, or all of them if it is None.
    If `require_text` is false, the result has all the audio, and the segments that are not yet transcribed.
    `tier` names the transcription tier of ELAN files and TextGrids, or the transcripts' suffix or directory.
    An untouched draft in an ELAN file does not count as text, unless `include_drafts` is set.
    """
    if split is not None and split not in SPLIT_SYNONYMS:
        raise InputError(f"there is no split '{split}'; choose from {', '.join(SPLIT_SYNONYMS)}")
    utterances = _make_names_unique(_read_layout(Path(path), split, tier, require_text=require_text))
    return remove_drafts(utterances, path) if require_text and not include_drafts else utterances


def _read_layout(path: Path, split: str | None, tier: str | None, *, require_text: bool) -> list[Utterance]:
    if path.is_dir():
        return read_transcribed_audio(path, split, tier) if require_text else read_all_audio(path, tier)
    if is_audio(path) or path.suffix.lower() in (*TIER_SUFFIXES, *SUBTITLE_SUFFIXES):
        return _read_recording(path, tier, require_text=require_text)
    utterances = read_listing(path, require_text=require_text)
    if tier:
        warn_unused_tier(tier, path)
    if require_text and split:
        return select_rows_if_mixed(utterances, [utterance.split for utterance in utterances], split, path)
    return utterances


def read_corpora(paths: Paths, tier: str | None = None) -> list[Utterance]:
    """Return the train splits of the corpora at `paths`. Where two have the same audio, the later one counts."""
    utterances: list[Utterance] = []
    paths = _list_paths(paths)
    for path in paths:
        added = read_corpus(path, tier=tier, include_drafts=True)
        added = remove_drafts(added, path, allow_empty=len(paths) > 1)
        if utterances:
            replaced_keys = set(map(_get_audio_key, added))
            utterances = [utterance for utterance in utterances if _get_audio_key(utterance) not in replaced_keys]
        utterances += added
    if not utterances:
        raise InputError("there are no transcripts but untouched drafts; name a corpus that has typed text")
    return _make_names_unique(utterances)


def find_recordings(inputs: Paths, tier: str | None = None) -> list[Utterance]:
    """Return the recordings in `inputs`, which may mix audio files, directories and corpora, in the order given.

    Audio files are not checked here, so that a missing one fails alone and the rest of a batch continues.
    """
    recordings = []
    for name in _list_paths(inputs):
        path = Path(name)
        if get_listing_reader(path) or path.is_dir() or path.suffix.lower() in TIER_SUFFIXES:
            recordings += read_corpus(name, require_text=False, tier=tier)
        else:
            recordings.append(Utterance(path, os.fspath(name)))
    return _make_names_unique(recordings)


def filter_corpus_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the `paths` that are, or link to, a sidecar transcript or a listing of recordings."""
    find_sidecars = cache(_find_sidecars)
    for path in paths:
        if any(
            candidate in find_sidecars(candidate.parent)
            or is_listing(candidate)
            or get_listing_reader(candidate) in (read_kaldi, read_sphinx)
            for candidate in (path, path.resolve())
        ):
            yield path


def _find_sidecars(directory: Path) -> set[Path]:
    files = list_directory(directory)[0]
    sidecars = pair_sidecars(files)
    return {*chain(*sidecars.values()), *find_id_tables(files, {path.stem for path in sidecars})}


def is_corpus(directory: Path) -> bool:
    """Return whether `directory` has listings or transcribed recordings, as opposed to transcripts alone."""
    files = list(walk_files(directory))
    if not any(map(is_audio, files)):
        return any(map(is_listing, files))
    suffixes = {path.suffix.lower() for path in files}
    return (
        not suffixes.isdisjoint(TIER_SUFFIXES)
        or any(filter_corpus_files(files))
        or suffixes.isdisjoint(TEXT_SUFFIXES - {".md", ".txt", ".wrd", ".phn"})
    )


def _read_recording(path: Path, tier: str | None, *, require_text: bool) -> list[Utterance]:
    """Return the utterances of one recording. `path` is its audio file or its timed transcript."""
    audio_path, transcript_paths = _pair_recording(path, tier)
    recording = Utterance(audio_path, str(audio_path))
    utterances = read_best_sidecar(recording, transcript_paths, ReadOptions(tier, include_blanks=not require_text))
    if utterances or not require_text:
        return utterances or [recording]
    if path.suffix.lower() in TIER_SUFFIXES:
        raise InputError("has no transcript yet; type one in it, or draft one with asr recognize", path)
    remedy = f"put its words in {audio_path.stem}.txt beside it, or name a directory or a manifest"
    raise InputError(f"is one recording, with no transcript; {remedy}", path)


def _pair_recording(path: Path, tier: str | None) -> tuple[Path, list[Path]]:
    """Return the audio file and the transcript files of the recording that `path` is one of."""
    if not path.exists():
        raise InputError(FILE_NOT_FOUND_MESSAGE, path)
    files = list_directory(path.parent)[0]
    sidecars = pair_sidecars(files, SIDECAR_SUFFIXES)
    index = CorpusIndex(path.parent, lambda: files, tier)
    if is_audio(path):
        transcript_paths = sidecars.get(path) or index.find_transcripts([path]).get(path)
        if not transcript_paths:
            transcript_paths = [file for file in files if file.suffix.lower() == ".eaf" and index.is_linked(file, path)]
        return path, transcript_paths
    audio_path = select_best_media(media for media, paths in sidecars.items() if path in paths)
    if audio_path is None and path.suffix.lower() == ".eaf":
        audio_path = index.find_media(path)
    if audio_path is None:
        raise InputError(f"its recording was not found; put it beside this file, as {path.stem}.wav", path)
    return audio_path, [path]


def _list_paths(paths: Paths) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _get_audio_key(utterance: Utterance) -> tuple[object, ...]:
    return utterance.path.resolve(), utterance.start, utterance.end, utterance.channel


def _make_names_unique(utterances: list[Utterance]) -> list[Utterance]:
    """Rename `utterances` that share a name: different audio by its path and interval, and a second text with `~2`."""
    audio_by_name = defaultdict(set)
    for utterance in utterances:
        audio_by_name[utterance.name].add((utterance.path, utterance.start, utterance.end, utterance.channel))
    text_numbers: dict[str, dict[str, int]] = defaultdict(dict)
    renamed = []
    for utterance in utterances:
        name = str(utterance.audio) if len(audio_by_name[utterance.name]) > 1 else utterance.name
        number = text_numbers[name].setdefault(utterance.text, len(text_numbers[name]) + 1) if utterance.text else 1
        if number > 1:
            name += f"~{number}"
        renamed.append(utterance if name == utterance.name else replace(utterance, name=name))
    return renamed
