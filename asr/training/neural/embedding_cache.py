"""The disk cache of an encoder's output for a corpus. Entries are keyed by their audio, so later runs reuse them."""

import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from asr.audio import read_audio
from asr.errors import InputError
from asr.features.frontend import SpeechSegment
from asr.features.mfcc import FRAME_RATE
from asr.pretrained.encoder import PretrainedEncoder, convert_samples_to_frames
from asr.support.cache import compute_cache_key, evict_oldest_files, read_with_checksum, write_with_checksum
from asr.support.files import create_cache_directory
from asr.support.progress import ProgressCallback
from asr.training.data.dataset import TrainingSet, TrainingUtterance, Utterances, iter_batches

FORMAT_VERSION = 1  # an entry is the raw float16 array; the encoder's `cache_key` versions its values
_MAX_CACHE_BYTES = 2e9
_EVICTION_GRACE_SECONDS = 24 * 3600
_TASK_FRAMES = 30 * FRAME_RATE


class EmbeddingCache:
    def __init__(self, encoder: PretrainedEncoder, dataset: TrainingSet, directory: Path) -> None:
        self.encoder = encoder
        self._workers = dataset.workers
        self._sample_rate = dataset.front_end.sample_rate
        self._directory = directory
        self._paths: dict[TrainingUtterance, Path] = {}

    def fill(self, utterances: Iterable[TrainingUtterance], progress: ProgressCallback) -> None:
        """Encode those of `utterances` that are not on disk."""
        new_utterances = (utterance for utterance in utterances if utterance not in self._paths)
        tasks = list(iter_batches(new_utterances, _TASK_FRAMES))
        for completed_count, _ in enumerate(self._workers.map(self._add_utterances, tasks), 1):
            progress("Running the encoder", completed_count / len(tasks))

    def read(self, utterance: TrainingUtterance) -> np.ndarray:
        """Return the float16 embeddings, (encoder frames, dimensions), of an `utterance` that was passed to `fill`."""
        data = read_with_checksum(self._paths[utterance])
        if data is None:  # the cache may be deleted at any time
            (embeddings,) = self._encode_and_write([self._read_samples(utterance)], [self._paths[utterance]])
            return embeddings.astype(np.float16)
        return np.frombuffer(data, np.float16).reshape(-1, sum(self.encoder.layer_dims))

    def get_encoder_frames(self, utterance: TrainingUtterance) -> np.ndarray:
        """Return the index of the encoder's frame for each feature frame of `utterance`."""
        return convert_samples_to_frames(self.encoder, utterance.center_samples, self._sample_rate)

    def encode_segment(self, segment: SpeechSegment) -> SpeechSegment:
        """Return `segment` with its float32 `encoder_output`, and store that output for a later `fill`."""
        (embeddings,) = self._encode_and_write([segment.samples], [self._compute_path(segment.samples)])
        return segment._replace(encoder_output=embeddings)

    def evict_entries(self) -> None:
        """Limit the size of the cache. Recent entries of other runs are kept, as those may still be in progress."""
        run_paths = set(self._paths.values())
        stale_time = time.time() - _EVICTION_GRACE_SECONDS
        paths = (path for path in self._directory.iterdir() if path in run_paths or path.stat().st_mtime < stale_time)
        evict_oldest_files(paths, max_bytes=_MAX_CACHE_BYTES)

    def _add_utterances(self, utterances: Utterances) -> None:
        missing_waveforms = {}
        for utterance in utterances:
            samples = self._read_samples(utterance)
            path = self._paths[utterance] = self._compute_path(samples)
            if not _touch_if_exists(path):
                missing_waveforms[path] = samples
        self._encode_and_write(list(missing_waveforms.values()), list(missing_waveforms))

    def _read_samples(self, utterance: TrainingUtterance) -> np.ndarray:
        return read_audio(utterance.source.audio, self._sample_rate, quiet=True)

    def _compute_path(self, samples: np.ndarray) -> Path:
        settings = self.encoder.cache_key, self._sample_rate
        return self._directory / compute_cache_key(FORMAT_VERSION, settings, [samples.tobytes()])

    def _encode_and_write(self, waveforms: Sequence[np.ndarray], paths: Sequence[Path]) -> list[np.ndarray]:
        outputs = self.encoder.encode(waveforms, self._sample_rate)
        try:
            for path, embeddings in zip(paths, outputs, strict=True):
                write_with_checksum(path, embeddings.astype(np.float16).tobytes())
        except InputError:
            megabytes_per_hour = 2 * sum(self.encoder.layer_dims) * self.encoder.frame_rate * 3600 / 1e6
            problem = f"cannot hold the encoder's output, {round(megabytes_per_hour, -1):,.0f} MB for each hour"
            raise InputError(f"{problem}; set ASR_CACHE to a directory with more space", self._directory) from None
        return outputs


@contextmanager
def open_embedding_cache(encoder: PretrainedEncoder, dataset: TrainingSet) -> Iterator[EmbeddingCache]:
    """Entries are evicted only on a normal exit, so that an interrupted run can resume."""
    with tempfile.TemporaryDirectory() as fallback_directory:
        cache = EmbeddingCache(encoder, dataset, create_cache_directory("encoded") or Path(fallback_directory))
        yield cache
        cache.evict_entries()


def _touch_if_exists(path: Path) -> bool:
    """Return whether `path` exists. If so, update its modification time, so that it is evicted last."""
    with suppress(OSError):
        os.utime(path)
        return True
    return False
