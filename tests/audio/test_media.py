"""Compressed audio and video, as phones and browsers write them."""

import io
import os
import subprocess
import sys
import threading

import av
import numpy as np
import pytest
import soundfile
import soxr
from audio.sweeps import estimate_sweep_time, generate_sweep
from conftest import DATA

from asr.audio import Clip, has_audio_track, probe_audio, read_audio
from asr.audio.media import MediaDecoder
from asr.errors import InputError

CODECS = {
    "mp3": "libmp3lame",
    "wav": "libmp3lame",
    "avi": "libmp3lame",
    "adts": "aac",
    "mp4": "aac",
    "mpegts": "aac",
    "ogg": "libopus",
    "webm": "libopus",
    "asf": "wmav2",
    "flac": "flac",
}


def encode_sweep(
    format_name, seconds=3, rate=16000, layout="mono", *, video_seconds=0, delay_seconds=0, title=None, **options
):
    file = io.BytesIO()
    with av.open(file, "w", format_name, options) as container:
        if title:
            container.metadata["title"] = title
        audio_stream = container.add_stream(CODECS[format_name], rate, layout=layout, bit_rate=64000)
        if video_seconds:
            video_stream = container.add_stream("mpeg4", 1, width=16, height=16)
            for _ in range(video_seconds):
                container.mux(video_stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        frame = av.AudioFrame.from_ndarray(generate_sweep(seconds, rate)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, delay_seconds * rate
        container.mux([*audio_stream.encode(frame), *audio_stream.encode(None)])
    return file.getvalue()


def write_file(tmp_path, data, name="a.wav"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


@pytest.mark.parametrize("format_name", CODECS)
def test_format_is_detected_by_content_and_clips_match_the_full_decode(tmp_path, caplog, capfd, format_name):
    path = write_file(tmp_path, encode_sweep(format_name, 6))
    all_samples = read_audio(path, 16000)
    assert has_audio_track(path)
    assert probe_audio(path).duration == pytest.approx(len(all_samples) / 16000, abs=0.01) == pytest.approx(6, abs=0.15)
    for start in (0.5, 2, 5.25):
        clip = read_audio(Clip(path, start, start + 0.5), 16000)
        assert len(clip) == pytest.approx(8000, abs=1)
        assert estimate_sweep_time(clip) == pytest.approx(
            estimate_sweep_time(all_samples[round(16000 * start) :][:8000]), abs=0.01
        )
    assert (caplog.text, capfd.readouterr().err) == ("", "")


@pytest.mark.parametrize("format_name", ["mp3", "adts", "ogg", "webm", "mp4", "mpegts", "flac"])
def test_concatenated_files_are_read_fully_across_rate_and_channel_changes(tmp_path, caplog, format_name):
    path = write_file(tmp_path, encode_sweep(format_name) + encode_sweep(format_name, 3, 48000, "stereo"))
    all_samples = read_audio(path, 16000)
    assert probe_audio(path).duration == pytest.approx(len(all_samples) / 16000, abs=0.1) == pytest.approx(6, abs=0.2)
    assert estimate_sweep_time(all_samples[-24000:-8000]) == pytest.approx(2, abs=0.1)
    assert estimate_sweep_time(read_audio(Clip(path, 4.5, 5.5), 16000)) == pytest.approx(2, abs=0.2)
    assert len(read_audio(Clip(path, 2, 4), 16000)) == pytest.approx(32000, abs=3)
    assert not caplog.text


def test_non_utf8_tags_are_ignored(tmp_path):
    data = encode_sweep("mp3", title="cafX").replace(b"cafX", b"caf\xe9")
    assert b"caf\xe9" in data
    assert len(read_audio(write_file(tmp_path, data), 16000)) / 16000 == pytest.approx(3, abs=0.15)


def test_webm_without_duration_or_index_is_read(tmp_path, caplog):
    path = write_file(tmp_path, encode_sweep("webm", live="1"))
    assert probe_audio(path).duration == pytest.approx(3, abs=0.03)
    assert estimate_sweep_time(read_audio(Clip(path, 2, None), 16000)) == pytest.approx(2.5, abs=0.03)
    assert not caplog.text


def test_audio_offset_is_preserved_in_a_longer_video(tmp_path, caplog):
    all_samples = read_audio(write_file(tmp_path, encode_sweep("mp4", video_seconds=8, delay_seconds=2)), 16000)
    assert estimate_sweep_time(all_samples[48000:64000]) == pytest.approx(1.5, abs=0.07)
    assert not caplog.text


def test_video_without_packet_durations_is_not_reported_as_truncated(tmp_path, caplog):
    all_samples = read_audio(write_file(tmp_path, encode_sweep("asf", video_seconds=8)), 16000)
    assert len(all_samples) / 16000 == pytest.approx(3, abs=0.15)
    assert not caplog.text


@pytest.mark.parametrize("format_name", ["AIFF", "AU", "asf"])
def test_concatenated_aiff_au_and_asf_files_are_read_fully(tmp_path, format_name):
    file = io.BytesIO(encode_sweep(format_name) if format_name in CODECS else b"")
    if format_name not in CODECS:
        soundfile.write(file, generate_sweep(3), 16000, format=format_name)
    assert len(read_audio(write_file(tmp_path, 2 * file.getvalue()), 16000)) / 16000 == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("format_name", ["mp3", "wav", "avi", "ogg", "webm", "asf"])
def test_truncated_file_logs_one_warning(tmp_path, caplog, format_name):
    data = encode_sweep(format_name, 6)
    assert 2 < len(read_audio(write_file(tmp_path, data[: len(data) * 2 // 3]), 16000)) / 16000 < 5
    assert len(caplog.messages) == 1
    assert "is cut short" in caplog.text


def test_corrupt_last_ogg_link_does_not_affect_earlier_links(tmp_path, caplog):
    assert len(read_audio(write_file(tmp_path, encode_sweep("ogg") + encode_sweep("ogg")[:60]), 16000)) == 48000
    assert "is cut short" in caplog.text


@pytest.mark.parametrize("format_name", ["mp3", "adts", "ogg", "webm", "mp4"])
def test_late_clip_is_reached_by_seeking(tmp_path, monkeypatch, format_name):
    path = write_file(tmp_path, encode_sweep(format_name, 20))
    frame_durations = []
    decode_packets = MediaDecoder._decode_packets

    def decode_and_record(decoder):
        for frame in decode_packets(decoder):
            frame_durations.append(frame.samples / frame.sample_rate)
            yield frame

    monkeypatch.setattr(MediaDecoder, "_decode_packets", decode_and_record)
    probe_audio(path)
    assert estimate_sweep_time(read_audio(Clip(path, 18, 19), 16000)) == pytest.approx(18.5, abs=0.1)
    assert sum(frame_durations) < 12


@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile a.mp3\n", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.mp3\n#EXT-X-ENDLIST\n"],
)
def test_playlist_does_not_open_other_files(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path, encode_sweep("mp3"), "a.mp3")
    with pytest.raises(InputError, match="not audio"):
        read_audio(write_file(tmp_path, text.encode(), "list.m3u8"), 16000)


@pytest.mark.skipif(sys.platform == "win32", reason="no colons in names")
def test_file_name_is_not_interpreted_as_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path, encode_sweep("mp3"), "a.mp3")
    with pytest.raises(InputError, match="no such file"):
        probe_audio("concat:a.mp3|a.mp3")
    write_file(tmp_path, encode_sweep("mp3", 1), "file:a.mp3")
    assert probe_audio("file:a.mp3").duration == pytest.approx(1, abs=0.05)


def test_non_audio_files_have_no_audio_track(tmp_path, capfd):
    contents = [b"", b"some notes\n" * 99, *(np.random.default_rng(seed).bytes(20_000) for seed in range(20))]
    assert not any(has_audio_track(write_file(tmp_path, data)) for data in contents)
    assert not any(map(has_audio_track, [tmp_path, tmp_path / "missing", DATA.parent / "docs/images/alignment.png"]))
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(sys.platform == "win32", reason="no named pipes")
@pytest.mark.parametrize("format_name", ["mp4", "wav", "ogg", "PCM"])
def test_pipe_accepts_compressed_formats_and_concatenated_files(tmp_path, format_name):
    wav_file = io.BytesIO()
    soundfile.write(wav_file, soxr.resample(generate_sweep(3), 16000, 8000), 8000, format="WAV")
    data = encode_sweep(format_name) if format_name in CODECS else wav_file.getvalue()
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[2 * data]).start()
    assert len(read_audio(pipe, 16000)) / 16000 == pytest.approx(6, abs=0.3)


def test_reading_wav_does_not_import_pyav():
    code = "import sys, asr.audio; asr.audio.read_audio(sys.argv[1], 8000); sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, DATA / "hello.wav"], check=False).returncode == 0
