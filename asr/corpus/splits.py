"""Selecting the train, dev or test split of a corpus, by file names or by a manifest's split column."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from asr.errors import InputError, format_truncated_list

log = logging.getLogger(__name__)

SPLIT_SYNONYMS = {
    "train": {"train", "training"},
    "dev": {"dev", "devel", "development", "val", "valid", "validation"},
    "test": {"test", "testing", "eval"},
}


def infer_split(name: str) -> str | None:
    """Return the split that a `name` such as an4_train or test-clean refers to. A held-out split takes precedence."""
    words = set(re.findall(r"[^\W\d_]+", name.lower()))
    return next((split for split in reversed(SPLIT_SYNONYMS) if words & SPLIT_SYNONYMS[split]), None)


def has_split_names(paths: list[Path]) -> bool:
    """Return whether any of `paths` is named as a train or test split. Dev and Val alone may be people's names."""
    return any(infer_split(path.name) in ("train", "test") for path in paths)


def select_split_paths(paths: list[Path], split: str) -> list[Path]:
    """Return the `paths` that make up `split`. If none is named train, directories with no split's name are."""
    selected = [path for path in paths if infer_split(path.name) == split]
    if not selected and split == "train":
        selected = [path for path in paths if path.is_dir() and not infer_split(path.name)]
    if not selected:
        problem = f"has no {split} part, only {format_truncated_list([path.name for path in paths])}"
        raise InputError(f"{problem}; to use one of those, name it instead of the directory", paths[0].parent)
    names = format_truncated_list([path.name for path in selected])
    log.info("%s: using the %s part, %s", paths[0].parent, split, names)
    return selected


def has_split_labels(labels: Iterable[str | None]) -> bool:
    """Return whether any of `labels`, the cells of a split column, names a split."""
    return any(infer_split(label) for label in set(labels) if label)


def select_split_rows[T](rows: list[T], labels: Sequence[str | None], split: str, path: Path) -> list[T]:
    """Return the `rows` of the manifest `path` whose `labels` name `split`. If none names train, unlabelled rows do."""
    splits = {label: infer_split(label or "") for label in set(labels)}
    target = None if split == "train" and "train" not in splits.values() else split
    selected = [row for row, label in zip(rows, labels, strict=True) if splits[label] == target]
    if not selected:
        problem = f"has no {split} rows, only {format_truncated_list(sorted(filter(None, splits)))}"
        raise InputError(f"{problem}; mark some in its split column, or remove that column", path)
    log.info("%s: using the %s part, %s of %s rows", path, split, f"{len(selected):,}", f"{len(rows):,}")
    return selected


def select_rows_if_mixed[T](rows: list[T], labels: Sequence[str | None], split: str, path: Path) -> list[T]:
    """Like `select_split_rows`, for a file that the user named: one with a single label, such as test.tsv, is kept."""
    is_mixed = len(set(labels)) > 1 and has_split_labels(labels)
    return select_split_rows(rows, labels, split, path) if is_mixed else rows
