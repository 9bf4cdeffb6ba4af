"""The on-disk cache of compiled decoding graphs, keyed by the content of the lexicon and the language model."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from asr.acoustic.phones import PronunciationTable
from asr.decoder.graph import CompiledVocabulary, DecodingGraph
from asr.errors import InputError
from asr.model.arrays import CORRUPT_FILE_ERRORS, read_arrays
from asr.model.record import Model
from asr.support.cache import compute_cache_key, evict_oldest_files
from asr.support.files import FileSnapshot, create_cache_directory, write_atomically

_CACHE_VERSION = 1  # increment when `Model.compile_vocabulary` changes its result for the same files
_MAX_ENTRIES = 16


def load_vocabulary(model: Model) -> CompiledVocabulary:
    """Return the compiled vocabulary of `model`, from the cache if its lexicon and language model are files."""
    directory = create_cache_directory("vocabularies")
    if not (directory and isinstance(model.lexicon, FileSnapshot) and isinstance(model.lm, FileSnapshot)):
        return model.compile_vocabulary()
    settings = model.acoustic.phones, model.is_grapheme_based, model.grapheme_table, model.additions
    layout = PronunciationTable._fields, DecodingGraph._fields  # the arrays are stored by position
    key = compute_cache_key(_CACHE_VERSION, (settings, layout), [model.lexicon.data, model.lm.data])
    path = directory / f"{key}.npz"
    with suppress(*CORRUPT_FILE_ERRORS):
        return _read_vocabulary(path)
    vocabulary = model.compile_vocabulary()
    with suppress(InputError, OSError):  # a full disk only slows the next start
        _write_vocabulary(vocabulary, path)
    evict_oldest_files(directory.iterdir(), max_files=_MAX_ENTRIES)  # including temporary files of killed processes
    return vocabulary


def _read_vocabulary(path: Path) -> CompiledVocabulary:
    words, pieces, *arrays = read_arrays(path).values()
    split = len(PronunciationTable._fields)
    pronunciations = PronunciationTable(*arrays[:split])
    return CompiledVocabulary(
        _decode_lines(words), _decode_lines(pieces), pronunciations, DecodingGraph(*arrays[split:])
    )


def _write_vocabulary(vocabulary: CompiledVocabulary, path: Path) -> None:
    texts = map(_encode_lines, (vocabulary.words, vocabulary.pieces))
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, *texts, *vocabulary.pronunciations, *vocabulary.graph)


def _encode_lines(lines: list[str]) -> np.ndarray:
    return np.frombuffer("".join(f"{line}\n" for line in lines).encode(), np.uint8)


def _decode_lines(array: np.ndarray) -> list[str]:
    return array.tobytes().decode().split("\n")[:-1]
