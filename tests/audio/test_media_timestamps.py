"""Containers with several audio tracks, gaps in their timestamps, or a start offset."""

import logging
import tracemalloc

import av
import numpy as np
import pytest
from audio.sweeps import estimate_sweep_time, generate_sweep

from asr.audio import Clip, open_audio, probe_audio, read_audio
from asr.audio.timestamps import MAX_SILENCE_SECONDS, FrameClock

SAMPLE_RATE = 16000
CODECS = {"mka": "libopus", "webm": "libopus", "opus": "libopus", "ogg": "flac"}  # any other suffix gets AAC


def create_frame(samples):
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    return frame


def write_sweep(path, get_shift, **options):
    """Write 6 s of sweep, and add `get_shift(time)` seconds to each packet's timestamps."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(CODECS.get(path.suffix[1:], "aac"), SAMPLE_RATE, layout="mono")
        for packet in [*stream.encode(create_frame(generate_sweep(6))), *stream.encode(None)]:
            shift = round(get_shift(packet.pts * packet.time_base) / packet.time_base)
            packet.pts += shift
            packet.dts += shift
            container.mux(packet)
    return path


@pytest.mark.parametrize("suffix", ["mov", "mkv"])
@pytest.mark.parametrize("default_index", [0, 1, 2])
def test_default_track_is_read(tmp_path, caplog, suffix, default_index):
    caplog.set_level(logging.INFO, "asr")
    path = tmp_path / f"tracks.{suffix}"
    with av.open(path, "w") as container:
        streams = [container.add_stream("aac", SAMPLE_RATE, layout="mono") for _ in range(3)]
        streams[default_index].disposition = av.stream.Disposition.default.value
        for index, stream in enumerate(streams):
            container.mux(
                [
                    *stream.encode(create_frame(generate_sweep(3)[index * SAMPLE_RATE :][:SAMPLE_RATE])),
                    *stream.encode(None),
                ]
            )
    assert estimate_sweep_time(read_audio(path, SAMPLE_RATE)) == pytest.approx(default_index + 0.5, abs=0.15)
    assert f"using audio track {default_index + 1} of 3" in caplog.text


@pytest.mark.parametrize("suffix", ["mka", "m4a", "opus", "flv", "ts"])
def test_long_gap_preserves_later_times_in_bounded_memory(tmp_path, caplog, suffix):
    path = write_sweep(tmp_path / f"gap.{suffix}", lambda time: 700 * (time >= 3))
    sample_count, last_samples = 0, np.empty(0, np.float32)
    tracemalloc.start()
    for block in open_audio(path, SAMPLE_RATE):
        sample_count += len(block)
        last_samples = np.append(last_samples, block)[-SAMPLE_RATE:]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * sample_count / 2
    assert sample_count / SAMPLE_RATE == pytest.approx(706, abs=0.2)
    assert probe_audio(path).duration == pytest.approx(706, abs=0.2)
    assert estimate_sweep_time(last_samples) == pytest.approx(5.5, abs=0.2)
    assert estimate_sweep_time(read_audio(Clip(path, 705, 706), SAMPLE_RATE)) == pytest.approx(5.5, abs=0.2)
    assert not caplog.text


@pytest.mark.parametrize(("suffix", "jump_seconds"), [("mka", MAX_SILENCE_SECONDS + 9000), ("ts", 5000)])
def test_timestamp_jump_over_the_limit_is_ignored_with_a_warning(tmp_path, caplog, suffix, jump_seconds):
    path = write_sweep(tmp_path / f"jump.{suffix}", lambda time: jump_seconds * (time >= 3))
    assert len(read_audio(path, SAMPLE_RATE)) / SAMPLE_RATE == pytest.approx(6, abs=0.2)
    assert probe_audio(path).duration == pytest.approx(6, abs=0.2)
    (message,) = caplog.messages
    assert "timestamp jump at 3." in message


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([0, 1.1, 5, 1000], [0, 1, 5, 1000]),
        ([0, 5000, 5001, 3], [0, 1, 2, 3]),  # two corrupt timestamps
        ([0, 50_000, 100_000, 100_001], [0, 50_000, 50_001, 50_002]),  # the limit is on the total
        ([0, 1, 0, None, 2], [0, 1, 2, 3, 4]),
    ],
)
def test_frame_clock_follows_only_plausible_gaps(timestamps, expected):
    clock = FrameClock(0.0, MAX_SILENCE_SECONDS, lambda: timestamps[-1])
    assert [clock.advance_frame(timestamp, 1) for timestamp in timestamps] == expected


@pytest.mark.parametrize("suffix", ["webm", "mka", "m4a", "ogg", "opus", "flv", "ts"])
@pytest.mark.parametrize("offset", [3, 5000])
def test_start_offset_is_neither_a_truncation_nor_a_gap(tmp_path, caplog, suffix, offset):
    path = write_sweep(tmp_path / f"offset.{suffix}", lambda _: offset)
    assert len(read_audio(path, SAMPLE_RATE)) / SAMPLE_RATE == pytest.approx(6, abs=0.2)
    assert probe_audio(path).duration == pytest.approx(6, abs=0.2)
    for start in (1.1, 4):
        assert estimate_sweep_time(read_audio(Clip(path, start, start + 1), SAMPLE_RATE)) == pytest.approx(
            start + 0.5, abs=0.15
        )
    assert not caplog.text


@pytest.mark.parametrize("suffix", ["webm", "m4a", "flv"])
def test_truncated_file_with_a_start_offset_logs_a_warning(tmp_path, caplog, suffix):
    options = {"movflags": "faststart"} if suffix == "m4a" else {}  # the index must precede the cut
    path = write_sweep(tmp_path / f"offset.{suffix}", lambda _: 5000, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    read_audio(path, SAMPLE_RATE)
    assert "is cut short" in caplog.text
