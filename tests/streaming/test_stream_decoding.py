"""Streaming recognition and endpointing, and recognizers that are sent to other processes."""

import multiprocessing
import pickle
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, read_sample_rows

import asr
from asr.audio import read_audio
from asr.features import stream_buffer
from asr.features.mfcc import compute_mel_powers

SPEECH, RATE = soundfile.read(DATA / "hello.wav", dtype="float32")
OTHER_SPEECH = read_audio(read_sample_rows("test")[3][0], RATE)
COMMAND = "[hello] [please] turn (on | off) the (kitchen | garden) light"


@pytest.fixture(scope="module")
def words():
    return asr.load().align((SPEECH, RATE), HELLO_TEXT).words


def load_with_grammar(directory, rule):
    (directory / "a.gram").write_text(f"#JSGF V1.0; grammar a; public <a> = {rule};")
    return asr.load(grammar=directory / "a.gram")


def join_with_pauses(*pieces, pause=1.0):
    """Join `pieces`, each followed by `pause` seconds, with two more at the end, over a faint noise."""
    samples = np.concatenate([*(np.pad(piece, (0, round(pause * RATE))) for piece in pieces), np.zeros(2 * RATE)])
    return samples + np.random.default_rng(0).normal(0, 1e-4, len(samples))


def stream_samples(recognizer, samples, block_size=1600, **options):
    return list(recognizer.stream(np.split(samples, range(block_size, len(samples), block_size)), RATE, **options))


def measure_latencies(recognizer, *pieces, pause=1.0):
    """Return each result's text, and the seconds of audio that had been read after its last word."""
    results = stream_samples(recognizer, join_with_pauses(*pieces, pause=pause), 320)
    return [(result.text, result.seconds - result.words[-1].end) for result in results]


def test_results_have_low_latency_and_are_independent_of_block_size():
    recognizer = asr.load()
    samples = join_with_pauses(SPEECH, SPEECH)
    results = stream_samples(recognizer, samples, 160)
    assert [result.text for result in results] == [HELLO_TEXT] * 2
    assert all(result.seconds - result.words[-1].end < 0.5 for result in results)
    assert stream_samples(recognizer, samples, 7001) == stream_samples(recognizer, samples, len(samples)) == results


def test_small_blocks_do_not_repeat_the_spectral_analysis(recognizer, monkeypatch):
    spy = Mock(wraps=compute_mel_powers)
    monkeypatch.setattr(stream_buffer, "compute_mel_powers", spy)
    samples = join_with_pauses(SPEECH, SPEECH)
    stream_samples(recognizer, samples, 160)
    assert len(samples) <= sum(len(call.args[0]) for call in spy.call_args_list) < 1.5 * len(samples)


def test_partial_results_have_low_latency_and_do_not_change_the_final_result(recognizer):
    samples = join_with_pauses(SPEECH)
    *partials, final = stream_samples(recognizer, samples, partial=True)
    assert [final] == stream_samples(recognizer, samples)
    assert len(partials) > 3
    assert all(result.partial for result in partials)
    assert not final.partial
    assert all(before.text != after.text for before, after in pairwise(partials))
    for word in final.words[1:]:
        assert min(result.seconds for result in partials if word.word in result.text.split()) < word.end + 0.5


@pytest.mark.parametrize("silence_seconds", [0.5, 0.6, 3])
def test_no_word_is_lost_or_stretched_across_digital_silence(silence_seconds):
    samples = np.insert(np.pad(SPEECH, (0, RATE)), round(1.47 * RATE), np.zeros(round(silence_seconds * RATE)))
    recognizer = asr.load()
    for results in (stream_samples(recognizer, samples), [recognizer.recognize((samples, RATE))]):
        words = [word for result in results for word in result.words]
        assert " ".join(word.word for word in words) == HELLO_TEXT
        assert not any(word.start < 1.47 + silence_seconds / 2 < word.end for word in words)


def test_forced_endpoints_in_continuous_speech_lose_and_repeat_no_word(recognizer, words):
    continuous_speech = np.tile(SPEECH[round(words[0].start * RATE) : round(words[-1].end * RATE)], 30)
    results = stream_samples(recognizer, continuous_speech)
    assert len(results) > 1
    assert asr.wer(" ".join([HELLO_TEXT] * 30), " ".join(result.text for result in results)).rate < 0.02


@pytest.mark.parametrize("options", [{}, {"words": ["hello"]}, {"keywords": ["hello"]}])
@pytest.mark.parametrize("sample_count", [1, 200, 2000, 40 * RATE])
def test_silence_and_very_short_audio_give_no_result(model_directory, options, sample_count):
    recognizer = asr.load(model_directory, **options)
    for level in (0, 1e-3):
        assert stream_samples(recognizer, np.random.default_rng(0).normal(0, level, sample_count), partial=True) == []


def test_chunks_may_arrive_in_one_reused_buffer(recognizer):
    def generate_chunks(buffer):
        for chunk in np.pad(SPEECH, (0, -len(SPEECH) % len(buffer))).reshape(-1, len(buffer)):
            buffer[:] = chunk
            yield buffer

    for size in (800, 16000):
        assert [result.text for result in recognizer.stream(generate_chunks(np.empty(size, np.float32)), RATE)] == [
            HELLO_TEXT
        ]


@pytest.mark.parametrize("pause_indices", [[1], [2], [4], [5], [6], [2, 5]])
def test_command_may_contain_pauses(tmp_path, words, pause_indices):
    pieces = np.split(SPEECH, [round(words[index].start * RATE) for index in pause_indices])
    results = measure_latencies(load_with_grammar(tmp_path, COMMAND), OTHER_SPEECH, *pieces, SPEECH)
    assert [text for text, _ in results] == [HELLO_TEXT, HELLO_TEXT]
    assert results[-1][1] < 0.4


def test_command_that_can_continue_ends_after_a_short_timeout(tmp_path, words):
    recognizer = load_with_grammar(tmp_path, "hello please turn on [the kitchen light]")
    pieces = np.split(SPEECH, [round(words[4].start * RATE)])
    assert [text for text, _ in measure_latencies(recognizer, *pieces, pause=0.2)] == [HELLO_TEXT]
    ((text, latency),) = measure_latencies(recognizer, pieces[0])
    assert text == "hello please turn on"
    # The timeout, the lookahead and up to one step add up to 0.30-0.42 s. They count from the first pass's word end,
    # which is about 0.1 s late on this truncated word. So the latency is 0.42 s here, but from 0.39 to 0.57 s as the
    # audio is shifted against the steps.
    assert latency < 0.5


def test_repeatable_sentences_are_split_at_a_pause(tmp_path):
    results = measure_latencies(load_with_grammar(tmp_path, f"({HELLO_TEXT})+"), SPEECH, SPEECH)
    assert [(text, latency < 0.5) for text, latency in results] == [(HELLO_TEXT, True)] * 2


def test_recognizer_can_be_pickled_after_use(recognizer, tmp_path):
    spotters = asr.load(words=HELLO_TEXT.split()), asr.load(keywords=["kitchen"]), load_with_grammar(tmp_path, COMMAND)
    for original in (recognizer, *spotters):
        result = original.recognize((SPEECH, RATE))
        original.align((SPEECH, RATE), HELLO_TEXT)
        assert pickle.loads(pickle.dumps(original)).recognize((SPEECH, RATE)) == result


def test_a_spawned_process_recognizes_and_reports_bad_input(recognizer):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(recognizer.recognize, [DATA / "hello.wav"]).text == HELLO_TEXT
        with pytest.raises(asr.InputError, match=r"^missing\.wav: no such file"):
            pool.apply(recognizer.recognize, ["missing.wav"])
