"""An argument of the wrong type raises an `InputError` that names the parameter."""

import numpy as np
import pytest
from conftest import DATA, HELLO_TEXT

import asr
from asr.corpus import find_recordings, read_corpus, write_manifest
from asr.formats.page import write_page
from asr.scoring import compare, score_files

AUDIO_PATH = DATA / "hello.wav"
MANIFEST_PATH = DATA / "test.tsv"
INVALID_CALLS = [
    (lambda _: asr.load(7), "model"),
    (lambda _: asr.load(words=[1, 2]), "words"),
    (lambda _: asr.load(jobs="2"), "jobs"),
    (lambda _: asr.train(None), "corpus"),
    (lambda _: asr.train([1]), "corpus"),
    (lambda _: asr.train(MANIFEST_PATH, lexicon={"a": "AH"}), "lexicon"),
    (lambda _: asr.train(MANIFEST_PATH, neural="no"), "neural"),
    (lambda _: asr.train(MANIFEST_PATH, progress=True), "progress"),
    (lambda _: asr.evaluate(MANIFEST_PATH, "my-model"), "recognizer"),
    (lambda _: asr.info(b"data"), "path"),
    (lambda _: asr.wer(None, "a"), "alike"),
    (lambda _: asr.mfcc("a.wav", 16000), "samples"),
    (lambda recognizer: asr.adapt(MANIFEST_PATH, recognizer), "model"),
    (lambda recognizer: asr.select(MANIFEST_PATH, recognizer, minutes="1"), "minutes"),
    (lambda recognizer: recognizer.recognize(None), "audio"),
    (lambda recognizer: recognizer.recognize(AUDIO_PATH, nbest=1.5), "nbest"),
    (lambda recognizer: list(recognizer.recognize_all([AUDIO_PATH])), "recordings"),
    (lambda recognizer: recognizer.align(AUDIO_PATH, HELLO_TEXT.split()), "text"),
    (lambda recognizer: recognizer.save(None), "folder"),
    (lambda recognizer: list(recognizer.stream(5, 16000)), "audio"),
    (lambda recognizer: list(recognizer.stream(["samples"], 16000)), "samples"),
    (lambda _: read_corpus(["a.tsv"]), "path"),
    (lambda _: write_manifest(None, ["a.wav"]), "utterances"),
    (lambda _: score_files(MANIFEST_PATH, ["a"]), "hypothesis"),
    (lambda _: compare(0.1, 0.2), "first"),
    (lambda _: write_page("a.html", asr.wer("a", "a")), "scores"),
]


@pytest.mark.parametrize(("call", "expected_text"), INVALID_CALLS)
def test_wrong_argument_type_raises_input_error(recognizer, call, expected_text):
    with pytest.raises(asr.InputError, match=expected_text):
        call(recognizer)


def test_iterators_and_numpy_scalars_are_accepted(model_directory):
    recognizer = asr.load(model_directory, words=iter(HELLO_TEXT.split()), jobs=np.int64(1))
    assert [result.text for result in recognizer.recognize_all(iter(find_recordings(DATA.glob("*.wav"))))] == [
        HELLO_TEXT
    ]
