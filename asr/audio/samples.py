"""Sample arrays: validation, conversion to float32, downmixing and resampling.

In this package, a *frame* is one sample per channel.
"""

import numbers
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike

from asr.audio.raw import decode_raw_samples
from asr.errors import InputError
from asr.support.files import StrPath

BLOCK_SECONDS = 30
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 2_000, 768_000
MAX_AMPLITUDE = 2.0**32  # accepts floats on an integer scale; larger values would overflow a power spectrum
MIN_ACTIVE_CHANNEL_POWER = 1e-5  # relative to the loudest channel: -50 dB
OPPOSITE_PHASE_CORRELATION = -0.3
_MAX_CHUNK_CHANNELS = 8
_BYTES_TYPES = bytes, bytearray, memoryview

NO_SAMPLES_MESSAGE = "has no samples; check that the recording was made and saved"


class AudioBlock(NamedTuple):
    samples: np.ndarray  # (frames, channels) of float32
    sample_rate: int


def split_into_blocks(samples: ArrayLike, sample_rate: int) -> Iterator[AudioBlock]:
    """Convert `samples` to float32 and split them into blocks of `BLOCK_SECONDS`."""
    sample_rate = validate_sample_rate(sample_rate)
    frames = _convert_to_float_frames(samples)
    block_size = BLOCK_SECONDS * sample_rate
    return (AudioBlock(frames[start : start + block_size], sample_rate) for start in range(0, len(frames), block_size))


def convert_to_mono(samples: ArrayLike) -> np.ndarray:
    """Return a whole recording as one float32 channel, without copying `samples` if they already are."""
    return next(downmix_blocks([_validate_amplitude(_convert_to_float_frames(samples))]))


def convert_chunks(chunks: Iterable[Any], source_rate: int, target_rate: int) -> Iterator[np.ndarray]:
    """Convert `chunks` at `source_rate` Hz to the output of `resample_blocks`.

    A chunk is an array of shape (frames,) or (frames, channels), or bytes of raw samples.
    """
    source_rate = validate_sample_rate(source_rate)
    blocks = (AudioBlock(_copy_chunk(chunk), source_rate) for chunk in _decode_chunks(chunks) if chunk.size)
    return resample_blocks(blocks, target_rate)


def _decode_chunks(chunks: Iterable[Any]) -> Iterator[np.ndarray]:
    if isinstance(chunks, _BYTES_TYPES):
        chunks = [chunks]
    for is_raw, group in groupby(chunks, lambda chunk: isinstance(chunk, _BYTES_TYPES)):
        if is_raw:
            yield from decode_raw_samples(group)
        else:
            yield from map(np.asarray, group)


def _copy_chunk(chunk: np.ndarray) -> np.ndarray:
    """Return `chunk` as float32 (frames, channels). It is copied, because an audio driver reuses its buffer."""
    frames = _convert_to_float_frames(chunk)
    # A very short chunk can have fewer frames than channels, in which case the conversion has wrongly transposed it.
    was_transposed = chunk.ndim == 2 and len(chunk) < chunk.shape[1] <= _MAX_CHUNK_CHANNELS
    return (frames.T if was_transposed else frames).copy()


def resample_blocks(
    blocks: Iterable[AudioBlock], target_rate: int, path: StrPath | None = None
) -> Iterator[np.ndarray]:
    """Validate `blocks` and yield them as (frames, channels) at `target_rate` Hz. `path` is for error messages.

    If the channel count changes, the later blocks are downmixed and replicated to the first block's count.
    """
    output_channels = 0
    for (source_rate, channel_count), group in groupby(
        blocks, lambda block: (block.sample_rate, block.samples.shape[1])
    ):
        output_channels = output_channels or channel_count
        arrays: Iterator[np.ndarray] = (_validate_amplitude(block.samples, path) for block in group)
        if channel_count != output_channels:
            arrays = (np.tile(mono[:, None], output_channels) for mono in downmix_blocks(arrays))
        if source_rate != target_rate:
            arrays = _resample_stream(arrays, validate_sample_rate(source_rate, path), target_rate, output_channels)
        yield from arrays


def _convert_to_float_frames(samples: ArrayLike) -> np.ndarray:
    """Return `samples` as float32 (frames, channels), taking the longer axis as time. Integers are scaled to ±1."""
    type_error = InputError("samples must be real numbers in an array of shape (frames,) or (frames, channels)")
    try:
        array = np.asarray(samples)
    except ValueError:
        raise type_error from None
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise type_error
    if array.size == 0:
        raise InputError(f"the audio {NO_SAMPLES_MESSAGE}")
    array = np.atleast_2d(array)
    if array.shape[0] < array.shape[1]:
        array = array.T
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):  # an overflow gives infinity, which `_validate_amplitude` reports
            return array.astype(np.float32, copy=False)
    bit_depth = 8 * array.dtype.itemsize
    if bit_depth == 64:  # the dtype of a list of Python integers; no audio has this bit depth
        bit_depth = 16 if array.min() >= -(2**15) and array.max() < 2**15 else 32
    scaled = array.astype(np.float32) / 2.0 ** (bit_depth - 1)
    return scaled - 1 if array.dtype.kind == "u" else scaled


def validate_sample_rate(sample_rate: Any, path: StrPath | None = None) -> int:
    """Return `sample_rate` in Hz as an integer, or raise an `InputError` that names `path`."""
    if not isinstance(sample_rate, numbers.Real):
        raise InputError("the sample rate must be a number; give the pair as (samples, sample_rate)")
    if not MIN_SAMPLE_RATE <= float(sample_rate) <= MAX_SAMPLE_RATE:
        problem = f"the sample rate is {sample_rate} Hz; it must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
        raise InputError(problem, path)
    return round(float(sample_rate))


def _validate_amplitude(samples: np.ndarray, path: StrPath | None = None) -> np.ndarray:
    if not -MAX_AMPLITUDE <= samples.min() <= samples.max() <= MAX_AMPLITUDE:
        raise InputError("some samples are NaN, infinite or huge; record or export the audio again", path)
    return samples


def downmix_blocks(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Convert `blocks` of shape (frames, channels) to mono blocks of shape (frames,)."""
    scatter_matrix: Any = 0.0  # accumulated over all blocks so far, so that the weights stay stable during pauses
    for block in blocks:
        if block.shape[1] == 1:
            yield np.ascontiguousarray(block[:, 0])
            continue
        channels = block.T.copy()
        centered = channels - channels.mean(axis=1, keepdims=True)
        scatter_matrix = scatter_matrix + np.einsum("it,jt->ij", centered, centered).astype(np.float64)
        yield np.einsum("i,it->t", _compute_downmix_weights(scatter_matrix), channels)


def _compute_downmix_weights(scatter_matrix: np.ndarray) -> np.ndarray:
    """Return weights that average the active channels, inverting those that would cancel the loudest one."""
    power = scatter_matrix.diagonal()
    loudest = power.argmax()
    is_active = power >= MIN_ACTIVE_CHANNEL_POWER * power[loudest]
    is_inverted = scatter_matrix[loudest] < OPPOSITE_PHASE_CORRELATION * np.sqrt(power * power[loudest])
    signs = np.where(is_inverted == is_inverted[is_active.argmax()], 1, -1)  # the first active channel keeps its sign
    return (signs * is_active / is_active.sum()).astype(np.float32)


def _resample_stream(
    blocks: Iterable[np.ndarray], source_rate: int, target_rate: int, channel_count: int
) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(source_rate, validate_sample_rate(target_rate), channel_count)
    yield from filter(len, (resampler.resample_chunk(np.ascontiguousarray(block)) for block in blocks))
    tail = resampler.resample_chunk(np.empty((0, channel_count), np.float32), last=True)
    if len(tail):
        yield tail
