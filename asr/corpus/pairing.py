"""Pairing recordings with their transcript files: by name in one directory, in a parallel one, or by ELAN's link."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from asr.annotations.elan import read_media_links
from asr.annotations.parsing import casefold_name, normalize_name
from asr.annotations.tier_names import TierError, TierRole, infer_role, match_tier_names
from asr.audio.formats import VIDEO_SUFFIXES
from asr.corpus.line_files import read_head_lines
from asr.corpus.paths import AUDIO_DIRECTORY_NAMES, PathResolver, is_audio
from asr.errors import InputError

log = logging.getLogger(__name__)

TIER_SUFFIXES = (".textgrid", ".eaf")
SUBTITLE_SUFFIXES = (".srt", ".vtt")
PRIMARY_SUFFIXES = (*TIER_SUFFIXES, ".txt", ".lab")  # their files take precedence over a manifest with an unusual name
SIDECAR_SUFFIXES = (*PRIMARY_SUFFIXES, *SUBTITLE_SUFFIXES)  # in order of precedence

_EXCLUDED_NAME = re.compile(
    r"\.(eaf|pfsx?|jsonl?|xml|html?|ya?ml|[ct]sv|[cs]tm|cue|log|meta|md5|sha\d*|f0|phn|bak)$|~$"
)
_BINARY_OR_MARKUP = re.compile(r'[\x01-\x08]|^(?:<[?!]|\{"|\{$)')
_MEDIA_DIRECTORY_NAMES = (".", *AUDIO_DIRECTORY_NAMES, "media", "Media", "Audio", "WAV")
_MICROPHONE_SUFFIX = re.compile(r"_mic\d$")  # as in VCTK

type TranscriptPaths = dict[Path, list[Path]]  # for each audio file, in order of precedence
type _DirectoryKey = tuple[str, ...]


def pair_sidecars(files: list[Path], suffixes: tuple[str, ...] = PRIMARY_SUFFIXES) -> TranscriptPaths:
    """Return the sidecars of each audio file in `files`: for a.wav, those named like a.txt or a.wav.txt."""
    sidecars_by_stem = defaultdict(list)
    for path in files:
        if path.suffix.lower() in suffixes:
            sidecars_by_stem[casefold_name(str(path).removesuffix(path.suffix))].append(path)
    pairs = {}
    for path in filter(is_audio, files):
        stems = (str(path).removesuffix(path.suffix), str(path))
        pairs[path] = _sort_by_precedence(
            sidecar for stem in stems for sidecar in sidecars_by_stem.get(casefold_name(stem), ())
        )
    return pairs


def select_best_media(paths: Iterable[Path]) -> Path | None:
    """Of several `paths` that record one event, prefer audio to video, and WAV to other audio."""
    return min(
        paths, key=lambda path: (path.suffix.lower() in VIDEO_SUFFIXES, path.suffix.lower() != ".wav"), default=None
    )


class CorpusIndex:
    """Searches the corpus at `root` for the audio or transcript of a file that no sibling of the same stem pairs with.

    `list_files` returns the corpus's files, and is not called until they are needed.
    """

    def __init__(self, root: Path, list_files: Callable[[], Iterable[Path]], tier: str | None) -> None:
        self.matched_transcripts: set[Path] = set()  # matched to audio, whether or not their source was selected
        self._root = root
        self._list_files = list_files
        self._tier = tier
        self._selected_sources: set[str] = set()
        self._resolver = PathResolver()

    def find_transcripts(self, audio_paths: list[Path]) -> TranscriptPaths:
        """Pair one directory's `audio_paths` with files of a suffix that most have, or else of a parallel directory."""
        parts = self._get_directory_parts(audio_paths[0])
        sources = self._find_sources(audio_paths, [("same", *parts)])
        sources = sources or self._find_sources(audio_paths, _list_parallel_keys(parts))
        for pairs in sources.values():
            self.matched_transcripts.update(*pairs.values())
        names = match_tier_names(self._tier or "", list(sources)) or _select_likely_sources(list(sources))
        if not names:
            return {}
        if len(names) > 1:
            problem = f"its recordings have several texts; name one with --tier: {', '.join(sorted(sources))}"
            raise TierError(problem, audio_paths[0].parent)
        (selected,) = names
        if selected not in self._selected_sources:
            self._selected_sources.add(selected)
            rejected = "".join(f", not {name}" for name in sources if name != selected)
            log.info("%s: taking the transcripts from %s%s", self._root, selected, rejected)
        return sources[selected]

    def find_media(self, eaf_path: Path) -> Path | None:
        """Return the nearest media file that the header of `eaf_path` links, or else a recording of the same stem."""
        links = read_media_links(eaf_path)
        directories = [
            base / name for base in (eaf_path.parent, eaf_path.parent / "..") for name in _MEDIA_DIRECTORY_NAMES
        ]
        for candidates in (
            (path for link in links for path in link.relative_paths),
            (directory / link.name for link in links for directory in directories),
            (path for link in links for path in self._find_audio_by_stem(Path(link.name).stem, eaf_path)),
            (path for link in links for path in link.absolute_paths),
            self._find_audio_by_stem(eaf_path.stem, eaf_path),
        ):
            paths = map(self._resolver.resolve_path, candidates)
            if media := select_best_media(path for path in paths if path.is_file() and is_audio(path)):
                normalized = Path(os.path.normpath(media))
                return normalized if normalized.resolve() == media.resolve() else media
        return None

    def is_linked(self, eaf_path: Path, audio_path: Path) -> bool:
        with suppress(InputError):  # a broken file is reported when the user names it
            return self.find_media(eaf_path) == audio_path
        return False

    def is_orphan_transcript(self, path: Path) -> bool:
        """Return whether `path`, which has no audio of its name in its directory, is a transcript with no recording."""
        suffix = path.suffix.lower()
        is_selected_suffix = any(
            f".{name.rpartition('.')[2]}" == suffix for name in self._selected_sources if "." in name
        )
        if path in self.matched_transcripts or not (suffix in SIDECAR_SUFFIXES or is_selected_suffix):
            return False
        if not self._selected_sources or path.parent in self._audio_directories:
            return True
        return casefold_name(path.stem) not in self._audio_by_stem  # its audio may be in a split that is not read

    def _get_directory_parts(self, path: Path) -> tuple[str, ...]:
        return path.parent.relative_to(self._root).parts

    def _find_sources(self, audio_paths: list[Path], keys: list[_DirectoryKey]) -> dict[str, TranscriptPaths]:
        """Return each source of transcripts for `audio_paths` in the directories that have one of `keys`.

        A source is named by its suffix or its directory, as in `*.trn` or `txt/`.
        """
        sources: dict[str, TranscriptPaths] = defaultdict(lambda: defaultdict(list))
        audio_parts = set(map(normalize_name, self._get_directory_parts(audio_paths[0])))
        for audio_path in audio_paths:
            suffixes = {
                path: suffix
                for key in keys
                for stem in _list_stems(audio_path)
                for path, suffix in self._text_index.get((key, stem), ())
            }
            for path in _sort_by_precedence(suffixes):
                parts = map(normalize_name, self._get_directory_parts(path))
                directory = "".join(f"{part}/" for part in parts if part not in audio_parts)
                pattern = "" if suffixes[path] in SIDECAR_SUFFIXES else f"*{suffixes[path]}"
                sources[directory + pattern or "./"][audio_path].append(path)
        return {
            name: pairs
            for name, pairs in sources.items()
            if "*" not in name or (2 * len(pairs) > len(audio_paths) and _is_plain_text(next(iter(pairs.values()))[0]))
        }

    def _find_audio_by_stem(self, stem: str, eaf_path: Path) -> list[Path]:
        """Return the audio files named `stem` in one directory with no .eaf files of its own, or in that of `eaf_path`.

        Of several such directories, the one parallel to that of `eaf_path` counts.
        """
        matches = [
            path
            for path in self._audio_by_stem.get(casefold_name(stem), ())
            if path.parent == eaf_path.parent or path.parent not in self._eaf_directories
        ]
        if len({path.parent for path in matches}) > 1:
            keys = set(_list_parallel_keys(self._get_directory_parts(eaf_path)))
            matches = [
                path for path in matches if keys.intersection(_list_parallel_keys(self._get_directory_parts(path)))
            ]
        return matches if len({path.parent for path in matches}) == 1 else []

    @cached_property
    def _is_audio_by_path(self) -> dict[Path, bool]:
        return {path: is_audio(path) for path in self._list_files()}

    @cached_property
    def _audio_by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path, is_audio_file in self._is_audio_by_path.items():
            for stem in _list_stems(path) if is_audio_file else ():
                index[stem].append(path)
        return index

    @cached_property
    def _audio_directories(self) -> set[Path]:
        return {path.parent for path, is_audio_file in self._is_audio_by_path.items() if is_audio_file}

    @cached_property
    def _eaf_directories(self) -> set[Path]:
        return {path.parent for path in self._is_audio_by_path if path.suffix.lower() == ".eaf"}

    @cached_property
    def _text_index(self) -> dict[tuple[_DirectoryKey, str], list[tuple[Path, str]]]:
        """Each possible transcript as (path, suffix), by directory key and stem, for a split at every dot."""
        index = defaultdict(list)
        for path, is_audio_file in self._is_audio_by_path.items():
            name = casefold_name(path.name)
            if is_audio_file or _EXCLUDED_NAME.search(name):
                continue
            parts = self._get_directory_parts(path)
            is_beside_audio = path.parent in self._audio_directories
            keys = [("same", *parts)] if is_beside_audio else _list_parallel_keys(parts)
            for dot in re.finditer(r"\.", name):
                suffix = name[dot.start() :]
                if not is_beside_audio or suffix not in SIDECAR_SUFFIXES:  # `pair_sidecars` finds the others
                    for key in keys:
                        index[key, name[: dot.start()]].append((path, suffix))
        return index


def _list_parallel_keys(parts: tuple[str, ...]) -> list[_DirectoryKey]:
    """Return keys that two directories share if their path `parts` differ in one name, as wav/p1 and txt/p1 do."""
    names = [normalize_name(name) for name in parts]
    return [("parallel", *names[:index], *names[index + 1 :]) for index in range(len(names) + 1)]


def _list_stems(audio_path: Path) -> list[str]:
    """Return the case-folded stems that a transcript of `audio_path` may have, from the shortest to the longest."""
    stems = (_MICROPHONE_SUFFIX.sub("", audio_path.stem), audio_path.stem, audio_path.name)
    return list(dict.fromkeys(map(casefold_name, stems)))


def _sort_by_precedence(paths: Iterable[Path]) -> list[Path]:
    """Return the distinct `paths` in the order of `SIDECAR_SUFFIXES`, with other suffixes last."""
    return sorted(
        dict.fromkeys(paths), key=lambda path: (*SIDECAR_SUFFIXES, path.suffix.lower()).index(path.suffix.lower())
    )


def _is_plain_text(path: Path) -> bool:
    """Return whether `path` starts as text that is neither XML nor JSON."""
    return not any(map(_BINARY_OR_MARKUP.search, read_head_lines(path)))


def _select_likely_sources(names: list[str]) -> list[str]:
    """Drop the source `names` that describe the speech or have a cleaned version, then prefer those named as text."""
    # A suffix as short as .mb is a language code, not a Toolbox tier.
    names = [name for name in names if infer_role(re.sub(r"\.\w{1,3}\b", "", name)) is not TierRole.DESCRIPTION]
    names = [name for name in names if not _has_cleaned_version(name, names)]
    return [name for name in names if infer_role(name.partition("*")[0]) is TierRole.TEXT] or names


def _has_cleaned_version(name: str, names: list[str]) -> bool:
    return f"{name}.cleaned" in names or (".original" in name and name.replace(".original", ".normalized") in names)
