"""MP3, M4A, Ogg, WebM, video and other compressed files, decoded by FFmpeg through PyAV."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, BinaryIO

import av
import numpy as np

from asr.audio.containers import TRUNCATION_TOLERANCE_SECONDS, estimate_missing_ratio, is_last_ogg_page_truncated
from asr.audio.samples import BLOCK_SECONDS, AudioBlock
from asr.audio.timestamps import MAX_JITTER_SECONDS, MAX_SILENCE_SECONDS, FrameClock

# FFmpeg gets an open file and may open nothing itself, so a playlist can reach neither other files nor the network.
# Its hundreds of game and image formats are excluded, because they detect audio in files that have none.
_CONTAINER_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,dv,eac3,flac,flv,gsm,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,tak,tta,voc,w64,wav,wtv,wv",
}
# PyAV 15.1, the last release for macOS 13, needs this to open a file whose tags are not UTF-8. PyAV 19 rejects it.
_METADATA_OPTIONS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_PREROLL_SECONDS = 1  # after a seek, a codec needs the preceding frames to decode correctly
_MAX_MPEG_GAP_SECONDS = 3600  # an MPEG stream's clock restarts at an arbitrary value at each splice
_MIN_BYTES_PER_SECOND = 100  # below any speech codec's bit rate
_MAX_UNDECODABLE_SECONDS = 0.5  # of consecutive packets; the tag between two concatenated files is shorter
_SEEK_TO_END_SECONDS = 1e7

TimedFrame = tuple[float, av.AudioFrame]  # the start time in seconds, and the frame


class MediaDecoder:
    """Decodes a file's default audio stream, or its first if none is marked. Times are those that a player shows."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._file_size = file.seek(0, os.SEEK_END)
        self._demuxed_end_time = 0.0  # the latest end of a packet so far, in any stream
        self._is_corrupt = False
        self.ignored_jump_time: float | None = None  # where the timestamps jumped and no silence was inserted
        self._open_container()
        self.sample_rate: int = self._stream.codec_context.sample_rate
        self.channel_count: int = self._stream.codec_context.layout.nb_channels

    def _open_container(self) -> None:
        """Open the file from its start and select the stream. Raise `LookupError` if it has no audio stream."""
        self._file.seek(0)
        self._container = av.open(self._file, "r", container_options=_CONTAINER_OPTIONS, **_METADATA_OPTIONS)
        audio_streams = self._container.streams.audio
        streams = [stream for stream in audio_streams if getattr(stream.codec_context, "sample_rate", 0)]
        if not streams:
            self.close()
            raise LookupError("no decodable audio stream")
        default_streams = [stream for stream in streams if stream.disposition & av.stream.Disposition.default]
        self._stream = (default_streams or streams)[0]
        self._origin = (self._container.start_time or 0) / av.time_base  # the timestamp of time zero, in seconds
        is_ogg = self._container.format.name == "ogg"
        self._is_origin_pending = is_ogg and self._stream.codec_context.name in ("vorbis", "flac")
        self.track_count = len(audio_streams)
        self.track_number = audio_streams.index(self._stream) + 1

    def close(self) -> None:
        self._container.close()

    def measure_duration(self) -> float:
        """Return the duration in seconds from the last frames, because a header's is often missing or estimated."""
        frames = self._seek_and_decode(_SEEK_TO_END_SECONDS)
        return max((time + frame.samples / frame.sample_rate for time, frame in frames), default=0.0)

    def read_blocks(self, start: float, end: float) -> Iterator[AudioBlock]:
        """Yield the audio from `start` to `end` seconds, with silence inserted for gaps in the timestamps."""
        position = start
        for time, frame in self._merge_contiguous_frames(start, end):
            sample_rate = frame.sample_rate
            channel_count = frame.layout.nb_channels
            block_size = BLOCK_SECONDS * sample_rate
            gap_size = round((min(time, end) - position) * sample_rate)
            for offset in range(0, gap_size, block_size):
                yield AudioBlock(np.zeros((min(gap_size - offset, block_size), channel_count), np.float32), sample_rate)
            (float_frame,) = av.AudioResampler("flt").resample(frame)
            first, stop = (round(min(max(bound - time, 0) * sample_rate, frame.samples)) for bound in (start, end))
            if first < stop:
                yield AudioBlock(float_frame.to_ndarray().reshape(-1, channel_count)[first:stop], sample_rate)
            position = max(position, time + frame.samples / sample_rate)

    def is_truncated(self) -> bool:
        """Return whether audio is missing or corrupt. Call it after `read_blocks` is exhausted."""
        format_name = self._container.format.name
        if format_name == "ogg":
            return self._is_corrupt or is_last_ogg_page_truncated(self._file)
        duration = (self._container.duration or 0) / av.time_base
        # For these formats, FFmpeg's duration comes from the header. For others it may be estimated from the file size.
        is_declared = format_name.startswith(("mov", "matroska", "flv")) or (
            duration * (self._stream.codec_context.bit_rate or 0) / 8 > 1.01 * self._file_size
        )
        if 0 < self._origin < duration and not format_name.startswith("mov"):
            duration -= self._origin  # most containers declare the end timestamp, not the time since `_origin`
        missing_seconds = max(
            duration - self._demuxed_end_time if is_declared else 0,
            self._demuxed_end_time * estimate_missing_ratio(self._file),
        )
        return self._is_corrupt or missing_seconds > TRUNCATION_TOLERANCE_SECONDS

    def _merge_contiguous_frames(self, start: float, end: float) -> Iterator[TimedFrame]:
        """Yield frames that cover `start` to `end`, merging contiguous ones of one format up to `BLOCK_SECONDS`."""
        fifo = av.AudioFifo()
        fifo_format = None
        fifo_start = fifo_end = 0.0
        for time, frame in self._seek_and_decode(start - _PREROLL_SECONDS):
            frame_format = frame.sample_rate, frame.layout.name, frame.format.name
            if frame_format != fifo_format or time != fifo_end or time - fifo_start >= BLOCK_SECONDS:
                if merged_frame := fifo.read():
                    yield fifo_start, merged_frame
                fifo = av.AudioFifo()
                fifo_format = frame_format
                fifo_start = time
            frame.pts = None  # disables the FIFO's own check of the timestamps
            fifo.write(frame)
            fifo_end = time + frame.samples / frame.sample_rate
            if fifo_end >= end:
                break
        if merged_frame := fifo.read():
            yield fifo_start, merged_frame

    def _seek_and_decode(self, start: float) -> Iterator[TimedFrame]:
        """Yield frames from `start` seconds or earlier. If seeking is unreliable, decode from the beginning."""
        if start > 0 and not self._container.format.name.startswith("mpeg"):  # an MPEG clock may restart
            with suppress(av.FFmpegError, StopIteration):
                time, frame = next(pair for pair in self._decode_timed_frames(0.0) if not self._is_origin_pending)
                self._origin = (frame.time or 0) - time  # includes the codec delay
                self._container.seek(round((start + self._origin) / (self._stream.time_base or 1)), stream=self._stream)
                frames = self._decode_timed_frames(None)
                time, frame = next(frames)
                max_time = MAX_SILENCE_SECONDS + self._file_size / _MIN_BYTES_PER_SECOND
                is_plausible = -MAX_JITTER_SECONDS < time < max_time and frame.sample_rate == self.sample_rate
                if is_plausible and time < start + _PREROLL_SECONDS / 2:
                    yield time, frame
                    yield from frames
                    return
            self.close()
            self._open_container()
        yield from self._decode_timed_frames(0.0)

    def _decode_timed_frames(self, time: float | None) -> Iterator[TimedFrame]:
        """Yield frames from the current position. `time` is that of the first frame, or None after a seek."""
        format_name = self._container.format.name
        max_gap_seconds = _MAX_MPEG_GAP_SECONDS if format_name.startswith("mpeg") else MAX_SILENCE_SECONDS
        clock = FrameClock(time, max_gap_seconds, lambda: self._final_timestamp)
        time_base = float(self._stream.time_base or 0)
        for frame in self._decode_packets():
            timestamp = None if frame.pts is None else frame.pts * time_base - self._origin
            if format_name == "aac" and time is not None:
                timestamp = None  # FFmpeg derives raw AAC's timestamps from its first sample rate, which may change
            time = clock.advance_frame(timestamp, frame.samples / frame.sample_rate)
            self.ignored_jump_time = clock.ignored_jump_time
            yield time, frame

    @cached_property
    def _final_timestamp(self) -> float:
        """The time of the stream's last packet, from a second demuxer that leaves the file position unchanged."""
        position = self._file.tell()
        final_pts = 0
        with suppress(av.FFmpegError), closing(MediaDecoder(self._file)) as scanner:
            for packet in scanner._container.demux(scanner._stream):
                final_pts = final_pts if packet.pts is None else packet.pts
        self._file.seek(position)
        return final_pts * float(self._stream.time_base or 0) - self._origin

    def _demux_packets(self) -> Iterator[Any]:
        """Yield every stream's packets, and correct `_origin` at the second audio page of an Ogg file.

        For Vorbis and FLAC, FFmpeg stamps the first page from 0 even if the stream starts later, as a capture of a
        broadcast does. The jump to the second page is that start offset, not a gap.
        """
        previous = None
        for packet in self._container.demux():
            if self._is_origin_pending and packet.stream is self._stream and packet.pts is not None:
                if previous is not None and packet.pos != previous.pos:
                    jump = packet.pts - (previous.pts or 0) - (previous.duration or 0)
                    jump_seconds = float(jump * (self._stream.time_base or 0))
                    self._origin += jump_seconds if jump_seconds > MAX_JITTER_SECONDS else 0
                    self._is_origin_pending = False
                previous = packet
            yield packet

    def _decode_packets(self) -> Iterator[av.AudioFrame]:
        """Yield the audio stream's frames, skipping undecodable packets. Update the state that `is_truncated` reads."""
        streams = self._container.streams
        time_bases = {stream.index: float(stream.time_base or 0) for stream in streams}
        # The video packets of FLV and WMV have no duration, so the frame rate supplies one.
        frame_periods = {
            stream.index: float(1 / stream.guessed_rate) for stream in streams.video if stream.guessed_rate
        }
        undecodable_seconds = 0.0
        try:
            for packet in self._demux_packets():  # all streams count: the declared duration may be the video stream's
                time_base = time_bases.get(packet.stream_index, 0.0)
                duration = (packet.duration or 0) * time_base or frame_periods.get(packet.stream_index, 0.0)
                end_time = (packet.pts or 0) * time_base + duration - self._origin
                self._demuxed_end_time = max(self._demuxed_end_time, end_time)
                if packet.stream is self._stream:
                    try:
                        yield from self._stream.decode(packet)
                        undecodable_seconds = 0.0
                    except av.FFmpegError:
                        undecodable_seconds += duration
                        self._is_corrupt |= undecodable_seconds > _MAX_UNDECODABLE_SECONDS
        except av.FFmpegError:
            self._is_corrupt = True
