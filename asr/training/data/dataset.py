"""The training set: word ids in memory, cepstra in a temporary file, and feature tables computed from them."""

import logging
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter

import numpy as np

from asr.acoustic.graph import AlignmentGraph, build_alignment_graph
from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import WORD_POSITION_COUNT, compute_offsets
from asr.acoustic.transcripts import IndexedTranscripts
from asr.corpus import Utterance
from asr.errors import InputError
from asr.features.cmvn import compute_cmvn_stats, compute_mean_from_stats, compute_speaker_mean
from asr.features.frontend import FrontEnd
from asr.features.mfcc import FRAME_RATE, MEL_BAND_COUNT
from asr.features.transforms import FEATURE_DIM
from asr.support.workers import WorkerPool

log = logging.getLogger(__name__)

# Features are stored as int16 multiples of this step, which halves their memory.
FEATURE_QUANTIZATION_STEP = np.float32(1 / 512)
FRAMES_PER_MINUTE = 60 * FRAME_RATE
_BATCH_FRAMES = 8_000
_MIN_FILES_PER_PROCESS = 300  # fewer files do not repay the start-up time of a process


@dataclass(frozen=True, eq=False)
class TrainingUtterance:
    source: Utterance
    corpus_index: int
    word_ids: np.ndarray  # indices in `IndexedTranscripts.words`
    speaker_id: int  # an utterance with no named speaker has a unique id
    frame_offset: int  # the index of its first frame in the file of cepstra
    frame_count: int
    cepstral_mean: np.ndarray  # for per-utterance CMVN
    speech_frame_count: float  # the number of frames in `cepstral_mean`
    center_samples: np.ndarray  # (frames,) the sample index of each frame's center


Utterances = Sequence[TrainingUtterance]


class TrainingSet:
    """The readable utterances of a corpus, with their cepstra. It is immutable once constructed."""

    def __init__(
        self, sources: Sequence[Utterance], transcripts: IndexedTranscripts, workers: WorkerPool, front_end: FrontEnd
    ) -> None:
        """Extract the cepstra of `sources`, whose words are `transcripts.sentences`. Unreadable audio is logged."""
        self.transcripts = transcripts
        self.workers = workers
        self.front_end = front_end
        self._cepstra_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._file_lock = threading.Lock()
        try:
            self.utterances, self.speaker_means = self._write_cepstra(sources)
            self._cepstra_file.flush()
        except OSError as error:
            self._cepstra_file.raw.close()  # otherwise Python flushes it again at exit, and prints a second error
            message = f"cannot write the temporary file of cepstra ({error.strerror}); set TMPDIR to a larger disk"
            raise InputError(message, tempfile.gettempdir()) from None

    def _write_cepstra(self, sources: Sequence[Utterance]) -> tuple[Utterances, list[np.ndarray]]:
        """Fill the temporary file. Return the readable utterances, and the CMVN mean of each speaker id."""
        max_processes = len(sources) // _MIN_FILES_PER_PROCESS
        results = self.workers.map_parallel(self._extract_cepstra, sources, max_processes=max_processes, chunk_size=16)
        utterances = []
        speaker_ids: dict[str | int, int] = {}
        speaker_stats = defaultdict(list)
        frame_offset = 0
        for index, (source, result) in enumerate(zip(sources, results, strict=True)):
            if isinstance(result, InputError):
                log.error("%s", result)
                continue
            cepstra, cmvn_stats, center_samples = result
            utterance = TrainingUtterance(
                source=source,
                corpus_index=index,
                word_ids=self.transcripts.sentences[index],
                speaker_id=speaker_ids.setdefault(source.speaker or index, len(speaker_ids)),
                frame_offset=frame_offset,
                frame_count=len(cepstra),
                cepstral_mean=compute_mean_from_stats(cmvn_stats),
                speech_frame_count=cmvn_stats[-1],
                center_samples=center_samples,
            )
            utterances.append(utterance)
            speaker_stats[utterance.speaker_id].append(cmvn_stats)
            self._cepstra_file.write(cepstra.data)
            frame_offset += len(cepstra)
        if not utterances:
            raise InputError("no recording is left to train on")
        return tuple(utterances), list(map(compute_speaker_mean, speaker_stats.values()))

    def _extract_cepstra(self, _: WorkerPool, source: Utterance) -> tuple[np.ndarray, ...] | InputError:
        """Return the cepstra of `source`, their CMVN statistics and their centers, or the error in reading it."""
        try:
            segment = self.front_end.read_utterance(source.audio)
        except InputError as error:
            return error
        return segment.cepstra, compute_cmvn_stats(segment.cepstra), segment.center_samples.astype(np.int32)

    def close(self) -> None:
        self._cepstra_file.close()

    def read_cepstra(self, utterance: TrainingUtterance, *, per_utterance_cmvn: bool = False) -> np.ndarray:
        """Return `utterance`'s cepstra, (frames, 40), minus its speaker's mean or, if `per_utterance_cmvn`, its own."""
        cepstra = np.empty((utterance.frame_count, MEL_BAND_COUNT), np.float32)
        with self._file_lock:
            self._cepstra_file.seek(utterance.frame_offset * MEL_BAND_COUNT * cepstra.itemsize)
            self._cepstra_file.readinto(cepstra.data)
        return cepstra - (utterance.cepstral_mean if per_utterance_cmvn else self.speaker_means[utterance.speaker_id])

    def build_graph(self, word_ids: np.ndarray, model: AcousticModel) -> AlignmentGraph:
        """Build the training graph of the transcript `word_ids` under `model`."""
        return build_alignment_graph(word_ids, self.transcripts.pronunciations, model.tree, model.self_loops)

    def get_phone_ids(self, utterance: TrainingUtterance) -> np.ndarray:
        """Return the phone sequence of `utterance`, using the first pronunciation of each word."""
        variant_offsets, _, symbol_offsets, symbols = self.transcripts.pronunciations
        variants = variant_offsets[utterance.word_ids]
        word_symbols = [symbols[symbol_offsets[variant] : symbol_offsets[variant + 1]] for variant in variants]
        return np.concatenate([symbols[:0], *word_symbols]) // WORD_POSITION_COUNT

    def map_utterances[T](self, function: Callable[[TrainingUtterance], T], utterances: Utterances) -> list[T]:
        """Apply `function` to each of `utterances` in parallel, and return the results in order."""
        return self.map_batches(lambda batch: list(map(function, batch)), utterances)

    def map_batches[T](self, function: Callable[[Utterances], list[T]], utterances: Utterances) -> list[T]:
        """Apply `function` to batches of `utterances` in parallel, and concatenate the results in order."""
        return list(chain.from_iterable(self.workers.map(function, iter_batches(utterances, _BATCH_FRAMES))))


# Yields the features of a batch of utterances in consecutive blocks of (frames, FEATURE_DIM).
type FeatureGenerator = Callable[[Utterances], Iterable[np.ndarray]]


class FeatureTable:
    """The concatenated features of some utterances, quantized and read-only. It takes most of training's memory."""

    def __init__(self, utterances: Utterances, generate_features: FeatureGenerator, workers: WorkerPool) -> None:
        offsets = compute_offsets([utterance.frame_count for utterance in utterances]).tolist()
        self.frame_offsets = dict(zip(utterances, offsets, strict=False))
        self.quantized = np.empty((offsets[-1], FEATURE_DIM), np.int16)
        list(workers.map(partial(self._store_batch, generate_features), iter_batches(utterances, _BATCH_FRAMES)))
        self.quantized.flags.writeable = False

    def _store_batch(self, generate_features: FeatureGenerator, batch: Utterances) -> None:
        offset = self.frame_offsets[batch[0]]
        for block in generate_features(batch):
            self.quantized[offset:][: len(block)] = np.rint(block / FEATURE_QUANTIZATION_STEP).clip(-32767, 32767)
            offset += len(block)

    def __getitem__(self, utterance: TrainingUtterance) -> np.ndarray:
        """Return the features of `utterance` as float32, (frames, FEATURE_DIM)."""
        return self.quantized[self.frame_offsets[utterance] :][: utterance.frame_count] * FEATURE_QUANTIZATION_STEP


def count_frames(utterances: Iterable[TrainingUtterance]) -> int:
    return sum(utterance.frame_count for utterance in utterances)


def count_minutes(utterances: Iterable[TrainingUtterance]) -> float:
    return count_frames(utterances) / FRAME_RATE / 60


def sample_utterances(utterances: Utterances, frame_count: int) -> Utterances:
    """Return a reproducible random subset of `utterances` with about `frame_count` frames, in corpus order."""
    order = np.random.default_rng(0).permutation(len(utterances))
    cumulative_frames = np.cumsum([utterances[index].frame_count for index in order])
    sample_size = np.searchsorted(cumulative_frames, frame_count) + 1
    return [utterances[index] for index in np.sort(order[:sample_size])]


def iter_batches[T](
    utterances: Iterable[T], min_frames: int, get_frame_count: Callable[[T], int] = attrgetter("frame_count")
) -> Iterator[list[T]]:
    """Yield consecutive batches of `utterances`, each but the last with at least `min_frames` frames.

    The batches do not depend on the number of jobs, so floating-point sums over them do not either.
    """
    batch = []
    frame_count = 0
    for utterance in utterances:
        batch.append(utterance)
        frame_count += get_frame_count(utterance)
        if frame_count >= min_frames:
            yield batch
            batch = []
            frame_count = 0
    if batch:
        yield batch


def select_evenly_spaced[T](items: Sequence[T], max_count: int) -> list[T]:
    count = min(max_count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]
