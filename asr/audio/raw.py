"""Raw (headerless) audio: mono, signed 16-bit, little-endian PCM."""

from collections.abc import Buffer, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from asr.support.files import StrPath

SAMPLE_BYTES = 2


@dataclass(frozen=True)
class RawAudio:
    """A file or a pipe of raw samples."""

    path: StrPath
    sample_rate: int


def align_to_frames(chunks: Iterable[Buffer], frame_bytes: int) -> Iterator[bytes]:
    """Regroup `chunks` into multiples of `frame_bytes`, carrying a partial frame over to the next chunk."""
    remainder = b""
    for chunk in chunks:
        data = remainder + bytes(chunk)
        aligned_size = len(data) - len(data) % frame_bytes
        remainder = data[aligned_size:]
        if aligned_size:
            yield data[:aligned_size]


def decode_raw_samples(chunks: Iterable[Buffer]) -> Iterator[np.ndarray]:
    return (np.frombuffer(data, "<i2") for data in align_to_frames(chunks, SAMPLE_BYTES))
