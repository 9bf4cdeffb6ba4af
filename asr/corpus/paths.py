"""Finding audio files: all those in a directory, or the one that a manifest names."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path

from asr.annotations.parsing import casefold_name, normalize_name
from asr.audio import AUDIO_SUFFIXES, has_audio_track
from asr.errors import InputError
from asr.support.escaping import unescape_name

AUDIO_DIRECTORY_NAMES = ("clips", "wavs", "wav", "audio", "audios", "recordings")
# Suffixes of the text files in a corpus. A file with neither one of these nor an audio suffix is probed.
TEXT_SUFFIXES = frozenset(
    {".txt", ".lab", ".textgrid", ".tsv", ".csv", ".tab", ".json", ".jsonl", ".scp", ".fileids", ".transcription"}
    | {".md", ".srt", ".vtt", ".eaf", ".pfsx", ".wrd", ".phn", ".trn", ".ctm", ".stm", ".html", ".arpa", ".gram"}
)


def is_audio(path: Path) -> bool:
    """Return whether `path` is audio, by its suffix or, if that is unknown, by its content."""
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES or suffix in TEXT_SUFFIXES:
        return suffix in AUDIO_SUFFIXES
    return path.is_file() and _has_audio_track(path.absolute(), path.stat().st_mtime_ns)


@lru_cache(maxsize=1 << 16)
def _has_audio_track(path: Path, mtime_ns: int) -> bool:
    """Probe `path`. `mtime_ns` is only part of the cache key."""
    return has_audio_track(path)


def list_directory(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the sorted files and subdirectories of `directory`, without hidden ones and links to its ancestors."""
    try:
        paths = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", directory) from None
    ancestors = {path.resolve() for path in (directory, *directory.parents)}
    files = []
    subdirectories = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif path.resolve() not in ancestors:
            subdirectories.append(path)
    return files, subdirectories


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield the files of `directory`, then those of each subdirectory, recursively."""
    files, subdirectories = list_directory(directory)
    yield from files
    for subdirectory in subdirectories:
        yield from walk_files(subdirectory)


class PathResolver:
    """Finds the path on disk whose components equal a given path's under Unicode normalization."""

    def __init__(self) -> None:
        self._index_entries = cache(_index_entries)

    def resolve_path(self, path: Path) -> Path:
        """Return `path` with each component spelled as on disk. An exact match wins, and a missing one is unchanged."""
        if str(path).isascii() or path == path.parent or os.path.lexists(path):
            return path
        directory = self.resolve_path(path.parent)
        if os.path.lexists(directory / path.name):
            return directory / path.name
        return directory / self._index_entries(directory).get(normalize_name(path.name), path.name)


class AudioLocator:
    """Resolves the audio names in a listing, with or without their suffix, against a search path of `directories`."""

    def __init__(self, *directories: Path) -> None:
        self._directories = [directory for directory in directories if directory.is_dir()]
        self._index_audio = cache(_index_audio)
        self._resolver = PathResolver()

    @classmethod
    def from_directory(cls, directory: Path, *fallbacks: Path) -> AudioLocator:
        """Return a locator that searches `directory`, its usual audio subdirectories, and then `fallbacks`."""
        return cls(directory, *(directory / name for name in AUDIO_DIRECTORY_NAMES), *fallbacks)

    def find_audio(self, name: str) -> Path:
        """Return the path of `name` in the first directory that has it, or else in the only subdirectory that does.

        A file that is not found gets a path in the first directory, and is reported when it is opened.
        """
        name = name.replace("\\", "/")
        for directory in self._directories:
            path = self._resolver.resolve_path(directory / name)
            if path.is_file():
                return path
            if not is_audio(path) and (match := self._index_audio(path.parent).get(casefold_name(path.name))):
                return match
        unescaped_name = unescape_name(name)
        if unescaped_name != name:
            path = self.find_audio(unescaped_name)
            if path.exists():
                return path
        matches = self._subdirectory_index.get(casefold_name(name), [])
        return matches[0] if len(matches) == 1 else self._directories[0] / name

    @cached_property
    def _subdirectory_index(self) -> dict[str, list[Path]]:
        """The files one level below the first directory, by case-folded name and, for audio, also by stem."""
        index = defaultdict(list)
        for subdirectory in list_directory(self._directories[0])[1]:
            with suppress(InputError):  # an unreadable directory
                for path in list_directory(subdirectory)[0]:
                    for name in {path.name, path.stem} if path.suffix.lower() in AUDIO_SUFFIXES else {path.name}:
                        index[casefold_name(name)].append(path)
        return index


def _index_entries(directory: Path) -> dict[str, str]:
    """Return the entry names of `directory`, by their normalized form."""
    with suppress(OSError, ValueError):  # the file is reported when it is opened
        return {normalize_name(name): name for name in sorted(path.name for path in directory.iterdir())}
    return {}


def _index_audio(directory: Path) -> dict[str, Path]:
    """Return the audio files of `directory`, by their case-folded stem."""
    files = list_directory(directory)[0] if directory.is_dir() else []
    return {casefold_name(path.stem): path for path in files if is_audio(path)}
