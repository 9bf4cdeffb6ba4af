"""Recognition of words outside the vocabulary, by spelling them or by using characters as words."""

import codecs
import json

import pytest
from conftest import DATA, HELLO_TEXT, compute_log10_probability, read_sample_rows, run_cli, write_manifest

import asr
from asr.lm.arpa import write_arpa
from asr.lm.kneser_ney import estimate_kneser_ney
from asr.lm.ngram import SPELLED_TOKEN


def test_spelled_token_gets_most_of_the_discounted_unigram_mass():
    sentences = [text.split() for text in ("ab b", "ab aab", "b ba ab", "a b")]
    open_lm = estimate_kneser_ney(sentences, 1, [SPELLED_TOKEN])
    closed_lm = estimate_kneser_ney(sentences, 1, ["new"])
    assert sum(10 ** compute_log10_probability(open_lm, word) for word in open_lm.words[1:]) == pytest.approx(1)
    assert compute_log10_probability(open_lm, SPELLED_TOKEN) > compute_log10_probability(closed_lm, "new") + 0.5


def encode_rot13(text):
    """Return `text` in a spelling that is not English, so that training builds a graphemic model."""
    return codecs.encode(text, "rot13")


@pytest.fixture(scope="module")
def graphemic_model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("graphemic")
    rows = [(path, speaker, encode_rot13(text)) for path, speaker, text in read_sample_rows()]
    asr.train(write_manifest(directory / "train.tsv", rows)).save(directory / "model")
    return directory / "model"


def list_sentences_without_kitchen(replacement):
    return [encode_rot13(text.replace("kitchen", replacement)) for *_, text in read_sample_rows()]


def test_oov_word_is_spelled_and_marked_in_json(graphemic_model_directory, tmp_path):
    text = "\n".join(list_sentences_without_kitchen("kitchenette"))
    (tmp_path / "text").write_text(text)
    lm_path = tmp_path / "open.arpa"
    assert run_cli("lm", tmp_path / "text", "--open", "-o", lm_path).returncode == 0
    process = run_cli("recognize", DATA / "hello.wav", "-m", graphemic_model_directory, "--lm", lm_path, "-f", "json")
    words = json.loads(process.stdout)["words"]
    assert encode_rot13("kitchen") in [word["word"] for word in words if word.get("spelled")]
    assert all(("spelled" in word) == (word["word"] not in text.split()) for word in words)


def test_oov_word_one_letter_from_a_vocabulary_word_is_in_the_two_best(graphemic_model_directory, tmp_path):
    """The spelled `kitchen` need not be the best hypothesis when `kitchens` is in the vocabulary.

    The extra s fits into its minimum of 3 frames, and the bigrams favour `kitchens` over `<spelled>` by 5.6 nats. The
    two paths then differ by about 0.4 nats, so small changes to the acoustic model swap them. The third is 2.2 behind.
    """
    sentences = map(str.split, list_sentences_without_kitchen("kitchens"))
    write_arpa(estimate_kneser_ney(sentences, 2, [SPELLED_TOKEN]), tmp_path / "open.arpa")
    result = asr.load(graphemic_model_directory, lm=tmp_path / "open.arpa").recognize(DATA / "hello.wav", nbest=2)
    hypotheses = {encode_rot13(alternative.text) for alternative in result.alternatives}
    assert hypotheses == {HELLO_TEXT, HELLO_TEXT.replace("kitchen", "kitchens")}


def encode_as_ideographs(text):
    return "".join(chr(0x4E00 + ord(letter)) for letter in text if letter != " ")


def test_unspaced_script_is_trained_and_recognized_by_character(tmp_path):
    rows = [(path, speaker, encode_as_ideographs(text)) for path, speaker, text in read_sample_rows()]
    asr.train(write_manifest(tmp_path / "train.tsv", rows)).save(tmp_path / "model")
    recognizer = asr.load(tmp_path / "model")
    reference = encode_as_ideographs(HELLO_TEXT)
    result = recognizer.recognize(DATA / "hello.wav", nbest=2)
    assert " " not in result.text + result.alternatives[1].text
    assert len(result.words) == len(result.text)
    assert asr.wer(reference, result.text).rate < 0.15
    assert recognizer.align(DATA / "hello.wav", reference).text == reference
