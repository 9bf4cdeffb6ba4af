"""Spotting commands and keywords in other speech, in files and in streams."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, ROOT, read_sample_rows, run_cli
from recognition_modes import RATE, join_words, recognize_file, recognize_stream

import asr
from asr.audio import read_audio

SPEECH = read_audio(DATA / "hello.wav", RATE)
TEST_UTTERANCES = [(read_audio(path, RATE), text) for path, _, text in read_sample_rows("test")]
DIGITS = {"zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}
DIGIT_STRINGS = [samples for samples, text in TEST_UTTERANCES if DIGITS.issuperset(text.split()[1:])]
ORDERS = ROOT.parent / "shared/corpora/orders"


def concatenate_speech(*utterances, pause=0.8):
    """Join `utterances` at one level, each followed by `pause` seconds, over a faint noise."""
    samples = np.concatenate([np.pad(0.05 * part / part.std(), (0, round(pause * RATE))) for part in utterances])
    return samples + np.random.default_rng(0).normal(0, 1e-4, len(samples))


@pytest.fixture(params=[recognize_file, recognize_stream])
def recognize(request):
    return request.param


@pytest.fixture(scope="module")
def grammar(tmp_path_factory):
    path = tmp_path_factory.mktemp("grammar") / "a.gram"
    path.write_text("public <a> = [hello] [please] turn (on | off) the (kitchen | garden) light [now];")
    return path


@pytest.fixture(scope="module", params=["bundled", "trained"])
def model(request, model_directory):
    return model_directory if request.param == "trained" else None


def test_commands_are_detected_between_other_utterances(model, grammar, recognize):
    recognizer = asr.load(model, grammar=grammar)
    samples = concatenate_speech(DIGIT_STRINGS[0], SPEECH, DIGIT_STRINGS[1], SPEECH, SPEECH)
    assert join_words(recognize(recognizer, samples)) == " ".join([HELLO_TEXT] * 3)
    assert recognize(recognizer, concatenate_speech(*DIGIT_STRINGS)) == ()


def test_rejection_barely_raises_the_wer_of_in_vocabulary_speech(recognizer, model_directory):
    noisy = [
        samples + np.random.default_rng(0).normal(0, samples.std() / 10, len(samples)) for samples, _ in TEST_UTTERANCES
    ]
    references = [text for _, text in TEST_UTTERANCES]
    error_rates = {}
    for min_confidence in (None, 0):
        word_list = asr.load(model_directory, words=recognizer.vocabulary.words, min_confidence=min_confidence)
        hypotheses = [join_words(recognize_file(word_list, samples)) for samples in noisy]
        error_rates[min_confidence] = asr.wer(references, hypotheses).rate
    assert error_rates[None] <= error_rates[0] + 0.03


def test_listed_word_inside_a_sentence_is_rejected(model, recognize):
    recognizer = asr.load(model, words=["on", "off", "up", "down", "stop"])
    assert [text for samples, text in TEST_UTTERANCES[::2] if recognize(recognizer, samples)] == []


def test_similar_sounding_word_is_rejected(recognize):
    samples, text = next((samples, text) for samples, text in TEST_UTTERANCES if text.endswith("radio"))
    radio = samples[round(asr.load().align((samples, RATE), text).words[-1].start * RATE) :]
    assert recognize(asr.load(words=DIGITS), radio) == ()
    assert recognize_file(asr.load(words=DIGITS, min_confidence=0), radio)


def test_command_reaches_its_endpoint_despite_background_speech(grammar):
    background = concatenate_speech(*DIGIT_STRINGS * 3, pause=0)[: 9 * RATE]
    samples = np.pad(concatenate_speech(SPEECH), (3 * RATE, 6 * RATE))[: 9 * RATE] + background / 4
    recognizer = asr.load(grammar=grammar)
    (result,) = recognizer.stream([samples], RATE)
    assert result.text == join_words(recognize_file(recognizer, samples)) == HELLO_TEXT
    assert result.seconds < result.words[-1].end + 0.7


def test_partial_result_of_an_incomplete_command_is_retracted(grammar):
    samples = concatenate_speech(SPEECH[: round(1.6 * RATE)], pause=4)
    results = list(asr.load(grammar=grammar).stream([samples], RATE, partial=True))
    assert all(result.partial for result in results)
    assert "turn on" in results[-2].text
    assert results[-1].text == ""


def test_keywords_are_detected_with_their_times_and_no_false_alarms(model, recognize):
    samples = concatenate_speech(DIGIT_STRINGS[0], SPEECH, DIGIT_STRINGS[1], SPEECH, pause=0)
    detections = recognize(asr.load(model, keywords=["Please", "kitchen light", "garden"]), samples)
    assert join_words(detections) == "please kitchen light please kitchen light"
    aligned_words = asr.load().align((SPEECH, RATE), HELLO_TEXT).words
    expected = [len(DIGIT_STRINGS[0]) / RATE + aligned_words[index].start for index in (1, 5, 6)]
    assert [word.start for word in detections[:3]] == pytest.approx(expected, abs=0.1)


def test_partially_spoken_phrase_is_rejected(recognize):
    assert recognize(asr.load(keywords=["kitchen window", "please stop"]), SPEECH) == ()


def test_keyword_may_be_a_prefix_of_another_or_adjacent_to_it(recognize):
    assert join_words(recognize(asr.load(keywords=["kitchen", "kitchen light"]), SPEECH)) == "kitchen light"
    assert join_words(recognize(asr.load(keywords=["kitchen", "light"]), SPEECH)) == "kitchen light"


@pytest.mark.parametrize("longer_phrase", ["kitchen light on", "the kitchen light switch", "turn on the kitchen door"])
def test_partial_match_of_a_long_phrase_does_not_mask_a_keyword(recognize, longer_phrase):
    assert join_words(recognize(asr.load(keywords=["kitchen", longer_phrase]), SPEECH)) == "kitchen"


@pytest.mark.parametrize("pause", [0.8, 1.2])
def test_long_pause_splits_a_phrase_and_keeps_its_prefix_keyword(recognize, pause):
    samples = concatenate_speech(*np.split(SPEECH, [round(1.95 * RATE)]), pause=pause)
    assert join_words(recognize(asr.load(keywords=["kitchen", "kitchen light"]), samples)) == "kitchen"


def test_phrase_across_a_segment_boundary_is_detected_once():
    first, last = np.split(SPEECH[RATE // 5 : round(2.3 * RATE)], [round(1.75 * RATE)])
    samples = np.tile(np.concatenate([first, np.random.default_rng(0).normal(0, 1e-4, RATE // 5), last]), 30)
    assert join_words(recognize_file(asr.load(keywords=["kitchen light"]), samples)) == " ".join(["kitchen light"] * 30)


def test_numbers_in_a_list_are_spelled_out():
    assert asr.load(keywords=["Channel 4"]).vocabulary.words == ["channel", "four"]


def test_incomplete_command_is_dropped_after_its_timeout(grammar):
    assert (
        recognize_stream(
            asr.load(grammar=grammar), concatenate_speech(*np.split(SPEECH, [round(1.55 * RATE)]), pause=4)
        )
        == ()
    )


def test_min_confidence_filters_words_commands_and_keywords(grammar):
    noisy = SPEECH + np.random.default_rng(0).normal(0, SPEECH.std(), len(SPEECH))
    all_words = recognize_file(asr.load(), noisy)
    confident_words = recognize_file(asr.load(min_confidence=0.9), noisy)
    assert confident_words == tuple(word for word in all_words if word.confidence >= 0.9) != all_words
    assert recognize_file(asr.load(grammar=grammar, min_confidence=0), DIGIT_STRINGS[0])
    assert recognize_file(asr.load(keywords=["kitchen"], min_confidence=1), SPEECH) == ()


def test_cli_detects_keywords(tmp_path):
    soundfile.write(tmp_path / "other.wav", DIGIT_STRINGS[0], RATE)
    process = run_cli(
        "recognize", DATA / "hello.wav", tmp_path / "other.wav", "--keywords", "kitchen light,jarvis", "-f", "json"
    )
    assert [json.loads(line)["text"] for line in process.stdout.splitlines()] == ["kitchen light", ""]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keywords": ["a"], "words": ["b"]}, "only one"),
        ({"keywords": ["", " "]}, "empty"),
        ({"keywords": ["a"], "add_words": ["b"]}, "instead"),
        *(({"min_confidence": value}, r"min_confidence must be in \[0, 1\]") for value in (-0.1, 50, float("nan"))),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(asr.InputError, match=message):
        asr.load(**options)


@pytest.mark.skipif(not ORDERS.exists(), reason="needs real speech")
def test_real_commands_and_keywords_are_detected_without_false_alarms(recognize):
    recognizer = asr.load(grammar=ORDERS / "orders.jsgf")
    rows = [line.split("\t") for line in (ORDERS / "slots.tsv").read_text().splitlines()[1:11]]
    texts = [join_words(recognize(recognizer, read_audio(ORDERS / path, RATE))) for path, _ in rows]
    slot_lists = [slots.split(";") for _, slots in rows]
    assert sum(all(slot.strip() in text for slot in slots) for text, slots in zip(texts, slot_lists, strict=True)) >= 9
    clips = [read_audio(path, RATE) for path in sorted((ORDERS.parent / "keywords/jarvis").iterdir())[:10]]
    assert not any(recognize(recognizer, clip) for clip in clips)
    jarvis = asr.load(keywords=["jarvis"])
    assert sum(join_words(recognize(jarvis, clip)) == "jarvis" for clip in clips) >= 9


def test_unrestricted_recognition_does_not_import_spotting_or_training_libraries():
    code = "import sys, asr; asr.load().recognize(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, DATA / "hello.wav"], text=True).split()
    assert {"rapidfuzz", "librosa", "scipy.fft", "scipy.signal"}.isdisjoint(modules)
