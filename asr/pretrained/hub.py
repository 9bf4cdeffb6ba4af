"""The Hugging Face hub and its client's cache. Nothing else in `asr` uses the network.

The client is imported inside each function, because it is slow to import and a warm start does not need it.
"""

import errno
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from asr.errors import InputError

log = logging.getLogger(__name__)

MAIN_BRANCH = "main"
SHA256_PATTERN = re.compile(r"[0-9a-f]{64}")

_DISK_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR
_MAX_TIMEOUT_SECONDS = 24 * 3600
_MIN_ANNOUNCED_BYTES = 100_000


def list_cached_files(repository: str, filename: str) -> list[Path]:
    """Return each cached revision of `filename`: that of the main branch first, and then the newest download."""
    from huggingface_hub import constants, try_to_load_from_cache

    main_path = try_to_load_from_cache(repository, filename)
    directory = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")])).expanduser()
    paths = filter(Path.is_file, directory.glob(f"snapshots/*/{filename}"))
    return sorted(paths, key=lambda path: (str(path) != main_path, -path.stat().st_mtime))


def get_revision(path: Path) -> str | None:
    """Return the commit of a file in the client's cache, or None for a file elsewhere."""
    is_cached = path.parent.parent.name == "snapshots" and path.parents[2].name.startswith("models--")
    return path.parent.name if is_cached else None


def download_file(repository: str, filename: str, revision: str) -> Path:
    """Download `filename` into the client's cache. Call it inside `translate_hub_errors`."""
    from huggingface_hub import hf_hub_download

    file_info = hf_hub_download(repository, filename, revision=revision, dry_run=True)
    if not file_info.is_cached and (size := file_info.file_size or 0) >= _MIN_ANNOUNCED_BYTES:
        message = "Downloading %s (%s MB) from the Hugging Face hub: %s. This is needed only once."
        log.info(message, repository, f"{size / 1e6:,.0f}", filename)
    return Path(hf_hub_download(repository, filename, revision=revision))


def find_revisions(repository: str, filename: str, checksum: str, preferred: Sequence[str]) -> Iterator[str]:
    """Yield the revisions whose `filename` may have this SHA-256: `preferred`, the main branch, then its history.

    The ETag of a large file is its SHA-256, so other weights are never downloaded. A small file's is a Git hash.
    """
    for revision in _list_revisions(repository, preferred):
        etag = _fetch_etag(repository, filename, revision)
        if etag and (etag == checksum or not SHA256_PATTERN.fullmatch(etag)):
            yield revision


def _list_revisions(repository: str, preferred: Sequence[str]) -> Iterator[str]:
    from huggingface_hub import errors, list_repo_commits

    yield from dict.fromkeys([*preferred, MAIN_BRANCH])
    with suppress(errors.HfHubHTTPError):  # a mirror may serve files and no history
        yield from (commit.commit_id for commit in list_repo_commits(repository))


def _fetch_etag(repository: str, filename: str, revision: str) -> str | None:
    """Return None if the hub does not serve `filename` at `revision`."""
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repository, filename, revision=revision)
    try:
        return get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT, retry_on_errors=True).etag
    except errors.RemoteEntryNotFoundError, errors.RevisionNotFoundError:
        return None
    except errors.HfHubHTTPError as error:
        if revision != MAIN_BRANCH and error.response.status_code in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return None  # a mirror may serve only the main branch
        raise


@contextmanager
def translate_hub_errors(repository: str, filename: str, revision: str, copy_path: Path) -> Iterator[None]:
    """Configure the client, and raise each of its errors as an `InputError`. `copy_path` is for a manual download."""
    from huggingface_hub import constants, errors

    constants.HF_HUB_DISABLE_TELEMETRY = True
    # The client's sockets overflow on a timeout of over 24 days, which is how some machines say "never".
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        yield
    except InputError:
        raise
    except errors.RepositoryNotFoundError, errors.HFValidationError:
        problem = "is neither a directory nor an open model on the Hugging Face hub"
        raise InputError(f"{problem}; check the name, or put its {filename} at {copy_path}", repository) from None
    except errors.RemoteEntryNotFoundError:
        raise InputError(f"has no {filename} on the hub; name a model that has one", repository) from None
    except Exception as error:  # the client passes on the errors of whichever HTTP library it uses
        if isinstance(error, OSError) and error.errno in _DISK_ERRNOS:
            problem = f"cannot hold {repository} ({error.strerror}); set HF_HOME to another directory"
            raise InputError(problem, constants.HF_HUB_CACHE) from None
        cause = type(error.__cause__ or error).__name__
        reason = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else f"its download failed ({cause})"
        url = f"https://huggingface.co/{repository}/resolve/{revision}/{filename}"
        remedy = f"try again online, or copy {constants.HF_HUB_CACHE} from a machine that has it, "
        remedy += f"or fetch {url} and put it at {copy_path}"
        raise InputError(f"is not on this machine, and {reason}; {remedy}", repository) from None
