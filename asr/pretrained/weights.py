"""Finding a model's files, by name or by SHA-256: in a local directory, in the cache, or on the Hugging Face hub.

A `name` is a hub repository (`OWNER/NAME`) or the absolute path of a local directory.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from asr.errors import InputError
from asr.pretrained import hub
from asr.support.files import StrPath, get_cache_path

WEIGHTS_FILENAME = "model.safetensors"
TOKENIZER_FILENAME = "tokenizer.json"
CONFIG_FILENAME = "config.json"
_REPOSITORY_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class ModelType(NamedTuple):
    """The architecture that a model's files must have."""

    name: str  # the `model_type` of its config.json
    mismatch_message: str


def is_local_directory(name: str) -> bool:
    return not _REPOSITORY_PATTERN.fullmatch(name)


def get_model_directory(name: StrPath) -> Path:
    """Return `name` as a directory, with `~` expanded. It may also be the path of the weights file."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111, as Path.expanduser raises an error for an unknown user
    return path.parent if path.name == WEIGHTS_FILENAME else path


def fetch_file(
    name: str, filename: str = WEIGHTS_FILENAME, revision: str | None = None, model_type: ModelType | None = None
) -> Path:
    """Return the path of a file whose checksum is not known. It is downloaded only if this machine has no copy.

    Without a `revision`, any cached revision is used, and a download is from the main branch. A repository that is
    not of `model_type` is rejected before the download.
    """
    local_path = get_model_directory(name) / filename
    if is_local_directory(name) and local_path.is_file():
        return local_path
    copy_path = _get_manual_copy_path(name, filename)
    if copy_path.is_file():
        return copy_path
    if is_local_directory(name):
        raise InputError(f"no such file; restore it, or put a copy at {copy_path}", local_path)
    remote_revision = revision or hub.MAIN_BRANCH
    with hub.translate_hub_errors(name, filename, remote_revision, copy_path):
        for path in hub.list_cached_files(name, filename):
            if revision in (None, hub.get_revision(path)):
                return path
        if model_type and _fetch_model_type(name, remote_revision) != model_type.name:
            raise InputError(model_type.mismatch_message, name)
        return hub.download_file(name, filename, remote_revision)


def fetch_by_checksum(name: str, filename: str, checksum: str, revisions: Sequence[str]) -> Path:
    """Return the path of the `filename` whose SHA-256 is `checksum`. On the hub, `revisions` are tried first."""
    if is_local_directory(name):
        path = fetch_file(name, filename)
        if compute_checksum(path) != checksum:
            problem = f"is not the encoder that the model was trained with, whose SHA-256 is {checksum}"
            raise InputError(f"{problem}; restore that one, or train again", path)
        return path
    copy_path = _get_manual_copy_path(name, filename)
    if copy_path.is_file() and compute_checksum(copy_path) == checksum:
        return copy_path
    try:
        with hub.translate_hub_errors(name, filename, [*revisions, hub.MAIN_BRANCH][0], copy_path):
            return _fetch_from_hub(name, filename, checksum, revisions)
    except InputError as error:
        if not copy_path.is_file():
            raise
        raise InputError(f"does not have the expected SHA-256, {checksum}. {error}", copy_path) from None


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file, and verify it against the name of its blob, which the hub's client never does."""
    try:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", path) from None
    if _get_blob_checksum(path) not in (None, checksum):
        raise create_damaged_file_error(path)
    return checksum


def create_damaged_file_error(path: Path) -> InputError:
    """Name the target of a symbolic link, because the hub's client would recreate a deleted link to the same blob."""
    return InputError("is damaged; delete it and fetch it again", path.resolve())


def _fetch_from_hub(repository: str, filename: str, checksum: str, revisions: Sequence[str]) -> Path:
    for path in hub.list_cached_files(repository, filename):
        if _get_blob_checksum(path) in (None, checksum) and compute_checksum(path) == checksum:
            return path
    for revision in hub.find_revisions(repository, filename, checksum, revisions):
        path = hub.download_file(repository, filename, revision)
        if compute_checksum(path) == checksum:
            return path
    problem = "is not the encoder that the model was trained with, at any revision that the hub serves"
    remedy = f"put the {filename} whose SHA-256 is {checksum} at {_get_manual_copy_path(repository, filename)}"
    raise InputError(f"{problem}; {remedy}, or train again", repository)


def _fetch_model_type(repository: str, revision: str) -> str | None:
    config_path = hub.download_file(repository, CONFIG_FILENAME, revision)
    try:
        return json.loads(config_path.read_bytes()).get("model_type")
    except ValueError:
        raise create_damaged_file_error(config_path) from None


def _get_blob_checksum(path: Path) -> str | None:
    """Return the SHA-256 that names the blob to which `path` links in the hub's cache, or None if there is none."""
    blob = path.readlink() if path.is_symlink() else path
    return blob.name if blob.parent.name == "blobs" and hub.SHA256_PATTERN.fullmatch(blob.name) else None


def _get_manual_copy_path(name: str, filename: str) -> Path:
    """Return the path at which a user may put `filename`, to work offline or after its directory has moved."""
    subdirectory = get_model_directory(name).name if is_local_directory(name) else name
    return get_cache_path("weights") / subdirectory / filename
