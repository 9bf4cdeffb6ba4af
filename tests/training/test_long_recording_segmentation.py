"""Training and adapting on long recordings, each with one untimed transcript."""

import codecs
import logging
import re
from itertools import product

import numpy as np
import pytest
import soundfile
from alignment.long_audio import (
    RATE,
    TALK_UTTERANCE_COUNT,
    UNSPOKEN_SENTENCE,
    format_sentences,
    get_reference_text,
    write_long_recording,
)
from conftest import DATA, read_sample_rows, write_manifest

import asr
from asr.corpus import read_corpus
from asr.features.frontend import FrontEnd
from asr.support.progress import ignore_progress
from asr.text.tokenizer import tokenize_transcript
from asr.training.data.screening import screen_utterances
from asr.training.data.vocabulary import build_vocabulary, get_texts
from asr.training.gmm.bootstrap import detect_vowels
from asr.training.gmm.linear_hmm import LinearHmm, compute_forward, compute_posteriors
from asr.training.gmm.segmentation import segment_from_flat_start


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return write_long_recording(tmp_path_factory.mktemp("talk") / "talk.wav", TALK_UTTERANCE_COUNT)


def apply_rot13(text):
    """Turn English into a language with no lexicon, or back."""
    return codecs.encode(text, "rot13")


def segment_corpus(sources, jobs):
    durations = screen_utterances(sources).durations
    vocabulary = build_vocabulary(get_texts(sources))
    return segment_from_flat_start(sources, durations, vocabulary, FrontEnd(RATE), jobs, ignore_progress)


def test_new_language_trains_from_one_unpunctuated_recording(tmp_path, caplog):
    path, references = write_long_recording(tmp_path / "whole.wav")
    text = apply_rot13(" ".join(reference.text for reference in references))
    corpus = write_manifest(tmp_path / "long.tsv", [(path, "", text)])
    test_rows = [(audio, speaker, apply_rot13(text)) for audio, speaker, text in read_sample_rows("test")]
    with caplog.at_level(logging.INFO, "asr"):
        recognizer = asr.train(corpus, jobs=1)
    assert asr.evaluate(write_manifest(tmp_path / "test.tsv", test_rows), recognizer).rate < 0.1
    (percentage,) = re.findall(r"whole.wav: [\d.]+ of 6.3 minutes \((\d+)%\) match the text", caplog.text)
    assert int(percentage) >= 95
    assert not asr.info(corpus).problems


def test_segmentation_skips_mismatches_and_is_independent_of_jobs(tmp_path, caplog):
    path, references = write_long_recording(tmp_path / "talk.wav", 96)
    sentences = format_sentences(references)
    text = " ".join([*sentences[2:40], *sentences[44:70], UNSPOKEN_SENTENCE, *sentences[70:]])
    sources = read_corpus(write_manifest(tmp_path / "long.tsv", [(path, "anna", apply_rot13(text))]))
    clips = segment_corpus(sources, jobs=1)
    assert segment_corpus(sources, jobs=2) == clips
    is_correct = [
        " ".join(tokenize_transcript(apply_rot13(clip.text))) == get_reference_text(references, clip) for clip in clips
    ]
    assert sum(is_correct) > 0.9 * len(references[2:40] + references[44:])
    assert np.mean(is_correct) > 0.95
    assert {clip.speaker for clip in clips} == {"anna"}
    assert apply_rot13("sailors") not in " ".join(clip.text for clip in clips)
    assert clips[0].start > references[2].start - 0.5
    assert not [clip for clip in clips if references[40].end < (clip.start + clip.end) / 2 < references[43].start]
    assert "; left out 0:00-0:0" in caplog.text
    assert apply_rot13("Whales sing") in caplog.text


def test_segmentation_keeps_short_recordings_unchanged(talk, tmp_path, caplog):
    path, references = talk
    text = " ".join(format_sentences(references))
    wrong_path = tmp_path / "wrong.wav"
    wrong_path.write_bytes(path.read_bytes())
    short_rows = read_sample_rows()[TALK_UTTERANCE_COUNT:]
    rows = [*short_rows, (path, "", text), (wrong_path, "", " ".join([UNSPOKEN_SENTENCE] * 15))]
    sources = read_corpus(write_manifest(tmp_path / "mixed.tsv", rows))
    clips = segment_corpus(sources, jobs=1)
    assert clips[: len(short_rows)] == sources[:-2]
    assert " ".join(clip.text for clip in clips[len(short_rows) :]) == text
    assert "wrong.wav: could not be aligned with its text" in caplog.text


def test_only_recording_with_wrong_transcript_raises_input_error(talk, tmp_path):
    path, _ = talk
    text = " ".join(np.random.default_rng(0).choice(tokenize_transcript(UNSPOKEN_SENTENCE), 200))
    with pytest.raises(asr.InputError, match=r"talk\.wav: could not be aligned with its text; check"):
        asr.train(write_manifest(tmp_path / "wrong.tsv", [(path, "", text)]), jobs=1)


def test_adaptation_segments_a_long_recording(talk, model_directory, tmp_path):
    path, references = talk
    corpus = write_manifest(tmp_path / "long.tsv", [(path, "", " ".join(format_sentences(references)))])
    match = re.match(
        r"Adapted to (\d+) recordings \(1\.\d minutes", asr.adapt(corpus, model_directory).model.history[-1]
    )
    assert 30 <= int(match[1]) <= 36


def test_long_recording_in_ideographs_requires_a_lexicon(tmp_path):
    samples, rate = soundfile.read(DATA / "hello.wav")
    soundfile.write(tmp_path / "talk.wav", np.tile(samples, 30), rate)
    (tmp_path / "talk.txt").write_text("你好请打开厨房的灯。" * 30, "utf-8")
    with pytest.raises(asr.InputError, match=r"talk\.wav: cannot be cut by characters .* give --lexicon"):
        asr.train(tmp_path)


def test_vowels_are_detected_from_spellings():
    words = ["kalimo", "tesuna", "polike", "namuti", "sokela", "mitanu", "lupesko", "tansi"]
    letters = sorted(set("".join(words)))
    is_vowel = detect_vowels([list(map(letters.index, word)) for word in words], len(letters))
    assert "".join(np.array(letters)[is_vowel]) == "aeiou"


def test_linear_hmm_posteriors_match_enumeration():
    random = np.random.default_rng(0)
    self_loops, forward_probs, skip_probs, start_probs, end_probs = random.uniform(0.1, 1, (5, 4)).astype(np.float32)
    hmm = LinearHmm(np.array([1, 0, 2, 1], np.uint32), self_loops, forward_probs, skip_probs)
    b = random.random((4, 3), np.float32)
    a = np.diag(self_loops) + np.diag(forward_probs[1:], 1) + np.diag(skip_probs[2:], 2)
    expected = np.zeros((4, 3))
    for path in map(np.array, product(range(4), repeat=5)):
        cells = range(4), hmm.labels[path[1:]]
        expected[cells] += start_probs[path[0]] * a[path[:-1], path[1:]].prod() * b[cells].prod() * end_probs[path[-1]]
    alpha = np.empty((4, 4), np.float32)
    compute_forward(hmm, b, start_probs, alpha)
    gamma, _ = compute_posteriors(hmm, b, end_probs, alpha)
    assert gamma == pytest.approx(expected / expected[0].sum(), abs=1e-3)
