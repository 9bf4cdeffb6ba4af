"""Reading PCM files, clips and arrays: formats, downmixing, truncation and invalid input."""

import struct
import tracemalloc
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from asr.audio import AudioInfo, Clip, open_audio, probe_audio, read_audio
from asr.errors import InputError


def read_array(samples):
    return read_audio((samples, 16000), 16000)


def generate_tone(rate, seconds=1.0, frequency=440):
    return 0.5 * np.sin(2 * np.pi * frequency * np.arange(round(rate * seconds)) / rate)


def generate_noise(shape, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def write_audio(path, samples, rate=16000, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def test_samples_match_those_written_by_the_wave_module(tmp_path):
    values = np.array([0, 1, -1, 32767, -32768], "<i2")
    with wave.open(str(tmp_path / "é a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(values.tobytes())
    np.testing.assert_array_equal(read_audio(tmp_path / "é a.wav", 8000), values / 32768)


@pytest.mark.parametrize(
    ("format_name", "subtype", "rate", "channels", "tolerance"),
    [
        ("WAV", "PCM_U8", 8000, 1, 0.02),
        ("WAV", "ULAW", 8000, 2, 0.02),
        ("WAV", "PCM_24", 44100, 2, 1e-4),
        ("WAVEX", "DOUBLE", 96000, 6, 1e-4),
        ("FLAC", "PCM_16", 22050, 1, 2e-4),
        ("NIST", "PCM_16", 16000, 1, 2e-4),
        ("OGG", "VORBIS", 48000, 2, 0.05),
        ("MP3", "MPEG_LAYER_III", 44100, 1, 0.05),
    ],
)
def test_format_is_detected_by_content_and_resampled(tmp_path, format_name, subtype, rate, channels, tolerance):
    path = write_audio(
        tmp_path / "a.wav", np.tile(generate_tone(rate)[:, None], channels), rate, format=format_name, subtype=subtype
    )
    samples = read_audio(path, 16000)
    assert samples.dtype == np.float32
    assert probe_audio(path) == AudioInfo(rate, pytest.approx(1.0, abs=0.005))
    np.testing.assert_allclose(samples[500:15500], generate_tone(16000)[500:-500], atol=tolerance)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_blockwise_resampling_matches_whole_file_resampling(tmp_path, monkeypatch, name):
    for decoder in ("pcm", "media"):
        monkeypatch.setattr(f"asr.audio.{decoder}.BLOCK_SECONDS", 1)
    path = write_audio(tmp_path / name, generate_noise(22050 * 4), 22050)
    expected = soxr.resample(soundfile.read(path, dtype="float32")[0], 22050, 16000)
    blocks = list(open_audio(path, 16000))
    assert len(blocks) >= 4
    np.testing.assert_allclose(np.concatenate(blocks), expected, atol=1e-5)


def test_long_file_is_read_in_bounded_memory(tmp_path):
    path = write_audio(tmp_path / "long.wav", np.zeros(8000 * 600, np.int16), 8000)
    tracemalloc.start()
    sample_count = sum(map(len, open_audio(path, 4000)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sample_count == 4000 * 600
    assert peak_bytes < path.stat().st_size


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0, 1, -1, 0)])
def test_downmix_handles_silent_and_phase_inverted_channels(tmp_path, gains):
    speech = generate_noise(4000)
    channels = np.outer(speech, gains) + 1e-5 * generate_noise((4000, len(gains)), seed=1)
    np.testing.assert_allclose(read_array(channels), speech, atol=1e-4)
    np.testing.assert_allclose(read_audio(write_audio(tmp_path / "a.wav", channels), 16000), speech, atol=1e-4)


def test_clip_selects_one_channel(tmp_path):
    channels = generate_noise((8000, 2))
    path = write_audio(tmp_path / "a.wav", channels, subtype="FLOAT")
    np.testing.assert_array_equal(read_audio(Clip(path, 0.25, channel=2), 16000), channels[4000:, 1])
    assert [str(Clip("a.wav", *arguments)) for arguments in [(0, None, 2), (1, 2, 1)]] == ["a.wav#2", "a.wav@1-2#1"]
    for read_clip in (probe_audio, lambda clip: read_audio(clip, 16000)):
        with pytest.raises(InputError, match="has no channel 3"):
            read_clip(Clip(path, channel=3))


def test_truncation_within_tolerance_logs_no_warning(tmp_path, caplog):
    path = write_audio(tmp_path / "a.wav", generate_noise(16000))
    path.write_bytes(path.read_bytes()[:-640])
    assert len(read_audio(path, 16000)) == 16000 - 320
    assert not caplog.messages


def test_downmix_averages_uncorrelated_channels():
    left, right = generate_noise(4000), 0.1 * generate_noise(4000, seed=1)
    np.testing.assert_allclose(read_array([left, right]), (left + right) / 2, atol=1e-6)
    assert not read_array(np.zeros((100, 2))).any()


@pytest.mark.parametrize(
    "samples",
    [
        [0.0, 0.5, -1.0],
        [0, 16384, -32768],
        np.array([0, 2**14, -(2**15)], np.int16),
        np.array([0, 2**30, -(2**31)], np.int32),
        np.array([128, 192, 0], np.uint8),
        [[0.0, 0.5, -1.0]] * 2,
        [[0.0], [0.5], [-1.0]],
    ],
)
def test_arrays_are_scaled_and_transposed(samples):
    assert read_array(samples).tolist() == read_audio((samples, 8000.0), 8000).tolist() == [0, 0.5, -1]


@pytest.mark.parametrize(("riff_size", "data_size"), [(0, 0), (36, 0), (0xFFFFFFFF, 0), (0xFFFFFFFF, 0xFFFFFFFF)])
def test_wav_with_placeholder_sizes_is_read_fully(tmp_path, riff_size, data_size):
    path = write_audio(tmp_path / "a.wav", generate_noise(8000))
    expected = soundfile.read(path)[0]
    file_bytes = path.read_bytes()
    odd_chunk = b"JUNK\x05\0\0\0data.\0"
    header = (
        b"RIFF" + struct.pack("<I", riff_size) + file_bytes[8:36] + odd_chunk + b"data" + struct.pack("<I", data_size)
    )
    path.write_bytes(header + file_bytes[44:])
    np.testing.assert_array_equal(read_audio(path, 16000), expected)
    assert probe_audio(path).duration == 0.5


@pytest.mark.parametrize("format_name", ["WAV", "FLAC", "OGG", "MP3", "NIST", "AIFF", "AU", "RF64", "W64"])
def test_truncated_file_is_read_partially_with_a_warning(tmp_path, caplog, format_name):
    path = write_audio(tmp_path / "a.snd", np.outer(generate_noise(80000), [1, 1]), format=format_name)
    all_samples = read_audio(path, 16000)
    assert not caplog.messages
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    truncated_samples = read_audio(path, 16000)
    assert 40000 < len(truncated_samples) <= 61000
    np.testing.assert_allclose(truncated_samples, all_samples[: len(truncated_samples)], atol=1e-6)
    read_audio(Clip(path, 0, 1), 16000)  # this clip is complete, so it adds no warning
    assert caplog.messages == [f"{path}: is cut short, so its last words may be missing; copy it again"]


def test_corrupt_flac_is_an_error_instead_of_a_truncation(tmp_path):
    file_bytes = write_audio(tmp_path / "a.flac", generate_noise(80000)).read_bytes()
    (tmp_path / "a.flac").write_bytes(file_bytes[:30000] + bytes(300) + file_bytes[30300:])
    with pytest.raises(InputError, match="damaged"):
        read_audio(tmp_path / "a.flac", 16000)


@pytest.mark.parametrize("content", [b"<html>Not found</html>" * 99, np.random.default_rng(0).bytes(99999)], ids=len)
def test_invalid_mp3_prints_nothing_on_stderr(tmp_path, capfd, content):
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(InputError, match="not audio"):
        probe_audio(tmp_path / "a.mp3")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.wav", "GSM610")] + [(f"a.{suffix}", None) for suffix in ("flac", "ogg", "mp3")]
)
def test_clip_matches_a_slice_of_the_full_decode(tmp_path, name, subtype):
    path = write_audio(tmp_path / name, generate_noise(80000), subtype=subtype)
    all_samples = read_audio(path, 16000)
    for start, end in [(0, 0.5), (0.25, 1), (3.125, 4), (4.5, None), (4, 5.25)]:
        expected = all_samples[round(start * 16000) : end and round(end * 16000)]
        np.testing.assert_allclose(read_audio(Clip(path, start, end), 16000), expected, atol=1e-5)
        assert probe_audio(Clip(path, start, end)).duration == len(expected) / 16000


def test_clip_outside_the_file_is_reported(tmp_path, caplog):
    path = write_audio(tmp_path / "a.wav", generate_noise(16000))
    for read_clip in (probe_audio, lambda clip: read_audio(clip, 16000)):
        with pytest.raises(InputError, match=r"a\.wav@1500-2000: starts after the end"):
            read_clip(Clip(path, 1500, 2000))
    assert len(read_audio(Clip(path, 0, 900), 16000)) == 16000
    assert "a.wav@0-900: ends after the recording" in caplog.text


def test_vbr_mp3_without_a_frame_count_is_read_fully(tmp_path):
    path = write_audio(tmp_path / "a.mp3", np.concatenate([generate_noise(8000), np.zeros(72000)]))
    file_bytes = path.read_bytes()
    path.write_bytes(
        file_bytes[file_bytes.index(file_bytes[:2], file_bytes.index(b"Xing") + 160) :]
    )  # from the second frame on
    assert probe_audio(path).duration == len(read_audio(path, 16000)) / 16000 == pytest.approx(5, abs=0.15)
    path.write_bytes(path.read_bytes()[:-50])
    assert len(read_audio(path, 16000)) / 16000 == pytest.approx(5, abs=0.15)


def test_flac_without_a_sample_count_is_read_fully(tmp_path):
    path = write_audio(tmp_path / "a.flac", generate_noise(8000))
    expected = soundfile.read(path)[0]
    file_bytes = path.read_bytes()
    path.write_bytes(file_bytes[:22] + bytes(4) + file_bytes[26:])  # STREAMINFO's sample count
    np.testing.assert_array_equal(read_audio(path, 16000), expected)
    assert probe_audio(path).duration == 0.5


@pytest.mark.parametrize(
    ("name", "create_file", "message"),
    [
        ("a.wav", lambda path: None, "no such file"),
        ("a.wav", Path.mkdir, "is a directory"),
        ("a.wav", Path.touch, "no samples"),
        ("a.wav", lambda path: write_audio(path, []), "no samples"),
        (
            "a.wav",
            lambda path: path.write_bytes(write_audio(path, []).read_bytes() + b"LIST\4\0\0\0INFO"),
            "no samples",
        ),
        ("a.wav", lambda path: path.write_text("hello there, this is text"), "not audio"),
        ("a.wav", lambda path: write_audio(path, [0, np.nan], subtype="FLOAT"), "NaN"),
        ("a.wav", lambda path: write_audio(path, [0, -np.inf], subtype="FLOAT"), "infinite"),
        ("a.wav", lambda path: write_audio(path, generate_noise(99), 16), "16 Hz"),
        (
            "a.flac",
            lambda path: path.write_bytes(write_audio(path, generate_noise(30000)).read_bytes()[:999]),
            "cut short",
        ),
        ("a b.mp3", lambda path: path.write_text("hello"), "ffmpeg -i '.*a b.mp3' '.*a b.wav'"),
        ("a.m4a", lambda path: path.write_bytes(b"\0\0\0 ftypM4A " + bytes(99)), "cut short"),
        ("a.raw", lambda path: path.write_bytes(bytes(999)), "sox -t raw"),
    ],
)
def test_invalid_file_raises_a_one_line_error_with_its_path(tmp_path, name, create_file, message):
    create_file(tmp_path / name)
    with pytest.raises(InputError, match=message) as error_info:
        read_audio(tmp_path / name, 16000)
    assert str(error_info.value).startswith(str(tmp_path / name))
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (([], 8000), "no samples"),
        (([1e300], 8000), "huge"),
        ((["a"], 8000), "real numbers"),
        (([[1, 2], [3]], 8000), "real numbers"),
        ((np.zeros((2, 2, 2)), 8000), "shape"),
        (([0.0], 0), "0 Hz"),
        (([0.0], np.nan), "nan Hz"),
        ((8000, np.zeros(9)), r"\(samples, sample_rate\)"),
        (np.zeros(9), r"\(samples, sample_rate\)"),
    ],
)
def test_invalid_array_raises_input_error(source, message):
    with pytest.raises(InputError, match=message):
        read_audio(source, 16000)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(changes=st.dictionaries(st.integers(0, 43), st.integers(0, 255), max_size=4), length=st.integers(0, 444))
def test_corrupt_wav_header_gives_finite_samples_or_input_error(tmp_path_factory, changes, length):
    path = write_audio(tmp_path_factory.getbasetemp() / "damaged.wav", generate_noise(200))
    path.write_bytes(bytes(changes.get(offset, byte) for offset, byte in enumerate(path.read_bytes()[:length])))
    try:
        assert np.isfinite(read_audio(path, 16000)).all()
    except InputError as error:
        assert "damaged.wav" in str(error)
