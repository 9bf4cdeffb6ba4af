"""Audio input from standard input or a named pipe."""

import errno
import io
import math
import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import soundfile

from asr.audio.containers import WavHeader, read_wav_header
from asr.audio.decoding import read_file_blocks
from asr.audio.raw import align_to_frames, decode_raw_samples
from asr.audio.samples import NO_SAMPLES_MESSAGE, AudioBlock, split_into_blocks
from asr.errors import InputError
from asr.support.files import StrPath

STANDARD_INPUT = "-"

_READ_BUFFER_BYTES = 1 << 16


def read_pipe_blocks(path: StrPath, raw_rate: int | None = None) -> Iterator[AudioBlock]:
    """Decode the pipe at `path`. `raw_rate` is the sample rate to assume if there is no WAV header.

    WAV and raw samples are decoded as they arrive. Other formats are decoded after the pipe has closed.
    """
    name = os.fspath(path)
    with open(0 if name == STANDARD_INPUT else path, "rb", closefd=name != STANDARD_INPUT) as pipe:
        header = read_wav_header(pipe)
        if raw_rate and not header.frame_bytes:
            if not header.raw_bytes:
                raise InputError(NO_SAMPLES_MESSAGE, path)
            for samples in decode_raw_samples(chain([header.raw_bytes], _read_available_bytes(pipe))):
                yield from split_into_blocks(samples, raw_rate)
            return
        try:
            if not header.frame_bytes or header.is_mpeg:
                yield from _decode_via_temporary_file(header.raw_bytes, pipe, name)
                return
            is_empty = True
            while header.frame_bytes:  # once per concatenated WAV file
                for block in _decode_wav_stream(header, pipe):
                    is_empty = False
                    yield block
                header = read_wav_header(pipe)
        except InputError, soundfile.SoundFileError:
            problem = "what came through this pipe is not readable audio; send WAV, or give the --rate of raw samples"
            raise InputError(problem, path) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            remedy = "set TMPDIR to a directory with more free space, or send WAV"
            raise InputError(
                f"cannot hold the piped audio ({error.strerror}); {remedy}", tempfile.gettempdir()
            ) from None
        if is_empty:
            raise InputError(NO_SAMPLES_MESSAGE, path)


def _read_available_bytes(pipe: io.BufferedReader, max_bytes: float = math.inf) -> Iterator[bytes]:
    """Yield up to `max_bytes` in total from `pipe`, without waiting for a buffer to fill."""
    while data := pipe.read1(int(min(_READ_BUFFER_BYTES, max_bytes))):
        max_bytes -= len(data)
        yield data


def _decode_wav_stream(header: WavHeader, pipe: io.BufferedReader) -> Iterator[AudioBlock]:
    """Decode every chunk that arrives as a complete WAV file, by prefixing it with a copy of `header`."""
    for data in align_to_frames(_read_available_bytes(pipe, header.data_bytes or math.inf), header.frame_bytes):
        wav_file = io.BytesIO(header.raw_bytes[:-4] + struct.pack("<I", len(data)) + data)
        samples, sample_rate = soundfile.read(wav_file, dtype="float32", always_2d=True)
        if len(samples):
            yield AudioBlock(samples, sample_rate)


def _decode_via_temporary_file(prefix: bytes, pipe: BinaryIO, name: str) -> Iterator[AudioBlock]:
    """Copy `prefix` and the rest of `pipe` to a seekable file, and decode that."""
    with tempfile.TemporaryDirectory() as directory:
        with Path(directory, "piped").open("wb") as file:
            file.write(prefix)
            shutil.copyfileobj(pipe, file)
        yield from read_file_blocks(file.name, name)
