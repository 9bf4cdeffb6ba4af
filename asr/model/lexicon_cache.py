"""The on-disk cache of large parsed lexicons, which load several times faster than their text is parsed."""

import marshal
import sys
from contextlib import suppress
from itertools import starmap

from asr.errors import InputError
from asr.lexicon.dictionary import Lexicon, Pronunciation, read_lexicon
from asr.support.cache import compute_cache_key, evict_oldest_files, read_with_checksum, write_with_checksum
from asr.support.files import FileSnapshot, StrPath, create_cache_directory

_CACHE_VERSION = 1  # increment when `read_lexicon` changes its result for the same file
_MAX_ENTRIES = 4
_MIN_CACHED_BYTES = 200_000


def load_lexicon(file: StrPath) -> Lexicon:
    """Return the lexicon in `file`, from the cache if it is a large `FileSnapshot`."""
    if not isinstance(file, FileSnapshot) or len(file.data) <= _MIN_CACHED_BYTES:
        return read_lexicon(file)
    directory = create_cache_directory("lexicons")
    if directory is None:
        return read_lexicon(file)
    path = directory / compute_cache_key(_CACHE_VERSION, sys.version, [file.data])  # marshal's format follows Python's
    if data := read_with_checksum(path):
        return {word: list(starmap(Pronunciation, variants)) for word, variants in marshal.loads(data).items()}
    lexicon = read_lexicon(file)
    entries = {
        word: [(tuple(map(sys.intern, phones)), probability) for phones, probability in variants]
        for word, variants in lexicon.items()
    }
    with suppress(InputError, OSError):
        write_with_checksum(path, marshal.dumps(entries))
    evict_oldest_files(directory.iterdir(), max_files=_MAX_ENTRIES)
    return lexicon
