"""Directories named after the one word that is spoken in each of their recordings, as in Speech Commands."""

import logging
import statistics
import unicodedata
from contextlib import suppress
from pathlib import Path

from asr.audio import probe_audio
from asr.corpus.line_files import read_content_lines
from asr.corpus.paths import AUDIO_DIRECTORY_NAMES, PathResolver
from asr.corpus.splits import infer_split
from asr.corpus.utterance import Utterance
from asr.errors import InputError, format_truncated_list

log = logging.getLogger(__name__)

_MAX_MEDIAN_SECONDS = 2.5  # longer recordings are sentences, and their directories are speakers
_MAX_PROBED_FILES = 40
_HELD_OUT_LISTS = ("testing_list.txt", "validation_list.txt")


def read_word_directories(root: Path, audio_paths: list[Path], split: str | None) -> list[Utterance]:
    """Return `audio_paths` with their directory names as text, or nothing if those do not look like spoken words."""
    audio_paths = [path for path in audio_paths if path.parent != root and not path.parent.name.startswith("_")]
    words = sorted({path.parent.name for path in audio_paths})
    if len(words) < 2 or not all(map(_is_word, words)) or not _are_short(audio_paths):
        return []
    message = "%s: has no transcripts, so each directory's name is taken as the word spoken: %s"
    log.warning(message, root, format_truncated_list(words))
    if split:
        audio_paths = _select_split(audio_paths, split)
    return [
        Utterance(path, str(path), path.parent.name, path.name.rpartition("_nohash_")[0] or None)
        for path in audio_paths
    ]


def _is_word(name: str) -> bool:
    is_alphabetic = all(unicodedata.category(character)[0] in "LM" or character in "'’" for character in name)
    is_reserved = name.lower() in AUDIO_DIRECTORY_NAMES or name.lower().startswith(("speaker", "spk"))
    return is_alphabetic and not is_reserved


def _are_short(audio_paths: list[Path]) -> bool:
    durations = []
    for path in audio_paths[:: len(audio_paths) // _MAX_PROBED_FILES + 1]:
        with suppress(InputError):  # a broken file is reported when it is used
            durations.append(probe_audio(path).duration)
    return bool(durations) and statistics.median(durations) <= _MAX_MEDIAN_SECONDS


def _select_split(audio_paths: list[Path], split: str) -> list[Path]:
    """Return the `audio_paths` in `split`. Speech Commands lists its held-out recordings, and the rest are train."""
    root = audio_paths[0].parent.parent
    list_names = [name for name in _HELD_OUT_LISTS if (root / name).is_file()]
    if not list_names:
        return audio_paths
    resolver = PathResolver()
    held_out_splits = {
        resolver.resolve_path(root / line): infer_split(name)
        for name in list_names
        for _, line in read_content_lines(root / name)
    }
    selected = [path for path in audio_paths if held_out_splits.get(path, "train") == split]
    if not selected:
        raise InputError(f"has no {split} part according to {', '.join(list_names)}", root)
    log.info("%s: using the %s part, according to %s", root, split, ", ".join(list_names))
    return selected
