"""Writing the output files that users name, and the overwrite policy for a file that already exists.

A *generated* file, which this program wrote at that path and nobody has modified, is replaced. A recording or other
binary file is never replaced. Any other file may contain the user's text, and is kept as a numbered backup.
"""

import filecmp
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from asr.errors import InputError
from asr.support.escaping import PERCENT_ESCAPE
from asr.support.files import StrPath, create_temporary_file, get_cache_path, get_file_opener

log = logging.getLogger(__name__)

_BINARY_BYTE = re.compile(rb"[\0-\x08\x0e-\x19]")
# The signatures of files that look binary but are text or an output format: UTF-16, gzip, xz, bzip2, PNG and npz.
_REPLACEABLE_SIGNATURE = re.compile(
    rb"\xff\xfe|\xfe\xff|\x1f\x8b|\xfd7zXZ|BZh|\x89PNG|PK\x03\x04.{26}[\w.]+\.npy", re.DOTALL
)


def write_text(path: StrPath, text: str, *, has_user_text: bool = False) -> None:
    """Write `text` as UTF-8 with `write_output`, compressed if `path` ends in .gz, .xz or .bz2."""
    opener = get_file_opener(path)
    with write_output(path, has_user_text=has_user_text) as temporary_path, opener(temporary_path, "wb") as file:
        file.write(text.encode(errors=PERCENT_ESCAPE))


@contextmanager
def write_output(path: StrPath, *, has_user_text: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block succeeds, it replaces `path` under the overwrite policy.

    `has_user_text` says that the content includes text that a person wrote, so the file is not marked as generated.
    """
    check_output_path(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or a device cannot be replaced
        return
    target = Path(path).resolve() if Path(path).is_symlink() else Path(path)
    with create_temporary_file(path) as temporary_path:
        if target.is_file():
            temporary_path.touch(0o600)  # until it gets the mode of `target`, which may be private
        yield temporary_path
        replace_output(temporary_path, target, is_generated_content=not has_user_text)


def check_output_path(path: StrPath) -> None:
    """Raise `InputError` for a `path` that `write_output` would refuse. Commands call this before any work."""
    path = Path(path)
    if path.is_dir():
        raise InputError("is a directory; name a file for the output", path)
    if path.is_file():
        with path.open("rb") as file:
            header = file.read(8192)
        if _BINARY_BYTE.search(header) and not _REPLACEABLE_SIGNATURE.match(header):
            raise InputError("is a recording or other data, so it is left alone; choose another name", path)
    if path.is_file() or not path.exists():
        check_parent_writable(path)


def check_parent_writable(path: StrPath) -> None:
    """Raise `InputError` unless the nearest existing ancestor of `path` is a writable directory."""
    parent = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"cannot be written, as {parent} is not a writable directory; choose another", path)


def replace_output(source: Path, target: Path, *, is_generated_content: bool) -> None:
    """Move `source` to `target`, which keeps its mode. `is_generated_content` says that `source` has no user text."""
    if target.is_file():
        shutil.copymode(target, source)
        if filecmp.cmp(source, target, shallow=False):
            is_generated_content = is_generated(target)  # rewriting a user's file with the same bytes does not mark it
        elif not discard_generated_marker(target):
            _move_to_backup(target)
    source.replace(target)
    if is_generated_content:
        with suppress(OSError):  # without the marker, the next write keeps a backup
            marker_path = _get_marker_path(target)
            marker_path.parent.mkdir(parents=True, exist_ok=True)
            marker_path.touch()


def remove_output(path: Path) -> None:
    """Delete `path` if it is generated, or else move it to a numbered backup. It need not exist."""
    if path.is_file() and not discard_generated_marker(path):
        _move_to_backup(path)
    path.unlink(missing_ok=True)


def is_generated(path: Path) -> bool:
    """Return whether this program wrote the current content of `path`, at that path, with no user text in it."""
    return _get_marker_path(path).exists()


def discard_generated_marker(path: Path) -> bool:
    """Unmark `path` as generated, before it is moved or replaced. Return whether it was marked."""
    try:
        _get_marker_path(path).unlink()
    except OSError:
        return False
    return True


def _get_marker_path(path: Path) -> Path:
    """Return the empty file in the cache whose existence says that `path`, with its current content, is generated.

    The path is part of the key, because a person may write the same text that was once recognized in another file.
    """
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(os.fsencode(path.resolve()))
    return get_cache_path("generated") / digest.hexdigest()[:32]


def _move_to_backup(path: Path) -> None:
    """Rename `path`, unless it is empty, to the first unused name of the form `NAME.~1~`."""
    if not path.stat().st_size:
        return
    for number in count(1):
        backup_path = path.with_name(f"{path.name}.~{number}~")
        with suppress(FileExistsError):
            backup_path.touch(exist_ok=False)  # reserves the name against other processes
            break
    path.replace(backup_path)
    log.warning("%s: may have been edited, so what it held is kept as %s", path, backup_path.name)
