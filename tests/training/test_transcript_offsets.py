"""A run of rows with offset transcripts is rejected, and its first row is named."""

import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from conftest import DATA, read_sample_rows, run_cli, write_manifest

import asr
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.transcripts import IndexedTranscripts
from asr.corpus import read_corpus
from asr.features.frontend import FrontEnd
from asr.lexicon.dictionary import read_lexicon
from asr.support.workers import WorkerPool
from asr.training.data.dataset import TrainingSet
from asr.training.gmm import transcript_offsets

SORT_KEYS = {
    "corpus order": lambda utterance: utterance.corpus_index,
    "duration": lambda utterance: utterance.frame_count,
    "text": lambda utterance: utterance.source.text,
    "text length": lambda utterance: len(utterance.source.text),
}


@pytest.fixture(scope="module")
def dataset():
    sources = read_corpus(DATA / "train.tsv")
    lexicon = read_lexicon(DATA / "lexicon.txt")
    sentences = [source.text.split() for source in sources]
    transcripts = IndexedTranscripts.from_sentences(sentences, lexicon, collect_phone_names(lexicon))
    with WorkerPool(2) as workers, closing(TrainingSet(sources, transcripts, workers, FrontEnd(16000))) as training_set:
        yield training_set


def shift_cells(column, start, stop, offset):
    """Return `column` with each cell in `start:stop` replaced by the one `offset` rows above it."""
    return [column[(row - offset) % len(column)] if start <= row < stop else cell for row, cell in enumerate(column)]


@pytest.mark.parametrize(
    ("sort_key", "start", "stop", "offset", "message_pattern"),
    [
        ("corpus order", 129, 144, 1, "the end, .* one row above"),
        ("corpus order", 57, 72, -1, "about .* one row below"),
        ("corpus order", 36, 108, 2, "about .* two rows above"),
        ("corpus order", 0, 144, -2, "the end, .* two rows below"),
        ("duration", 14, 144, 1, "the end, .* one row above"),
    ],
)
def test_error_names_the_first_offset_row(dataset, sort_key, start, stop, offset, message_pattern):
    rows = sorted(dataset.utterances, key=SORT_KEYS[sort_key])
    transcripts = shift_cells([row.word_ids for row in rows], start, stop, offset)
    rows = [replace(row, word_ids=word_ids) for row, word_ids in zip(rows, transcripts, strict=True)]
    with pytest.raises(asr.InputError, match=f"^{re.escape(rows[start].source.name)}: from here to {message_pattern}"):
        transcript_offsets.check_transcript_offsets(dataset, rows)


@pytest.mark.parametrize("sort_key", SORT_KEYS)
def test_correct_rows_are_accepted_in_any_order(dataset, sort_key):
    transcript_offsets.check_transcript_offsets(dataset, sorted(dataset.utterances, key=SORT_KEYS[sort_key]))


def test_wrong_initial_estimate_is_not_confirmed_by_alignment(dataset, monkeypatch):
    monkeypatch.setattr(
        transcript_offsets, "_estimate_offsets", lambda _, utterances, __: np.ones(len(utterances), int)
    )
    transcript_offsets.check_transcript_offsets(dataset, dataset.utterances[:30])


def test_train_and_adapt_reject_offset_rows_with_one_line(tmp_path, model_directory):
    paths, speakers, texts = zip(*read_sample_rows(), strict=True)
    manifest = write_manifest(tmp_path / "train.tsv", zip(paths, speakers, shift_cells(texts, 72, 144, 1), strict=True))
    expected = f"{paths[72]}: from here to the end"
    process = run_cli("train", manifest, "-o", tmp_path / "model")
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert expected in process.stderr
    with pytest.raises(asr.InputError, match=re.escape(expected)):
        asr.adapt(manifest, model_directory)


def test_offset_is_described_without_training_a_full_model():
    utterances = read_corpus(DATA / "train.tsv")[:48]
    lexicon = read_lexicon(DATA / "lexicon.txt")
    sentences = [utterance.text.split() for utterance in utterances]
    shifted = shift_cells(sentences, 10, 48, -1)
    with WorkerPool(1) as workers:
        assert transcript_offsets.describe_transcript_offset(utterances, sentences, lexicon, 16000, workers) is None
        message = transcript_offsets.describe_transcript_offset(utterances, shifted, lexicon, 16000, workers)
    assert message.startswith(utterances[10].name)
