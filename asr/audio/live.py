"""Live audio input: chunks from a program, a pipe, or the microphone."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing

import numpy as np

from asr.audio.microphone import read_microphone_blocks
from asr.audio.raw import RawAudio
from asr.audio.reading import open_channels
from asr.audio.samples import convert_chunks, resample_blocks
from asr.support.files import StrPath


def open_live_audio(
    audio: Iterable | StrPath | None, source_rate: int | None, target_rate: int
) -> Generator[np.ndarray]:
    """Yield blocks (frames, channels) at `target_rate` Hz from `audio`: chunks, a path, or None for the microphone.

    `source_rate` is the sample rate of chunks or of headerless samples.
    """
    if audio is None:
        with closing(read_microphone_blocks()) as blocks:
            yield from resample_blocks(blocks, target_rate)
    elif isinstance(audio, str | os.PathLike):
        yield from open_channels(audio if source_rate is None else RawAudio(audio, source_rate), target_rate)
    else:
        yield from convert_chunks(audio, source_rate or 0, target_rate)
