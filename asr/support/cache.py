"""Cache files: keys, checksums and eviction."""

import hashlib
import math
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from asr import __version__
from asr.support.files import write_atomically

_CHECKSUM_BYTES = 4


def compute_cache_key(format_version: int, settings: object, contents: Iterable[bytes] = ()) -> str:
    """Return 32 hexadecimal digits that identify a cache entry or a checkpoint.

    The key covers the release version, `format_version`, the `repr` of `settings` and the input data in `contents`.
    The caller declares `format_version` beside the code that writes the entry, and increments it whenever the layout
    of the entry or the computation behind it changes.
    """
    digest = hashlib.sha256(repr((__version__, format_version, settings)).encode())
    for data in contents:
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()[:32]


def write_with_checksum(path: Path, data: bytes) -> None:
    """Write `data` atomically, preceded by its CRC-32."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(zlib.crc32(data).to_bytes(_CHECKSUM_BYTES) + data)


def read_with_checksum(path: Path) -> bytes | None:
    """Return the data that `write_with_checksum` wrote, or None if `path` is missing or corrupt."""
    with suppress(OSError), path.open("rb") as file:
        checksum = file.read(_CHECKSUM_BYTES)
        data = file.read()
        if data and checksum == zlib.crc32(data).to_bytes(_CHECKSUM_BYTES):
            return data
    return None


def evict_oldest_files(paths: Iterable[Path], *, max_files: float = math.inf, max_bytes: float = math.inf) -> None:
    """Delete the least recently modified `paths` until at most `max_files` remain, with at most `max_bytes` in all."""
    with suppress(OSError):  # another process may be evicting the same files
        stats = {path: path.stat() for path in paths}
        newest_first = sorted(((stat.st_mtime, stat.st_size, path) for path, stat in stats.items()), reverse=True)
        total_bytes = 0
        for file_count, (_, size, path) in enumerate(newest_first, start=1):
            total_bytes += size
            if file_count > max_files or total_bytes > max_bytes:
                path.unlink()
