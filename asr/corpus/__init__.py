"""Corpora as lists of utterances. Each layout has a module, and `layouts` selects among them."""

from asr.corpus.layouts import Paths, filter_corpus_files, find_recordings, read_corpora, read_corpus
from asr.corpus.manifest import write_manifest
from asr.corpus.utterance import Utterance

__all__ = [
    "Paths",
    "Utterance",
    "filter_corpus_files",
    "find_recordings",
    "read_corpora",
    "read_corpus",
    "write_manifest",
]
