"""Live input: raw samples, pipes that stay open, and the microphone, with a fake `sounddevice` module."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import chain, pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, run_cli

import asr
from asr.audio import RawAudio, read_audio
from asr.audio.pipes import read_pipe_blocks
from asr.audio.raw import decode_raw_samples
from asr.cli import live
from asr.cli.commands import app

SAMPLES, RATE = soundfile.read(DATA / "hello.wav", dtype="int16")
PHRASE_BYTES = (
    np.concatenate([SAMPLES, np.random.default_rng(0).normal(0, 3, RATE).astype(np.int16)]).astype("<i2").tobytes()
)

FAKE_SOUNDDEVICE = """
import os
import numpy as np, soundfile, soxr

class PortAudioError(Exception):
    pass

def query_devices(kind):
    if "SOUND" not in os.environ:
        raise PortAudioError("Error querying device -1")
    return {"name": "a fake device", "default_samplerate": 44100.0}

class InputStream:
    def __init__(self, rate, size, channels, dtype, latency, callback):
        samples = soxr.resample(*soundfile.read(os.environ["SOUND"], dtype=dtype), rate)
        self.blocks, self.callback = np.split(samples[:, None], range(size, len(samples), size)), callback

    def __enter__(self):
        for block in self.blocks:
            self.callback(block, len(block), None, None)
            block[:] = 0  # PortAudio reuses its buffer

    def __exit__(self, *_):
        pass

def get_or_interrupt(self, get=__import__("queue").SimpleQueue.get, **options):
    if self.empty():
        raise KeyboardInterrupt
    return get(self, **options)

import queue
queue.SimpleQueue = type("SimpleQueue", (queue.SimpleQueue,), {"get": get_or_interrupt})
"""


@pytest.fixture(scope="module")
def english():
    return asr.load()


@pytest.fixture
def microphone(tmp_path):
    (tmp_path / "sounddevice.py").write_text(FAKE_SOUNDDEVICE)
    return os.environ | {
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}",
        "SOUND": str(DATA / "hello.wav"),
    }


@pytest.fixture
def set_stdin_blocks(english, monkeypatch):
    """A function that sets the blocks of 16-bit samples that `recognize` reads from standard input."""
    monkeypatch.setattr(asr, "load", lambda *_, **__: english)

    def set_blocks(blocks):
        monkeypatch.setattr(live, "open_live_audio", lambda *_: (block[:, None] / 2**15 for block in blocks))

    return set_blocks


def start_stdin_recognizer(*options):
    command = [sys.executable, "-m", "asr", "recognize", "-", *map(str, options)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("seed", range(20))
def test_raw_bytes_may_be_split_at_any_offset(seed):
    random = np.random.default_rng(seed)
    data = random.bytes(random.integers(2, 300))
    cuts = [0, *np.sort(random.integers(len(data), size=9)), len(data)]
    chunks = (random.choice([bytes, bytearray, memoryview])(data[start:stop]) for start, stop in pairwise(cuts))
    assert np.concatenate(list(decode_raw_samples(chunks))).tobytes() == data[: len(data) // 2 * 2]


def test_full_disk_while_spooling_a_pipe_names_the_remedy(monkeypatch):
    monkeypatch.setattr(shutil, "copyfileobj", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(asr.InputError, match="set TMPDIR"):
        list(read_pipe_blocks(DATA / "audio/test-cori-01.ogg"))


def test_stream_accepts_bytes(english):
    expected = list(english.stream([np.frombuffer(PHRASE_BYTES, "<i2")], RATE))
    assert [result.text for result in expected] == [HELLO_TEXT]
    for audio in (
        PHRASE_BYTES,
        [PHRASE_BYTES[start : start + 333] for start in range(0, len(PHRASE_BYTES), 333)],
        io.BytesIO(PHRASE_BYTES),
    ):
        assert list(english.stream(audio, RATE)) == expected


def test_raw_file_matches_its_wav_and_a_header_overrides_rate(english, tmp_path):
    (tmp_path / "a.raw").write_bytes(SAMPLES.astype("<i2").tobytes())
    assert english.recognize(tmp_path / "a.raw", rate=RATE) == english.recognize(DATA / "hello.wav")
    (tmp_path / "b.raw").write_bytes((DATA / "hello.wav").read_bytes())
    for path in (tmp_path / "b.raw", DATA / "hello.wav"):
        assert (read_audio(RawAudio(path, 8000), RATE) == read_audio(DATA / "hello.wav", RATE)).all()
    assert "--rate" in run_cli("recognize", tmp_path / "a.raw").stderr
    assert run_cli("recognize", tmp_path / "a.raw", "--rate", RATE).stdout == f"{HELLO_TEXT}\n"


@pytest.mark.parametrize(("format_name", "line_count"), [("text", 1), ("json", 1), ("tsv", 1), ("trn", 1), ("ctm", 7)])
def test_line_formats_are_written_while_the_pipe_is_open(format_name, line_count):
    with start_stdin_recognizer("--rate", RATE, "--format", format_name) as process:
        for has_header in (format_name == "tsv", False):
            process.stdin.write(PHRASE_BYTES)
            process.stdin.flush()
            lines = [process.stdout.readline().decode() for _ in range(line_count + has_header)]
            assert "light" in lines[-1]
        assert process.communicate()[0] == b""
    assert process.returncode == 0


def test_partial_lines_are_marked():
    json_output, _ = start_stdin_recognizer("--rate", RATE, "--partial", "-f", "json").communicate(PHRASE_BYTES)
    records = list(map(json.loads, json_output.splitlines()))
    assert [record.get("partial") for record in records] == [True] * (len(records) - 1) + [None]
    text_output, _ = start_stdin_recognizer("--rate", RATE, "--partial").communicate(PHRASE_BYTES)
    *partials, final = text_output.decode().splitlines()
    assert partials == [f"{record['text']} ..." for record in records[:-1]]
    assert final == HELLO_TEXT


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_interrupted_pipe_keeps_its_results():
    with start_stdin_recognizer("--rate", RATE) as process:
        process.stdin.write(PHRASE_BYTES)
        process.stdin.flush()
        assert process.stdout.readline().decode() == f"{HELLO_TEXT}\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert b"Traceback" not in process.stderr.read()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigint_during_decoding_lets_the_phrase_finish(english, set_stdin_blocks, monkeypatch, capsys):
    decode_segment = english.decoder.decode_segment
    pending_signals = [signal.SIGINT]

    def interrupt_and_decode(*arguments, **options):
        if pending_signals:
            signal.raise_signal(pending_signals.pop())
        return decode_segment(*arguments, **options)

    monkeypatch.setattr(english.decoder, "decode_segment", interrupt_and_decode)
    set_stdin_blocks([SAMPLES, 0 * SAMPLES[:RATE], SAMPLES])
    with pytest.raises(SystemExit, match="130"):
        app(["recognize", "-"])
    assert capsys.readouterr().out == f"{HELLO_TEXT}\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("nbest", [0, 2])
def test_sigint_during_a_blocking_read_ends_the_audio(set_stdin_blocks, capsys, nbest):
    set_stdin_blocks(chain([SAMPLES], map(signal.raise_signal, [signal.SIGINT])))
    with pytest.raises(SystemExit, match="130"):
        app(["recognize", "-", f"--nbest={nbest}"])
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], len(lines)) == (HELLO_TEXT, nbest or 1)


def test_a_textgrid_from_a_pipe_lasts_as_long_as_the_audio(set_stdin_blocks, capsys):
    set_stdin_blocks([np.pad(SAMPLES, (0, 9 * RATE - len(SAMPLES)))])
    app(["recognize", "-", "--format=textgrid"], standalone_mode=False)
    assert "xmin = 0 \nxmax = 9 \n" in capsys.readouterr().out


def test_microphone_input_is_recognized_to_its_last_word(microphone, tmp_path):
    process = run_cli("recognize", "--microphone", env=microphone)
    assert (process.stdout, process.returncode) == (f"{HELLO_TEXT}\n", 0)
    assert process.stderr.splitlines()[-1] == "Listening to a fake device. Ctrl+C stops."
    assert run_cli("recognize", "--microphone", "-o", tmp_path / "a.srt", env=microphone).returncode == 0
    assert HELLO_TEXT in (tmp_path / "a.srt").read_text()


@pytest.mark.parametrize(
    ("code", "remedy"),
    [("raise ImportError", ".[microphone]"), ("raise OSError", "libportaudio2"), (FAKE_SOUNDDEVICE, "sound settings")],
    ids=["no sounddevice", "no PortAudio", "no device"],
)
def test_missing_microphone_dependency_names_the_remedy(microphone, tmp_path, code, remedy):
    (tmp_path / "sounddevice.py").write_text(code)
    del microphone["SOUND"]
    process = run_cli("recognize", "--microphone", env=microphone)
    assert (process.returncode, remedy in process.stderr.splitlines()[-1]) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--microphone"),
        (["-", "--microphone"], "or else"),
        (["--microphone", "--nbest", 2], "whole recording"),
        ([DATA / "hello.wav", "--partial"], "for live audio"),
        (["-", "--partial", "-f", "ctm"], "does not support"),
        (["-", "--partial", "-o", "unwritten.txt"], "only at the end"),
        (["-", "--rate", 16], "sample rate"),
        (["-", "--rate", RATE], "no samples"),
    ],
)
def test_invalid_live_options_give_a_one_line_error(arguments, message):
    process = run_cli("recognize", *arguments, input="")
    assert (process.returncode, message in process.stderr, process.stderr.count("\n")) == (1, True, 1)
