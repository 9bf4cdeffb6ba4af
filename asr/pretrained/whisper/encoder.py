"""Whisper's implementation of `PretrainedEncoder`: audio of any length and gain to one embedding per 20 ms."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched, chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import soxr

from asr.pretrained.encoder import EncoderIdentity
from asr.pretrained.hub import get_revision
from asr.pretrained.runtime import check_runtime, create_session, read_or_build
from asr.pretrained.weights import (
    TOKENIZER_FILENAME,
    WEIGHTS_FILENAME,
    compute_checksum,
    fetch_by_checksum,
    fetch_file,
    is_local_directory,
)
from asr.pretrained.whisper.catalog import KNOWN_SNAPSHOTS, MODEL_TYPE, find_known_snapshot, resolve_model_name
from asr.pretrained.whisper.text_decoder import WhisperTextDecoder
from asr.support.cache import compute_cache_key
from asr.support.files import StrPath

DEFAULT_MODEL = "openai/whisper-base"  # `small` takes over four times the computation, for a tenth fewer errors
CACHE_VERSION = 1  # increment it after any change to the graphs or to the output of `encode`

_FAMILY_NAME = "Whisper"
_SAMPLE_RATE = 16_000
_FRAME_RATE = 50
_SAMPLES_PER_FRAME = _SAMPLE_RATE // _FRAME_RATE
_TARGET_PEAK = 0.3

_MAX_WINDOW_FRAMES = 500  # the cost of attention is quadratic in the length
_OVERLAP_FRAMES = 25
_MAX_BATCH_FRAMES = 500
_PADDING_FRAMES = 5  # a length is rounded up to a multiple of this, for batching, and then extended by it
# The first and last frames are atypical, and they would be most of an isolated word. So it is padded with silence.
_MAX_ISOLATED_WORD_FRAMES = 75
_LEADING_SILENCE_FRAMES = 10
_TRAILING_SILENCE_FRAMES = 25


@dataclass(eq=False)
class _Window:
    samples: np.ndarray
    valid_frames: slice  # those that are neither overlap nor added silence


@dataclass(frozen=True)
class WhisperEncoder:
    """An embedding is the concatenation of the middle layer and the last layer."""

    frame_rate = _FRAME_RATE
    context_seconds = 1.5
    is_batched = True

    name: str
    checksum: str
    revision: str | None = None
    verified_weights_path: Path | None = field(default=None, compare=False)  # it need not be hashed again

    @classmethod
    def from_name(cls, argument: StrPath | None = None) -> Self:
        """Download and load the model that `argument` names: a size, a hub repository or a directory."""
        name = resolve_model_name(DEFAULT_MODEL if argument is None else argument)
        check_runtime(_FAMILY_NAME)
        if name == DEFAULT_MODEL:
            snapshot = KNOWN_SNAPSHOTS[name]
            return cls(name, snapshot.weights_checksum, snapshot.revision).load()
        weights_path = fetch_file(name, model_type=MODEL_TYPE)
        revision = None if is_local_directory(name) else get_revision(weights_path)
        return cls(name, compute_checksum(weights_path), revision, weights_path).load()

    def __reduce__(self) -> tuple:
        return WhisperEncoder, tuple(self.identity)

    @property
    def identity(self) -> EncoderIdentity:
        return EncoderIdentity(self.name, self.checksum, self.revision)

    @cached_property
    def cache_key(self) -> str:
        return compute_cache_key(CACHE_VERSION, self.checksum)

    @cached_property
    def layer_dims(self) -> tuple[int, ...]:
        (embeddings,) = self.encode([np.zeros(1, np.float32)], _SAMPLE_RATE)
        return (embeddings.shape[1] // 2,) * 2

    def load(self) -> Self:
        _ = self._session
        return self

    def check_installation(self, *, needs_text_decoder: bool) -> None:
        check_runtime(_FAMILY_NAME)
        if is_local_directory(self.name):
            self.load()
            if needs_text_decoder:
                self.create_text_decoder()

    def encode(self, waveforms: Sequence[np.ndarray], sample_rate: int) -> list[np.ndarray]:
        """Windows of equal length are run as a batch, which changes no result."""
        windows_by_waveform = [list(_split_windows(_preprocess_samples(samples, sample_rate))) for samples in waveforms]
        windows_by_length = defaultdict(list)
        for window in chain.from_iterable(windows_by_waveform):
            windows_by_length[len(window.samples) // _SAMPLES_PER_FRAME].append(window)
        embeddings = {}
        for frame_count, windows in windows_by_length.items():
            for batch in batched(windows, max(_MAX_BATCH_FRAMES // frame_count, 1), strict=False):
                (outputs,) = self._session.run(None, {"samples": np.stack([window.samples for window in batch])})
                for window, output in zip(batch, outputs, strict=True):
                    embeddings[window] = output[window.valid_frames]
        return [np.concatenate([embeddings[window] for window in windows]) for windows in windows_by_waveform]

    def create_text_decoder(self) -> WhisperTextDecoder:
        return WhisperTextDecoder(self)

    def load_artifact(self, artifact_name: str, build: Callable[[Path], bytes]) -> bytes:
        """Return `build(weights_path)` through the graph cache. On a cache hit, the hub's weights are not needed."""
        check_runtime(_FAMILY_NAME)
        if is_local_directory(self.name):
            _ = self._weights_path  # verify it even on a cache hit, as the user may have replaced the file
        return read_or_build(f"{self.cache_key}-{artifact_name}", lambda: build(self._weights_path))

    def fetch_tokenizer(self) -> Path:
        """Return the path of the `tokenizer.json` that was published with the weights."""
        snapshot = find_known_snapshot(self.name, self.checksum)
        if snapshot and snapshot.tokenizer_checksum:
            return fetch_by_checksum(self.name, TOKENIZER_FILENAME, snapshot.tokenizer_checksum, self._revisions)
        return fetch_file(self.name, TOKENIZER_FILENAME, get_revision(self._weights_path) or self.revision)

    @property
    def _revisions(self) -> list[str]:
        """The hub commits that are known to hold the weights."""
        snapshot = find_known_snapshot(self.name, self.checksum)
        return list(filter(None, [self.revision, snapshot.revision if snapshot else None]))

    @cached_property
    def _weights_path(self) -> Path:
        return self.verified_weights_path or fetch_by_checksum(
            self.name, WEIGHTS_FILENAME, self.checksum, self._revisions
        )

    @cached_property
    def _session(self) -> Any:
        return create_session(self.load_artifact("encoder", _build_encoder_graph))


def _build_encoder_graph(weights_path: Path) -> bytes:
    from asr.pretrained.whisper.encoder_graph import build_encoder_graph  # onnx is slow to import

    return build_encoder_graph(weights_path)


def _preprocess_samples(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Remove the DC offset, resample, pad, and normalize the gain by a high quantile, which is robust to clicks."""
    samples = samples - samples.mean() if len(samples) else np.zeros(1, np.float32)
    if sample_rate != _SAMPLE_RATE:
        samples = soxr.resample(samples, sample_rate, _SAMPLE_RATE)
    padding_samples = _PADDING_FRAMES * _SAMPLES_PER_FRAME
    padded = np.pad(samples, (0, -len(samples) % padding_samples + padding_samples))
    magnitudes = np.abs(padded)
    rank = len(padded) - 1 - len(samples) // 500
    peak = max(np.partition(magnitudes, rank)[rank], magnitudes.max() / 100, 1e-10)
    return (padded * (_TARGET_PEAK / peak)).astype(np.float32, copy=False)


def _split_windows(samples: np.ndarray) -> Iterator[_Window]:
    """Yield overlapping windows of nearly equal length, whose valid frames cover `samples`."""
    frame_count = len(samples) // _SAMPLES_PER_FRAME
    if frame_count <= _MAX_ISOLATED_WORD_FRAMES:
        padding = _LEADING_SILENCE_FRAMES * _SAMPLES_PER_FRAME, _TRAILING_SILENCE_FRAMES * _SAMPLES_PER_FRAME
        yield _Window(np.pad(samples, padding), slice(_LEADING_SILENCE_FRAMES, -_TRAILING_SILENCE_FRAMES))
        return
    window_count = math.ceil(frame_count / _MAX_WINDOW_FRAMES)
    for start, stop in pairwise(np.linspace(0, frame_count, 1 + window_count).astype(int)):
        window_start = max(start - _OVERLAP_FRAMES, 0)
        window_stop = min(stop + _OVERLAP_FRAMES, frame_count)
        window_samples = samples[window_start * _SAMPLES_PER_FRAME : window_stop * _SAMPLES_PER_FRAME]
        yield _Window(window_samples, slice(start - window_start, stop - window_start))
