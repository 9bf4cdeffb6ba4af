"""Listings: the files that enumerate a corpus's recordings, such as a manifest or wav.scp, and the reader of each."""

import re
from collections.abc import Callable
from pathlib import Path

from asr.annotations.table import find_columns, find_header
from asr.corpus.kaldi import KALDI_FILES, read_kaldi
from asr.corpus.line_files import read_head_lines
from asr.corpus.manifest import read_manifest
from asr.corpus.nemo import read_nemo
from asr.corpus.sphinx import read_sphinx
from asr.corpus.utterance import Utterance
from asr.errors import InputError
from asr.support.files import get_content_suffix

type ListingReader = Callable[..., list[Utterance]]

_READERS: dict[str, ListingReader] = {
    **dict.fromkeys((".tsv", ".csv", ".tab", ".txt"), read_manifest),
    **dict.fromkeys((".json", ".jsonl"), read_nemo),
    **dict.fromkeys((".fileids", ".transcription"), read_sphinx),
}


def get_listing_reader(path: Path) -> ListingReader | None:
    if path.name in KALDI_FILES and path.with_name("wav.scp").exists():
        return read_kaldi
    return _READERS.get(get_content_suffix(path))


def read_listing(path: Path, *, require_text: bool) -> list[Utterance]:
    reader = get_listing_reader(path) or read_manifest
    utterances = reader(path, require_text=require_text)
    if not utterances:
        raise InputError(f"lists no recordings{' with transcripts' if require_text else ''}; add a line for each", path)
    return utterances


def is_listing(path: Path) -> bool:
    """Return whether `path` lists recordings with their texts. Of Kaldi's or Sphinx's files, only one counts."""
    reader = get_listing_reader(path)
    if reader is read_nemo:
        keys = re.findall(r'"(\w+)" *:', "".join(read_head_lines(path)[:1]))
        return {"path", "text"} <= find_columns(keys).keys()
    if reader is read_manifest:
        lines = read_head_lines(path)
        header = find_header(lines)
        is_ljspeech = path.name.lower() == "metadata.csv" and "|" in "".join(lines[:5])
        return is_ljspeech or (header is not None and {"path", "text"} <= header.columns.keys())
    return path.suffix == ".fileids" or path.name == "wav.scp"
