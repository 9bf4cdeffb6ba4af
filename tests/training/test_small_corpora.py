"""Training on small corpora with wrong transcripts, unreadable files and missing pronunciations."""

import logging

import pytest
from conftest import DATA, HELLO_TEXT, read_sample_rows, write_manifest

import asr
from asr.lexicon.dictionary import read_lexicon
from asr.training.data.vocabulary import build_vocabulary


def test_three_utterances_train_a_model_that_recognizes_them(tmp_path):
    rows = read_sample_rows()[:3]
    recognizer = asr.train(write_manifest(tmp_path / "train.tsv", rows))
    assert [recognizer.recognize(path).text for path, _, _ in rows] == [text for _, _, text in rows]


def test_swapped_transcripts_are_logged_and_excluded(tmp_path, caplog):
    rows = read_sample_rows()
    swaps = {3: 70, 70: 3, 21: 122, 122: 21}
    rows = [(*row[:2], rows[swaps.get(index, index)][2]) for index, row in enumerate(rows)]
    recognizer = asr.train(write_manifest(tmp_path / "train.tsv", rows), lexicon=DATA / "lexicon.txt")
    excluded = [message.split(": ")[0] for message in caplog.messages if "left out" in message]
    assert sorted(excluded) == sorted(str(rows[index][0]) for index in swaps)
    assert "140 recordings" in recognizer.model.history[0]


def test_correct_transcripts_are_not_excluded(recognizer):
    for trained in (recognizer, asr.train(DATA / "train.tsv")):
        assert "144 recordings" in trained.model.history[0]


def test_unusable_rows_are_logged_and_training_continues(tmp_path, caplog):
    rows = read_sample_rows()[::3]
    rows += [
        (DATA / "hello.wav", "", "kitchen " * 40),
        ("missing.wav", "", "yes"),
        (*rows[0][:2], rows[0][2] + " zebra"),
    ]
    recognizer = asr.train(write_manifest(tmp_path / "train.tsv", rows), lexicon=DATA / "lexicon.txt")
    expected_levels = {"hello.wav": logging.WARNING, "missing.wav": logging.ERROR, "zebra": logging.WARNING}
    levels = {
        name: record.levelno for record in caplog.records for name in expected_levels if name in record.getMessage()
    }
    assert levels == expected_levels
    assert recognizer.recognize(rows[1][0]).text == rows[1][2]


def test_empty_unreadable_and_superseded_rows_do_not_change_the_model(tmp_path, caplog):
    rows = read_sample_rows()[:30]
    hello_path = DATA / "hello.wav"
    asr.train(write_manifest(tmp_path / "clean.tsv", rows)).save(tmp_path / "expected")
    bad_rows = [(hello_path, "john", ""), ("missing.wav", "john", "azure joy"), (*rows[15][:2], "an uncorrected draft")]
    manifests = write_manifest(tmp_path / "a.tsv", rows[:15] + bad_rows), write_manifest(tmp_path / "b.tsv", rows[15:])
    asr.train(manifests).save(tmp_path / "actual")
    assert f"Left out 1 with an empty transcript: {hello_path}" in caplog.text
    for path in (tmp_path / "expected").iterdir():
        assert path.read_bytes() == (tmp_path / "actual" / path.name).read_bytes()


def test_oov_words_get_g2p_pronunciations_that_are_saved(tmp_path, caplog):
    lines = (DATA / "lexicon.txt").read_text().splitlines(keepends=True)
    (tmp_path / "lexicon.txt").write_text("".join(line for line in lines if line.split()[0] != "kitchen"))
    asr.train(DATA / "train.tsv", lexicon=tmp_path / "lexicon.txt").save(tmp_path / "model")
    assert "guessed: kitchen" in caplog.text
    assert list(read_lexicon(tmp_path / "model/guessed.txt")) == ["kitchen"]
    assert asr.load(tmp_path / "model").recognize(DATA / "hello.wav").text == HELLO_TEXT


def test_lexicon_without_any_corpus_word_is_rejected(tmp_path):
    (tmp_path / "other.txt").write_text("zebra Z IY B R AH\n")
    with pytest.raises(asr.InputError, match=r"other.txt.*none of the transcripts' words"):
        asr.train(DATA / "train.tsv", lexicon=tmp_path / "other.txt")


@pytest.mark.parametrize(
    ("lexicon_text", "warning"),
    [
        ("kala k a l a\nmoko m o k o\nlomo l o m o\nko ko\tk o k o\n", "skipped words with a space"),
        ("k k\na a\nl l\no o\n", "lacks these letters"),
    ],
)
def test_vocabulary_is_rebuilt_only_for_changed_texts_and_warns_once(tmp_path, caplog, lexicon_text, warning):
    lexicon_path = tmp_path / "lexicon.txt"
    lexicon_path.write_text(lexicon_text)
    vocabulary = build_vocabulary(["kala moko", "lomo"], lexicon_path)
    assert build_vocabulary(["kala moko", "lomo"], lexicon_path, previous=vocabulary) is vocabulary
    rebuilt = build_vocabulary(["kala", "moko"], lexicon_path, previous=vocabulary)
    assert caplog.text.count(warning) == 1
    assert rebuilt == build_vocabulary(["kala", "moko"], lexicon_path)
