"""Realistic recordings through the bundled model: distorted audio, pipes, outputs and alignment."""

import io
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from conftest import DATA, HELLO_TEXT, run_cli, write_manifest
from praatio.textgrid import openTextgrid

import asr
from asr.formats.subtitles import format_vtt, srt

SPEECH, RATE = soundfile.read(DATA / "hello.wav", dtype="float32")
HISS = np.random.default_rng(0).normal(0, 1, 5 * RATE).astype(np.float32)
HUM = np.sin(2 * np.pi * 50 * np.arange(5 * RATE) / RATE)


@pytest.fixture(scope="module")
def english():
    return asr.load()


@pytest.mark.parametrize(
    "audio",
    [
        (SPEECH * 0.003, RATE),
        (SPEECH + 0.3, RATE),
        (np.clip(SPEECH * 4 / SPEECH.max(), -1, 1), RATE),
        (soxr.resample(SPEECH, RATE, 8000), 8000),
        (np.stack([SPEECH, -SPEECH], axis=1), RATE),
        (np.stack([0 * SPEECH, SPEECH], axis=1), RATE),
    ],
)
def test_gain_offset_clipping_rate_and_channels_keep_the_words(english, audio):
    assert english.recognize(audio).text == HELLO_TEXT


def test_digital_silence_only_shifts_the_times(english):
    plain, padded = (english.recognize((np.pad(SPEECH, pad), RATE)) for pad in (0, 5 * RATE))
    assert padded.text == HELLO_TEXT
    assert padded.words[3].start == pytest.approx(5 + plain.words[3].start, abs=0.04)


@pytest.mark.parametrize("samples", [0 * HISS, 0.1 * HISS, 0.3 * HUM + 1e-3 * HISS, SPEECH[RATE : RATE + 80]])
def test_non_speech_gives_no_words(english, samples):
    assert english.recognize((samples, RATE)).text == ""


def test_stream_yields_each_phrase_at_its_endpoint(english):
    audio = np.tile(np.concatenate([SPEECH, 1e-4 * HISS[: RATE * 3 // 2]]), 3)
    sent_seconds = []

    def generate_chunks():
        for chunk in np.array_split(soxr.resample(audio, RATE, 48000), 120):
            sent_seconds.append(len(chunk) / 48000)
            yield chunk

    recognized = [
        (result.text, sum(sent_seconds) - result.words[-1].end) for result in english.stream(generate_chunks(), 48000)
    ]
    assert [text for text, _ in recognized] == [HELLO_TEXT] * 3
    assert all(0 < delay < 1.5 for _, delay in recognized)


@pytest.mark.parametrize(("container", "data_size"), [("WAV", None), ("WAV", 0), ("WAV", 0xFFFFFFFF), ("FLAC", None)])
def test_standard_input(container, data_size):
    file = io.BytesIO()
    soundfile.write(file, SPEECH, RATE, format=container)
    data = file.getvalue()
    if data_size is not None:  # as a streaming writer leaves the WAV header
        data = data[:40] + struct.pack("<I", data_size) + data[44:]
    process = subprocess.run([sys.executable, "-m", "asr", "recognize", "-"], input=data, capture_output=True)
    assert (process.returncode, process.stdout.decode()) == (0, HELLO_TEXT + "\n")


def test_a_truncated_file_is_recognized_and_reported(english, tmp_path, caplog):
    (tmp_path / "cut.wav").write_bytes((DATA / "hello.wav").read_bytes()[:55_001])
    assert english.recognize(tmp_path / "cut.wav").text.startswith("hello please turn")
    assert "cut.wav: is cut short" in caplog.text


def test_nbest_lists_distinct_texts_best_first():
    result = json.loads(run_cli("recognize", DATA / "hello.wav", "--nbest", 4, "--format", "json").stdout)
    texts, scores = zip(*(alternative.values() for alternative in result["alternatives"]), strict=True)
    assert (texts[0], scores[0], len(set(texts))) == (HELLO_TEXT, 0, 4)
    assert list(scores) == sorted(scores, reverse=True)


def test_subtitles_break_at_pauses_and_escape_markup():
    spans = [("a<b>", 0.5, 1), ("r&d", 1, 1.25), ("late", 3661, 3662)]
    result = asr.Result(tuple(asr.Word(*span, 1.0, ()) for span in spans), 3700)
    assert srt(result) == "1\n00:00:00,500 --> 00:00:01,250\na‹b› r&d\n\n2\n01:01:01,000 --> 01:01:02,000\nlate\n\n"
    assert format_vtt(result).startswith("WEBVTT\n\n00:00:00.500 --> 00:00:01.250\na&lt;b&gt; r&amp;d\n\n")


def test_recordings_with_the_same_stem_get_distinct_files_and_ids(tmp_path):
    for speaker in ("s1", "s2"):
        (tmp_path / "in" / speaker).mkdir(parents=True)
        soundfile.write(tmp_path / "in" / speaker / "01.wav", SPEECH, RATE)
    assert run_cli("recognize", "in", "--format", "srt", "-o", "out", cwd=tmp_path).returncode == 0
    assert all(HELLO_TEXT in (tmp_path / "out" / speaker / "01.srt").read_text() for speaker in ("s1", "s2"))
    rows = [line.split() for line in run_cli("recognize", "in", "--format", "ctm", cwd=tmp_path).stdout.splitlines()]
    assert [(row[0], row[4]) for row in rows] == [
        (id_, word) for id_ in ("s1/01", "s2/01") for word in HELLO_TEXT.split()
    ]


def test_align_writes_textgrids_and_reports_mismatched_text(english, tmp_path):
    soundfile.write(tmp_path / "other.wav", SPEECH, RATE)
    rows = [(DATA / "hello.wav", "", HELLO_TEXT.title() + "!"), ("other.wav", "", "such sharp axes fit a huge shop")]
    process = run_cli("align", write_manifest(tmp_path / "list.tsv", rows), "-o", tmp_path / "out", "--plot")
    assert process.returncode == 1
    assert "other.wav: does not fit its text" in process.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["hello.TextGrid", "hello.png"]
    grid = openTextgrid(str(tmp_path / "out/hello.TextGrid"), includeEmptyIntervals=False)
    words = grid.getTier("words").entries
    recognized = english.recognize(DATA / "hello.wav").words
    assert [word.label for word in words] == HELLO_TEXT.split()
    assert [word.start for word in words] == pytest.approx([word.start for word in recognized], abs=0.08)
    assert [phone.label for phone in grid.getTier("phones").entries][-3:] == ["L", "AY", "T"]
