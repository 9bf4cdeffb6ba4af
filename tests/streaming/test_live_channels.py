"""A stream with a speaker on each channel gives the same words as a file."""

import numpy as np
import pytest
from conftest import DATA, HELLO_TEXT, read_sample_rows

import asr
from asr.audio import read_audio

RATE = 16000
OTHER_PATH, _, OTHER_TEXT = read_sample_rows("test")[11]
COMMAND = read_audio(DATA / "hello.wav", RATE)
OTHER = read_audio(OTHER_PATH, RATE)
OTHER *= COMMAND.std() / OTHER.std()


def create_channels(*channels):
    """Each channel is (samples, start in seconds)."""
    samples = np.random.default_rng(0).normal(0, 1e-4, (6 * RATE, len(channels))).astype(np.float32)
    for index, (speech, start) in enumerate(channels):
        samples[round(start * RATE) :, index][: len(speech)] += speech
    return samples


def recognize_stream_text(recognizer, samples, **options):
    results = recognizer.stream(np.array_split(samples, 37), RATE, **options)
    return " ".join(result.text for result in results if not result.partial)


@pytest.fixture(scope="module")
def grammar_recognizer(tmp_path_factory):
    path = tmp_path_factory.mktemp("grammar") / "a.gram"
    path.write_text(f"#JSGF V1.0; grammar a; public <a> = {HELLO_TEXT} | {OTHER_TEXT};")
    return asr.load(grammar=path)


@pytest.mark.parametrize("crosstalk", [0, 0.1])
@pytest.mark.parametrize(("command_start", "other_start"), [(0, 0.3), (1, 0), (0, 2.8)])
def test_overlapping_commands_are_detected_once_in_start_order(
    grammar_recognizer, command_start, other_start, crosstalk
):
    samples = create_channels((COMMAND, command_start), (OTHER, other_start))
    samples += crosstalk * np.roll(samples[:, ::-1], 80, axis=0)
    expected = f"{HELLO_TEXT} {OTHER_TEXT}" if command_start < other_start else f"{OTHER_TEXT} {HELLO_TEXT}"
    assert grammar_recognizer.recognize((samples, RATE)).text == expected
    assert recognize_stream_text(grammar_recognizer, samples) == expected
    assert recognize_stream_text(grammar_recognizer, samples, partial=True) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"words": HELLO_TEXT.split()}, HELLO_TEXT), ({"keywords": ["kitchen light"]}, "kitchen light"), ({}, None)],
)
def test_a_quiet_channel_is_recognized_while_a_loud_one_speaks(options, expected):
    recognizer = asr.load(**options)
    samples = create_channels((OTHER, 0.4), (0.2 * COMMAND, 0))
    file_text = recognizer.recognize((samples, RATE)).text
    assert file_text == (expected or f"{HELLO_TEXT} {OTHER_TEXT}")
    assert recognize_stream_text(recognizer, samples) == file_text


def test_a_speaker_on_two_channels_gives_one_result(grammar_recognizer):
    assert recognize_stream_text(grammar_recognizer, create_channels((COMMAND, 0), (-COMMAND, 0))) == HELLO_TEXT
    samples = create_channels((COMMAND, 0), (COMMAND, 0), (OTHER, 1))
    assert recognize_stream_text(grammar_recognizer, samples) == f"{HELLO_TEXT} {OTHER_TEXT}"


def test_shared_source_gives_one_result_after_separate_speakers(grammar_recognizer):
    separate = create_channels((COMMAND, 0), (OTHER, 0.5))
    shared = create_channels((COMMAND, 2), (COMMAND, 2))
    assert (
        recognize_stream_text(grammar_recognizer, np.concatenate([separate, shared]))
        == f"{HELLO_TEXT} {OTHER_TEXT} {HELLO_TEXT}"
    )


def test_a_phrase_of_free_speech_ends_only_when_every_channel_pauses():
    samples = create_channels((OTHER, 0), (0.03 * COMMAND, len(OTHER) / RATE - 1))
    results = asr.load().stream(np.array_split(samples, 37), RATE)
    assert [result.text for result in results] == [f"{OTHER_TEXT} {HELLO_TEXT}"]
