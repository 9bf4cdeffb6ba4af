"""Replacing a model's files as one transaction, without touching anything else in its directory.

A save holds a lock and writes the new files to a staging subdirectory, `model.json` last. That file commits the save.
The files are then moved into place, `model.json` last again. So a killed process leaves either an uncommitted staging
directory, which the next save deletes, or a committed one, which the next save or load finishes moving.
"""

import filecmp
import glob
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asr.errors import InputError
from asr.model.file_names import (
    ARRAYS_FILE,
    COMPRESSED_LM_FILE,
    FORMAT_NAME,
    GUESSED_LEXICON_FILE,
    LEXICON_FILE,
    LM_FILE,
    SETTINGS_FILE,
)
from asr.support.files import BUNDLED_MODEL_DIRECTORY, StrPath
from asr.support.outputs import check_parent_writable, discard_generated_marker, remove_output, replace_output

STAGING_NAME = ".save.part"
_LOCK_NAME = ".save.lock"


def check_destination(directory: StrPath) -> None:
    """Raise `InputError` unless `directory` is writable and is new, empty or a model."""
    path = Path(directory)
    if path.exists() and not _is_empty_or_model(path):
        raise InputError("exists and is not a model, so it is left alone; choose another name", directory)
    check_parent_writable(path / SETTINGS_FILE)


@contextmanager
def stage_model_files(directory: StrPath) -> Iterator[Path]:
    """Yield an empty directory for the new files, with `model.json` written last, then move them into `directory`."""
    check_destination(directory)
    path = Path(directory)
    is_new = not path.exists()
    try:
        with _lock_directory(path):
            _finish_save(path)
            _remove_sibling_staging_directories(path)
            try:
                (path / STAGING_NAME).mkdir()
                _copy_mode(path / STAGING_NAME, path)
                yield path / STAGING_NAME
            finally:
                _finish_save(path)
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}); choose another directory", directory) from None
    finally:
        if is_new:
            with suppress(OSError):
                path.rmdir()  # succeeds only after a failed save, which leaves it empty


def read_without_overlapping_save[Value](directory: Path, read: Callable[[], Value]) -> Value:
    """Return `read()`, which reads the model in `directory`, repeating it if a save moved files meanwhile."""
    while True:
        if _is_committed(directory):
            with _lock_directory(directory):
                _finish_save(directory)
        save_id = _get_save_id(directory)
        try:
            value = read()
        except InputError:
            if _is_unchanged(directory, save_id):
                raise
        else:
            if _is_unchanged(directory, save_id):
                return value


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    from filelock import FileLock  # slow to import, and a load rarely needs it

    with FileLock(directory / _LOCK_NAME):
        try:
            yield
        finally:
            # Safe while the lock is held: filelock retries if the file that it locked was unlinked.
            with suppress(OSError):  # Windows refuses, and there filelock deletes the file on release
                (directory / _LOCK_NAME).unlink()


def _finish_save(directory: Path) -> None:
    """Move the files of a committed save into `directory`, and delete the staging directory in any case."""
    staging = directory / STAGING_NAME
    if _is_committed(directory):
        if (staging / ARRAYS_FILE).exists():  # nothing has been moved yet, so `staging` lists the whole new model
            _remove_obsolete_files(directory)
            _copy_mode(staging / ARRAYS_FILE, directory / ARRAYS_FILE)
            (staging / ARRAYS_FILE).replace(directory / ARRAYS_FILE)
        for name in (LEXICON_FILE, LM_FILE, GUESSED_LEXICON_FILE, SETTINGS_FILE):
            if (staging / name).exists():
                _copy_mode(staging / name, directory / SETTINGS_FILE)  # a private model's new files are private too
                replace_output(
                    staging / name, directory / name, is_generated_content=discard_generated_marker(staging / name)
                )
    shutil.rmtree(staging, ignore_errors=True)


def _remove_obsolete_files(directory: Path) -> None:
    """Remove the old model's optional files that the staged model lacks."""
    if not (directory / STAGING_NAME / GUESSED_LEXICON_FILE).exists():
        remove_output(directory / GUESSED_LEXICON_FILE)
    packed_lm = directory / COMPRESSED_LM_FILE
    if packed_lm.is_file() and filecmp.cmp(packed_lm, BUNDLED_MODEL_DIRECTORY / COMPRESSED_LM_FILE, shallow=False):
        packed_lm.unlink()
    remove_output(packed_lm)


def _remove_sibling_staging_directories(directory: Path) -> None:
    """Remove the `.NAME.12345678.part` directories that killed saves of version 0.3 left beside a model."""
    directory = directory.resolve()
    for sibling in directory.parent.glob(f".{glob.escape(directory.name)}.{'[0-9a-f]' * 8}.part"):
        shutil.rmtree(sibling, ignore_errors=True)


def _copy_mode(path: Path, template: Path) -> None:
    with suppress(OSError):  # `template` may not exist, and some file systems have no modes
        shutil.copymode(template, path)


def _is_empty_or_model(directory: Path) -> bool:
    try:
        # In this order, the answer is also right while another process makes the first save.
        if {path.name for path in directory.iterdir()} <= {STAGING_NAME, _LOCK_NAME} or _is_committed(directory):
            return True
        return bool(json.loads((directory / SETTINGS_FILE).read_bytes())["format"] == FORMAT_NAME)
    except OSError, ValueError, LookupError, TypeError, RecursionError:
        return False


def _is_committed(directory: Path) -> bool:
    return (directory / STAGING_NAME / SETTINGS_FILE).exists()


def _get_save_id(directory: Path) -> tuple[int, int] | None:
    """Return a value that each completed save changes, or None if `directory` has no `model.json`."""
    try:
        status = (directory / SETTINGS_FILE).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _is_unchanged(directory: Path, save_id: tuple[int, int] | None) -> bool:
    return not _is_committed(directory) and _get_save_id(directory) == save_id
