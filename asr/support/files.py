"""Reading text files (with decompression and encoding detection), atomic writes, and the cache directory."""

import bz2
import gzip
import io
import logging
import lzma
import os
import re
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs

from asr.errors import InputError
from asr.support.escaping import remove_ansi_sequences

StrPath = str | os.PathLike[str]

log = logging.getLogger(__name__)

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# `models` is inside the package in a wheel, and beside the package in a checkout.
_MODELS_PARENT = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "models").is_dir() else PACKAGE_DIRECTORY.parent
BUNDLED_MODEL_DIRECTORY = _MODELS_PARENT / "models" / "english"

FILE_NOT_FOUND_MESSAGE = "no such file; check the name"

_OPENERS_BY_SUFFIX: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.open, compresslevel=3),
    ".xz": lzma.open,
    ".bz2": bz2.open,
}
_UNICODE_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16"
_LEGACY_ENCODINGS = (
    *(f"cp{code_page}" for code_page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 874, 932, 949)),
    *("gb18030", "koi8-r", "cp866", "mac-roman", "euc_jis_2004", "big5hkscs"),
)
_CHARDET_WINDOW_BYTES = 16_384  # chardet distinguishes code pages by only this many bytes at the start
_LONG_ASCII_RUN = re.compile(rb"(?<![\0-\x7f])[\0-\x7f]{41,}")
_reported_encodings: set[tuple[Path, str]] = set()  # (directory, encoding)


@dataclass(frozen=True)
class FileSnapshot:
    """The bytes of `path` at the time it was opened, still compressed. `read_bytes` and `read_text` accept it."""

    path: Path
    data: bytes = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def get_file_opener(path: StrPath) -> Callable[..., Any]:
    """Return `open`, or its compressing equivalent if `path` ends in .gz, .xz or .bz2."""
    return _OPENERS_BY_SUFFIX.get(Path(path).suffix.lower(), open)


def get_content_suffix(path: StrPath) -> str:
    """Return the suffix of `path` in lower case, ignoring a compression suffix: `.json` for `a.JSON.gz`."""
    name = Path(Path(path).name.lower())
    return name.with_suffix("").suffix if name.suffix in _OPENERS_BY_SUFFIX else name.suffix


def read_bytes(path: StrPath, *, decompress: bool = True) -> bytes:
    """Return the content of `path`, decompressed according to its suffix if `decompress` is true."""
    try:
        data = path.data if isinstance(path, FileSnapshot) else Path(path).read_bytes()
        opener = get_file_opener(path)
        if not decompress or opener is open:
            return data
        with opener(io.BytesIO(data), "rb") as file:
            return file.read()
    except FileNotFoundError:
        raise InputError(FILE_NOT_FOUND_MESSAGE, path) from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot be read ({getattr(error, 'strerror', None) or error})", path) from None


def read_text(path: StrPath, encoding: str | None = None) -> str:
    """Decode `path` with `encoding`, or with the detected encoding if that is None.

    Line endings become LF. Byte order marks and ANSI control sequences are removed.
    """
    data = read_bytes(path)
    is_detected = encoding is None
    if encoding is None:
        encoding = _detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"is not {encoding} text; save the file as UTF-8 text", path, line_number) from None
    if "\0" in text:
        raise InputError("holds zero bytes, so its encoding is not UTF-8; save the file as UTF-8 text", path)
    if is_detected and encoding not in _UNICODE_ENCODINGS:
        _warn_about_legacy_encoding(path, encoding, text)
    text = remove_ansi_sequences(text)
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")  # concatenated files have inner BOMs


def _detect_encoding(data: bytes) -> str:
    encoding = _run_chardet(data)
    if encoding in _UNICODE_ENCODINGS or len(data) <= _CHARDET_WINDOW_BYTES:
        return encoding
    # ASCII is the same in every code page, so shorten its runs to bring the other bytes into chardet's window.
    return _run_chardet(_LONG_ASCII_RUN.sub(lambda run: run[0][:20] + run[0][-20:], data))


def _run_chardet(data: bytes) -> str:
    import chardet

    candidates = (*_UNICODE_ENCODINGS, *_LEGACY_ENCODINGS)
    result = chardet.detect(data, include_encodings=candidates, max_bytes=len(data) + 1, compat_names=False)
    return result["encoding"] or "utf-8"


def _warn_about_legacy_encoding(path: StrPath, encoding: str, text: str) -> None:
    """Log the detected `encoding` with a non-ASCII word from `text`, once per directory and encoding."""
    key = Path(path).absolute().parent, encoding
    if key not in _reported_encodings:
        _reported_encodings.add(key)
        example = re.findall(r"\w{0,15}[^\0-\x7f]\S{0,15}|$", text)[0]
        problem = f"is not UTF-8, so it was read as {encoding}, as are any like it in its directory"
        log.warning("%s: %s; if '%s' is wrong, save it as UTF-8", path, problem, example)


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` only if the block succeeds.

    This is for cache files. A path that the user names is written with `outputs.write_output`, which keeps backups.
    """
    with create_temporary_file(path) as temporary_path:
        yield temporary_path
        temporary_path.replace(Path(path).resolve())


@contextmanager
def create_temporary_file(path: StrPath) -> Iterator[Path]:
    """Yield a hidden path beside `path`, for the block to write and rename. An `OSError` is reported against `path`."""
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}); choose another path", path) from None
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def get_cache_path(name: str) -> Path:
    """Return the path of `name` under `$ASR_CACHE`, or under the platform's cache directory if that is not set."""
    return Path(os.environ.get("ASR_CACHE") or platformdirs.user_cache_path("asr"), name)


def create_cache_directory(name: str) -> Path | None:
    """Create the cache subdirectory `name` if it is missing. Return its path, or None if it is not writable."""
    directory = get_cache_path(name)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return directory if os.access(directory, os.W_OK) else None
