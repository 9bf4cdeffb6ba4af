"""The entry points for reading audio from any source: a file, a clip, a pipe or an array."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asr.audio.decoding import Clip, read_file_blocks
from asr.audio.formats import AUDIO_SUFFIXES, RAW_SUFFIXES
from asr.audio.pipes import STANDARD_INPUT, read_pipe_blocks
from asr.audio.raw import RawAudio
from asr.audio.samples import (
    AudioBlock,
    convert_chunks,
    downmix_blocks,
    resample_blocks,
    split_into_blocks,
    validate_sample_rate,
)
from asr.errors import InputError
from asr.support.files import StrPath

AudioSource = StrPath | Clip | RawAudio | tuple[np.ndarray | Iterator[np.ndarray], int]

_NON_RAW_SUFFIXES = AUDIO_SUFFIXES - RAW_SUFFIXES


def open_channels(source: AudioSource, sample_rate: int, *, quiet: bool = False) -> Iterator[np.ndarray]:
    """Yield `source` at `sample_rate` Hz, in non-empty float32 blocks (frames, channels) of up to about 30 s.

    `source` is a path, a `Clip`, a `RawAudio` or a (samples, sample rate) pair. A pipe's blocks are short, and are
    yielded as they arrive. `quiet` suppresses warnings, such as that for a truncated file.
    """
    if isinstance(source, RawAudio):
        yield from resample_blocks(_read_raw_blocks(source), sample_rate, source.path)
    elif isinstance(source, str | os.PathLike) and is_pipe(source):
        yield from resample_blocks(read_pipe_blocks(source), sample_rate, source)
    elif isinstance(source, str | os.PathLike | Clip):
        yield from resample_blocks(read_file_blocks(source, str(source), quiet=quiet), sample_rate, str(source))
    elif isinstance(source, tuple | list) and len(source) == 2:
        samples, source_rate = source
        if isinstance(samples, Iterator):
            yield from convert_chunks(samples, source_rate, sample_rate)
        else:
            yield from resample_blocks(split_into_blocks(samples, source_rate), sample_rate)
    else:
        raise InputError(f"audio must be a path or a (samples, sample_rate) pair, got {type(source).__name__}")


def _read_raw_blocks(source: RawAudio) -> Iterator[AudioBlock]:
    """Read `source` as raw samples, unless it has a WAV header or the suffix of another format."""
    path = Path(source.path)
    if not is_pipe(source.path) and (path.suffix.lower() in _NON_RAW_SUFFIXES or not path.is_file()):
        return read_file_blocks(source.path, str(source.path))
    return read_pipe_blocks(source.path, validate_sample_rate(source.sample_rate))


def open_audio(source: AudioSource, sample_rate: int, *, quiet: bool = False) -> Iterator[np.ndarray]:
    """Yield the blocks of `open_channels`, downmixed to mono."""
    return downmix_blocks(open_channels(source, sample_rate, quiet=quiet))


def read_audio(source: AudioSource, sample_rate: int, *, quiet: bool = False) -> np.ndarray:
    """Return all of `source` at `sample_rate` Hz as one mono float32 array. See `open_channels`."""
    blocks = list(open_audio(source, sample_rate, quiet=quiet))
    # There may be no blocks: resampling a file of one or two samples can produce none.
    return blocks[0] if len(blocks) == 1 else np.concatenate([np.empty(0, np.float32), *blocks])


def is_pipe(source: AudioSource) -> bool:
    """Return whether `source` is standard input or a named pipe, and so can be read only once."""
    return isinstance(source, str | os.PathLike) and (os.fspath(source) == STANDARD_INPUT or Path(source).is_fifo())
