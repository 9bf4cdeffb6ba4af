"""A language model that was trained on the transcripts must not produce a biased WER estimate."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from conftest import DATA, read_sample_rows

import asr
from asr.lm.arpa import write_arpa
from asr.lm.kneser_ney import estimate_kneser_ney
from asr.lm.ngram import build_uniform_model
from asr.lm.pruning import prune_model
from asr.training.data.leakage import contains_transcripts


def generate_text(sentence_count, seed):
    """Draw words by Zipf's law. Half of them depend on the previous word."""
    rng = np.random.default_rng(seed)
    ranks = rng.zipf(1.3, (sentence_count, 9))
    ranks[:, 1:] += (rng.random((sentence_count, 8)) < 0.5) * (ranks[:, :-1] % 7)
    return [[f"w{rank}" for rank in sentence] for sentence in ranks]


def train_with_lm(directory, lm_split, order):
    """Train monophones on the sample corpus, with a language model of the transcripts of `lm_split`."""
    sentences = [text.split() for _, _, text in read_sample_rows(lm_split)]
    write_arpa(estimate_kneser_ney(sentences, order), directory / "lm.arpa")
    return asr.train(
        DATA / "train.tsv", lexicon=DATA / "lexicon.txt", lm=directory / "lm.arpa", until="monophones"
    ).model


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("extra_sentence_count", [0, 10_000])
@pytest.mark.parametrize("is_pruned", [False, True])
def test_leakage_is_distinguished_from_in_domain_text(order, extra_sentence_count, is_pruned):
    transcripts = generate_text(300, 0)
    for text in (transcripts, generate_text(300, 1)):
        lm = estimate_kneser_ney(text + generate_text(extra_sentence_count, 2), order)
        if is_pruned:
            lm = prune_model(lm, lm.counts[0] + sum(lm.counts[1:]) // 5)
        assert contains_transcripts(lm, transcripts) == (text is transcripts)


def test_word_list_counts_as_leakage_only_for_an_open_vocabulary():
    closed_task = [[f"w{index % 200}"] for index in range(2000)]
    for transcripts, expected in ((generate_text(300, 0), True), (closed_task, False)):
        lm = build_uniform_model(word for words in transcripts for word in words)
        assert contains_transcripts(lm, transcripts) == expected


@pytest.mark.parametrize("has_leakage", [True, False])
def test_wer_is_reported_only_without_leakage(tmp_path, caplog, has_leakage):
    with caplog.at_level(logging.INFO, "asr"):
        model = train_with_lm(tmp_path, "train" if has_leakage else "test", 3)
    assert model.history[1].startswith("No WER is estimated: --lm" if has_leakage else "Estimated WER")
    assert ("%" in caplog.text) != has_leakage


@pytest.mark.parametrize("order", [1, 2])
def test_leakage_disables_tuning_except_for_a_unigram(tmp_path, monkeypatch, order):
    def fake_tuning(initial, _vocabulary, _lattices, references):
        return replace(initial, word_weight=1), references

    monkeypatch.setattr("asr.training.data.language.contains_transcripts", lambda *_: True)
    monkeypatch.setattr("asr.training.validation.tune_weights", fake_tuning)
    model = train_with_lm(tmp_path, "train", order)
    assert model.history[1].startswith("No WER is estimated")
    assert (model.weights.word_weight == 1) == (order == 1)
