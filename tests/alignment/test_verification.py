"""Utterance verification: when `align` rejects a transcript, and what `force` does."""

from itertools import pairwise, product

import numpy as np
import pytest
from conftest import DATA, HELLO_TEXT, read_sample_rows
from scipy.signal import lfilter

import asr
from asr.alignment.verification import _score_phone_loop
from asr.audio import read_audio

RATE = 16_000
SPEECH = read_audio(DATA / "hello.wav", RATE)
WRONG_TEXT = "set a timer for seven minutes"
LONG_RECORDING_ROWS = read_sample_rows()[:30]


def read_as_new_voice(path):
    """Play the recording 25% faster through a resonant channel, which shifts and distorts its formants."""
    return lfilter([1], [1, -1.2, 0.8], read_audio(path, RATE)) / 8, RATE * 5 // 4


def is_rejected(recognizer, audio, text):
    try:
        recognizer.align(audio, text)
    except asr.InputError:
        return True
    return False


def assert_every_word_is_timed(result, text):
    assert result.text == text
    assert all(0 <= word.start < word.end <= result.seconds for word in result.words)
    assert all(first.end <= second.start for first, second in pairwise(result.words))


def test_new_voice_is_accepted_and_most_wrong_transcripts_are_rejected(recognizer, caplog):
    rows = read_sample_rows("test")[::2]
    recordings = [read_as_new_voice(path) for path, _, _ in rows]
    texts = [text for _, _, text in rows]
    assert sum(is_rejected(recognizer, *pair) for pair in zip(recordings, texts, strict=True)) <= 1
    assert caplog.text.count("fits badly") <= 3
    # Many commands differ by a word or two, and such a text is mostly right.
    unrelated_texts = [next(other for other in texts if set(other.split()).isdisjoint(text.split())) for text in texts]
    assert sum(is_rejected(recognizer, *pair) for pair in zip(recordings, unrelated_texts, strict=True)) > 6


def test_transcript_of_one_repeated_word_passes_verification(recognizer, monkeypatch):
    monkeypatch.setattr("asr.alignment.aligner.MAX_UNVERIFIED_DEFICIT", 0)
    hello = recognizer.align((SPEECH, RATE), HELLO_TEXT).words[0]
    repeated = np.tile(SPEECH[: round(hello.end * RATE)], 5)
    assert len(recognizer.align((repeated, RATE), "hello " * 5).words) == 5


def test_stationary_noise_around_speech_preserves_word_times(recognizer):
    padded = np.pad(SPEECH, 3 * RATE)
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=len(padded)))
    noisy = padded + 0.1 * SPEECH.std() * noise / noise.std()
    expected = [3 + word.start for word in recognizer.align((SPEECH, RATE), HELLO_TEXT).words]
    assert [word.start for word in recognizer.align((noisy, RATE), HELLO_TEXT).words] == pytest.approx(
        expected, abs=0.15
    )


def test_one_sentence_in_a_long_silent_recording_is_aligned(recognizer):
    assert recognizer.align((np.pad(SPEECH, (0, 70 * RATE)), RATE), HELLO_TEXT).text == HELLO_TEXT


def test_rejection_message_names_both_causes_and_the_override(recognizer):
    with pytest.raises(asr.InputError, match=r"text is wrong, or the voice or microphone .*--force \(force=True"):
        recognizer.align((SPEECH, RATE), WRONG_TEXT)


def test_force_aligns_a_wrong_transcript_with_a_warning(recognizer, caplog):
    assert_every_word_is_timed(recognizer.align((SPEECH, RATE), WRONG_TEXT, force=True), WRONG_TEXT)
    assert "aligned by force, but the text does not fit" in caplog.text


def test_force_has_no_effect_on_a_matching_transcript(recognizer, caplog):
    assert recognizer.align((SPEECH, RATE), HELLO_TEXT, force=True) == recognizer.align((SPEECH, RATE), HELLO_TEXT)
    assert not caplog.text


def test_force_spaces_words_evenly_over_silence(recognizer, caplog):
    silence = np.zeros(2 * RATE), RATE
    with pytest.raises(asr.InputError, match=r"holds no speech.*--force"):
        recognizer.align(silence, HELLO_TEXT)
    assert_every_word_is_timed(recognizer.align(silence, HELLO_TEXT, force=True), HELLO_TEXT)
    assert "evenly spaced" in caplog.text


@pytest.mark.parametrize("force", [False, True])
def test_too_short_audio_is_rejected_with_both_durations(recognizer, force):
    with pytest.raises(asr.InputError, match=r"it lasts 2\.70 s, and the text takes at least \d+\.\d\d s"):
        recognizer.align((SPEECH, RATE), f"{HELLO_TEXT} " * 20, force=force)


@pytest.fixture(scope="module")
def long_samples():
    return np.concatenate([read_audio(path, RATE) for path, _, _ in LONG_RECORDING_ROWS])


def test_force_aligns_an_unspoken_passage(recognizer, long_samples):
    texts = [text for _, _, text in LONG_RECORDING_ROWS]
    text = " ".join([*texts[:15], *[WRONG_TEXT] * 3, *texts[15:]])
    assert recognizer.align((long_samples, RATE), text).gaps
    assert_every_word_is_timed(recognizer.align((long_samples, RATE), text, force=True), text)


def test_a_long_recording_without_anchors_is_aligned_in_windows(recognizer, long_samples, monkeypatch):
    text = " ".join(text for _, _, text in LONG_RECORDING_ROWS)
    expected = [word.start for word in recognizer.align((long_samples, RATE), text).words]
    monkeypatch.setattr("asr.alignment.aligner.find_anchors", lambda *arguments: [])
    monkeypatch.setattr("asr.alignment.gaps.MAX_CHUNK_SECONDS", 20)
    result = recognizer.align((long_samples, RATE), text)
    assert_every_word_is_timed(result, text)
    assert np.quantile(np.abs(np.subtract([word.start for word in result.words], expected)), 0.9) < 0.05


def test_phone_loop_score_matches_enumeration():
    groups = np.array([0, 1, 2, 3, 4, 5, 1, 5])
    scores = np.random.default_rng(0).normal(size=(6, len(groups))).astype(np.float32)
    emissions = np.stack([scores[:, groups == group].max(axis=1) for group in range(6)], axis=1)
    successors = {0: {0, 1}, 1: {1, 2}, 2: {2, 0, 3}, 3: {3, 4}, 4: {4, 5}, 5: {5, 0, 3}}
    paths = [
        path
        for path in product((0, 3), *[range(6)] * 5)
        if all(after in successors[before] for before, after in pairwise(path))
    ]
    expected = max(emissions[range(6), path].sum() for path in paths)
    assert _score_phone_loop(scores, np.arange(6), groups, 3) == pytest.approx(expected, abs=1e-5)


def test_phone_loop_with_one_state_per_phone_takes_each_frames_best_state():
    scores = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    assert _score_phone_loop(scores, np.arange(6), np.arange(4), 1) == pytest.approx(scores.max(axis=1).sum())
