"""Recordings with several speakers: a distant one, or one on each channel."""

import numpy as np
import pytest
import soundfile
from conftest import read_sample_rows
from praatio.textgrid import openTextgrid

import asr
from asr.audio import read_audio
from asr.corpus import Utterance
from asr.formats.subtitles import srt
from asr.formats.textgrid import format_textgrid
from asr.formats.timeline import collect_segments
from asr.tasks.select import create_drafts

SAMPLE_RATE = 16000


def read_sentence(index):
    """Return the samples of a test sentence, at a fixed level, and its text."""
    path, _, text = read_sample_rows("test")[index]
    samples = read_audio(path, SAMPLE_RATE)
    return 0.05 * samples / samples.std(), text


(A, A_TEXT), (B, B_TEXT), (C, C_TEXT) = map(read_sentence, (1, 11, 4))
FULL_TEXT = f"{A_TEXT} {B_TEXT} {C_TEXT}"


def generate_noise(sample_count, level=1e-5, seed=0):
    return np.random.default_rng(seed).normal(0, level, sample_count)


def join_sentences(*sentences, pause_seconds=0.3):
    samples = np.concatenate([np.pad(sentence, (0, round(pause_seconds * SAMPLE_RATE))) for sentence in sentences])
    return samples + generate_noise(len(samples))


def build_call(start_seconds, crosstalk=0.0):
    """Return stereo samples with A and then C on the left, and B on the right from `start_seconds` on."""
    left = join_sentences(A, 0 * B, C, pause_seconds=1.0)
    right = np.pad(B, (round(start_seconds * SAMPLE_RATE), len(left)))[: len(left)] + generate_noise(len(left), seed=1)
    return np.stack([left + crosstalk * np.roll(right, 80), right + crosstalk * np.roll(left, 80)], axis=1)


def stream_samples(recognizer, samples):
    return list(recognizer.stream(np.array_split(samples, len(samples) // 4000), SAMPLE_RATE))


def align_word_ends(recognizer, samples):
    return [word.end for word in recognizer.align((samples, SAMPLE_RATE), FULL_TEXT).words]


@pytest.mark.parametrize("attenuation_db", [20, 30])
@pytest.mark.parametrize("quiet_index", range(3))
def test_quiet_sentence_among_loud_ones_is_recognized_and_aligned(recognizer, attenuation_db, quiet_index):
    sentences = [A, B, C]
    sentences[quiet_index] = sentences[quiet_index] * 10 ** (-attenuation_db / 20)
    samples = join_sentences(*sentences)
    assert recognizer.recognize((samples, SAMPLE_RATE)).text == FULL_TEXT
    assert " ".join(result.text for result in stream_samples(recognizer, samples)) == FULL_TEXT
    expected_ends = align_word_ends(recognizer, join_sentences(A, B, C))
    assert align_word_ends(recognizer, samples) == pytest.approx(expected_ends, abs=0.1)


def test_quiet_recording_of_a_named_speaker_is_recognized(recognizer, tmp_path):
    recordings = [Utterance(tmp_path / f"{index}.wav", str(index), speaker="one") for index in range(3)]
    for recording, samples in zip(recordings, (A, 0.04 * C, A), strict=True):
        soundfile.write(recording.path, samples, SAMPLE_RATE, "FLOAT")
    assert [result.text for result in recognizer.recognize_all(recordings)] == [A_TEXT, C_TEXT, A_TEXT]


def test_noise_and_a_click_after_speech_are_not_amplified_into_words(recognizer):
    noise = generate_noise(4 * SAMPLE_RATE, 1e-3)
    noise[SAMPLE_RATE : SAMPLE_RATE + 400] *= 10
    assert recognizer.recognize((np.concatenate([A, noise]), SAMPLE_RATE)).text == A_TEXT


@pytest.mark.parametrize(("start_seconds", "crosstalk"), [(3.5, 0), (3.5, 0.2), (0.5, 0), (1.8, 0.05)])
def test_channels_of_a_call_are_recognized_separately(recognizer, start_seconds, crosstalk):
    result = recognizer.recognize((build_call(start_seconds, crosstalk), SAMPLE_RATE), nbest=3)
    assert result.text == result.alternatives[0].text == FULL_TEXT
    assert [word.word for word in result.words if word.channel == 2] == B_TEXT.split()
    assert {word.channel for word in result.words} == {1, 2}


def test_long_call_and_stream_keep_their_channel_labels(recognizer):
    samples = build_call(len(A) / SAMPLE_RATE + 1, 0.1)
    long_result = recognizer.recognize((np.tile(samples, (5, 1)), SAMPLE_RATE))
    assert [word.word for word in long_result.group_words_by_channel()[2]] == 5 * B_TEXT.split()
    streamed = [(result.text, result.words[0].channel) for result in stream_samples(recognizer, samples)]
    assert streamed == [(A_TEXT, None), (B_TEXT, 2), (C_TEXT, 1)]  # the first is emitted before B is detected


@pytest.mark.parametrize(
    "other_channel", [A, -A, 0.1 * A, np.roll(A, 16), 0.4 * np.roll(A, 600), 0 * A, generate_noise(len(A), 0.05)]
)
def test_one_source_on_two_channels_is_recognized_once(recognizer, other_channel):
    result = recognizer.recognize((np.stack([other_channel, A], axis=1), SAMPLE_RATE))
    assert result.text == A_TEXT
    assert list(result.group_words_by_channel()) == [None]


def test_speaker_on_two_of_three_channels_is_recognized_once(recognizer):
    assert recognizer.recognize((build_call(3.5)[:, [0, 0, 1]], SAMPLE_RATE)).text == FULL_TEXT


def test_output_formats_separate_overlapping_channels(tmp_path):
    spans = [("a", 0, 1, 2), ("b", 1, 2, 2), ("c", 0.5, 1.5, 1)]
    result = asr.Result(tuple(asr.Word(*span, 1.0, (asr.Phone(*span),), channel) for *span, channel in spans), 3)
    recording = Utterance(tmp_path, "call")
    assert srt(result).split("\n")[2::4] == ["a b", "c"]
    (tmp_path / "a.TextGrid").write_text(format_textgrid(collect_segments([(recording, result)]), result.seconds))
    grid = openTextgrid(str(tmp_path / "a.TextGrid"), includeEmptyIntervals=False)
    assert [entry.label for entry in grid.getTier("channel 2 - words").entries] == ["a", "b"]
    drafts = [draft.utterance for draft in create_drafts(recording, result)]
    assert [(draft.name, draft.channel, draft.text) for draft in drafts] == [("call#1", 1, "c"), ("call#2", 2, "a b")]
