"""The held-out split, and the error rates that training estimates on it."""

import re

from conftest import DATA, read_sample_rows, write_manifest

import asr
from asr.training.validation import Validator, split_held_out


def test_estimate_uses_neither_the_audio_nor_the_text_of_the_held_out_split(tmp_path, monkeypatch):
    """Every transcript ends in a unique word, so every held-out sentence must have an error."""
    scores = []
    tune_model = Validator.tune_model

    def record_score(validator, model):
        model, score = tune_model(validator, model)
        scores.append(score)
        return model, score

    monkeypatch.setattr(Validator, "tune_model", record_score)
    rows = [
        (path, speaker, f"{text}'{'aeiou'[index % 5]}'{'aeiou'[index // 5 % 5]}'{'aeiouy'[index // 25]}")
        for index, (path, speaker, text) in enumerate(read_sample_rows())
    ]
    recognizer = asr.train(write_manifest(tmp_path / "train.tsv", rows))
    assert scores[0].sentence_rate == 1
    expected_pattern = rf"Estimated WER: {scores[0].rate:.1%}.* held-out words.*CER.*(--lm|spelled)"
    assert re.match(expected_pattern, recognizer.model.history[1])
    assert {text.split()[-1] for _, _, text in rows} <= set(recognizer.vocabulary.words)


def test_duplicated_recording_is_never_in_both_splits(tmp_path, monkeypatch):
    split_paths = []

    def record_splits(*arguments, **options):
        splits = split_held_out(*arguments, **options)
        split_paths.extend({utterance.source.path for utterance in split} for split in splits)
        return splits

    monkeypatch.setattr("asr.training.recipe.split_held_out", record_splits)
    manifest = write_manifest(tmp_path / "train.tsv", read_sample_rows()[:20] * 2)
    asr.train(manifest, lexicon=DATA / "lexicon.txt", until="monophones")
    training_paths, held_out_paths = split_paths
    assert held_out_paths
    assert not training_paths & held_out_paths
