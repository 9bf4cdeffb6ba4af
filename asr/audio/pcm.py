"""WAV, FLAC, SPHERE and other PCM files, decoded by libsndfile."""

import io
import math
import os
from collections.abc import Iterator
from typing import BinaryIO, Self

import numpy as np
import soundfile

from asr.audio.containers import TRUNCATION_TOLERANCE_SECONDS, estimate_missing_ratio, read_wav_header
from asr.audio.samples import BLOCK_SECONDS, AudioBlock

_UNKNOWN_FRAME_COUNT = 2**63 - 1  # what libsndfile reports for a stream whose header has no length


class _SequentialSoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # otherwise soundfile seeks after every read, which fails on FLAC of unknown length


class PcmDecoder:
    """Decodes a file with libsndfile, through the same interface as `MediaDecoder`."""

    track_count = track_number = 1
    ignored_jump_time = None  # these formats have no timestamps

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._file = file
        self._position = 0  # in frames
        self._sound_file = _SequentialSoundFile(file if isinstance(file, io.BytesIO) else os.dup(file.fileno()))
        self.sample_rate: int = self._sound_file.samplerate
        self.channel_count: int = self._sound_file.channels

    @classmethod
    def try_open(cls, file: BinaryIO) -> Self | None:
        """Return a decoder for `file`, or None if FFmpeg should decode it."""
        header = read_wav_header(file)
        # libsndfile also accepts MP3 and Ogg, but it stops early and prints warnings on standard error.
        if header.raw_bytes.startswith((b"ID3", b"\xff", b"OggS")) or header.is_mpeg:
            return None
        has_sample_data = file.read(4) not in (b"", b"LIST", b"id3 ", b"ID3 ")
        try:
            decoder = cls(file)
        except soundfile.SoundFileError:
            return None
        if has_sample_data and not decoder._sound_file.frames:  # a recorder that was killed left the data size at 0
            decoder.close()
            return None
        return decoder

    def close(self) -> None:
        self._sound_file.close()

    def measure_duration(self) -> float:
        """Return the duration in seconds, decoding the file only if its header has no length."""
        frame_count = self._sound_file.frames
        if frame_count == _UNKNOWN_FRAME_COUNT:
            frame_count = sum(map(len, self._read_until(frame_count)))
        return frame_count / self.sample_rate

    def read_blocks(self, start: float, end: float) -> Iterator[AudioBlock]:
        """Yield the audio from `start` to `end` seconds."""
        frame_count = self._sound_file.frames
        start_frame = round(start * self.sample_rate)
        if start_frame >= frame_count:
            self._position = frame_count
            return
        if start_frame and frame_count != _UNKNOWN_FRAME_COUNT and soundfile.SoundFile.seekable(self._sound_file):
            self._position = self._sound_file.seek(start_frame)
        for _ in self._read_until(start_frame):  # skips ahead in a file that cannot seek
            pass
        end_frame = frame_count if end == math.inf else min(round(end * self.sample_rate), frame_count)
        for samples in self._read_until(end_frame):
            yield AudioBlock(samples, self.sample_rate)

    def is_truncated(self) -> bool:
        """Return whether the header declares more audio than there is. Call it after `read_blocks` is exhausted."""
        frame_count = self._sound_file.frames
        if frame_count in (0, _UNKNOWN_FRAME_COUNT):
            return False
        # libsndfile takes the frame count of FLAC from the header, and that of other formats from the file size.
        missing_frames = max(frame_count - self._position, frame_count * estimate_missing_ratio(self._file))
        return missing_frames > TRUNCATION_TOLERANCE_SECONDS * self.sample_rate

    def _read_until(self, end_frame: int) -> Iterator[np.ndarray]:
        while self._position < end_frame:
            block_size = min(BLOCK_SECONDS * self.sample_rate, end_frame - self._position)
            block = np.full((block_size, self.channel_count), np.nan, np.float32)  # NaN marks the unread frames
            try:
                block = self._sound_file.read(block_size, out=block)
            except soundfile.SoundFileError:
                if self._file.read(1):  # the error is in the middle of the file, so it is not a truncation
                    raise
                block = block[~np.isnan(block[:, 0])]
                end_frame = 0  # stops after this block
            if not len(block):
                return
            self._position += len(block)
            yield block
