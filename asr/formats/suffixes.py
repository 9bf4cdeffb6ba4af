"""The format that an output file's suffix names."""

from collections.abc import Collection
from pathlib import Path

from asr.errors import InputError
from asr.formats import FORMATS
from asr.support.files import get_content_suffix

# No command writes these, and plain text under such a name would not open. The suffix of a format that holds text is
# refused only where it selects the format, so `--format` can override it.
_BINARY_SUFFIXES = frozenset(
    {".doc", ".docx", ".odt", ".rtf", ".pages", ".pdf", ".epub", ".xls", ".xlsx", ".ods", ".numbers", ".ppt", ".pptx"}
    | {".odp", ".zip", ".tar", ".7z", ".zst", ".jpg", ".jpeg", ".gif", ".parquet", ".sqlite", ".db", ".pkl", ".stl"}
)
_OTHER_TEXT_SUFFIXES = (
    *(".csv", ".html", ".htm", ".arpa", ".png", ".svg", ".xml", ".yaml", ".yml", ".tex"),
    *(".rttm", ".stm", ".ass", ".ssa", ".sbv", ".sub", ".ttml", ".dfxp", ".scc", ".lrc"),
    *(".trs", ".cha", ".exb", ".flextext", ".lift"),
)
_FORMAT_BY_SUFFIX = (
    {suffix: suffix[1:] for suffix in _OTHER_TEXT_SUFFIXES}
    | {".htm": "html"}
    | {suffix.lower(): name for name, suffixes in FORMATS.items() for suffix in suffixes}
)


def get_suffix_format(path: Path | None, available: Collection[str]) -> str | None:
    """Return the format that the suffix of `path` names, or None if it names none, as `.hyp` or `.2` do.

    Raise `InputError` if it names a format that is not among `available`.
    """
    if path is None or path.is_dir():
        return None
    suffix = get_content_suffix(path)
    name = suffix[1:] if suffix in _BINARY_SUFFIXES else _FORMAT_BY_SUFFIX.get(suffix)
    if name is not None and name not in available:
        suffixes = ", ".join(FORMATS.get(choice, (f".{choice}",))[0] for choice in available)
        raise InputError(f"this command cannot write {suffix} files; use one of these suffixes: {suffixes}", path)
    return name


def choose_format(requested: str | None, path: Path | None, available: Collection[str], default: str) -> str:
    """Return the `requested` format, or else the one that the suffix of `path` names, or else `default`."""
    if requested is None or (path and get_content_suffix(path) in _BINARY_SUFFIXES):
        suffix_format = get_suffix_format(path, available)
        requested = requested or suffix_format or default
    if requested.lower() not in available:
        raise InputError(f"there is no format '{requested}' for this command; choose from {', '.join(available)}")
    return requested.lower()
