"""Batches of recordings: those of one speaker, which share an fMLLR, and short ones, which share an encoder call."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.scorer import AcousticScorer
from asr.audio import is_pipe
from asr.corpus import Utterance
from asr.errors import InputError
from asr.features.frontend import SampleStream, SpeechSegment
from asr.features.mfcc import count_feature_frames
from asr.support.workers import WorkerPool

MAX_ADAPTATION_FRAMES = 12_000  # feature frames
_MAX_SHORT_SEGMENT_SECONDS = 2.5

# These durations are compared with those from `estimate_duration_seconds`.
_MAX_BATCH_SECONDS = 20
_MAX_SMALL_SPEAKER_SECONDS = 120
_MAX_SHORT_RECORDING_SECONDS = 60
_MIN_RECORDING_SECONDS = 1  # a shorter file is no faster, as the overhead dominates

_BYTES_PER_SECOND = 32_000
_MIN_BATCHES_PER_PROCESS = 4
_MAX_RECORDING_FRACTION = 1 / 64  # of all the audio, above which one long recording would keep one process busy


class BufferedRecording:
    """A recording that is read lazily. Chunks that are read ahead are buffered until `read_segments` takes them.

    Each chunk between two pauses is a list with a segment for each channel that has a speaker.
    """

    def __init__(self, recording: SampleStream, chunks: Iterable[list[SpeechSegment]]) -> None:
        self.recording = recording
        self._unread_chunks = iter(chunks)
        self._buffered_chunks: list[list[SpeechSegment]] = []
        self._error: InputError | None = None

    def read_ahead(self) -> Iterator[list[SpeechSegment]]:
        """Yield and buffer the unread chunks. An `InputError` is deferred until `read_segments`."""
        try:
            for chunk in self._unread_chunks:
                self._buffered_chunks.append(chunk)
                yield chunk
        except InputError as error:
            self._error = error

    def peek_segments(self) -> Iterator[SpeechSegment]:
        """Yield the segments of `read_ahead` one by one."""
        return chain.from_iterable(self.read_ahead())

    def read_segments(self) -> Iterator[list[SpeechSegment]]:
        """Yield the segments of each chunk, from the start of the recording."""
        if self._error:
            raise self._error
        return chain(self._buffered_chunks, self._unread_chunks)


class BatchPlan:
    """Assigns recordings, by their indices, to batches.

    With `pool_speakers`, and if `scorer` adapts to speakers, a small speaker's recordings are in one batch. A speaker
    with too much audio for that is in `large_speakers`, and must be adapted to before the batches run.
    """

    def __init__(self, recordings: Sequence[Utterance], scorer: AcousticScorer, *, pool_speakers: bool) -> None:
        durations = [max(estimate_duration_seconds(recording), _MIN_RECORDING_SECONDS) for recording in recordings]
        pool_speakers = pool_speakers and scorer.adapts_to_speaker
        # A pipe, whose duration is infinite, can be read only once, and so not for adaptation as well.
        self.speakers = [
            recording.speaker if pool_speakers and duration < math.inf else None
            for recording, duration in zip(recordings, durations, strict=True)
        ]
        small_speakers = group_by_speaker(self.speakers)
        self.large_speakers = {
            speaker: small_speakers.pop(speaker)
            for speaker, indices in list(small_speakers.items())
            if sum(durations[index] for index in indices) > _MAX_SMALL_SPEAKER_SECONDS
        }
        groups = [*small_speakers.values()]
        groups += [[index] for index, speaker in enumerate(self.speakers) if speaker not in small_speakers]
        self.batches = _fill_batches(sorted(groups), durations)
        # Threads can share a long recording's segments, but processes cannot.
        max_seconds = max(_MAX_SHORT_RECORDING_SECONDS, sum(durations) * _MAX_RECORDING_FRACTION)
        can_fork = max(durations, default=0) < max_seconds and not scorer.is_batched
        self.process_count = len(self.batches) // _MIN_BATCHES_PER_PROCESS if can_fork else 0

    def map_large_speakers[Output](
        self, function: Callable[[WorkerPool, list[int]], Output], jobs: int | None
    ) -> dict[str, Output]:
        """Call `function(workers, recording_indices)` for each of `large_speakers`, in parallel."""
        max_processes = min(self.process_count, len(self.large_speakers) - 1)
        with WorkerPool(jobs) as pool:
            outputs = pool.map_parallel(function, list(self.large_speakers.values()), max_processes=max_processes)
            return dict(zip(self.large_speakers, outputs, strict=True))

    def run_batches[Output](
        self, function: Callable[[WorkerPool, list[int]], list[Output]], jobs: int | None
    ) -> Iterator[Output]:
        """Call `function(workers, recording_indices)` for each batch, and yield its outputs in recording order."""
        pending: dict[int, Output] = {}
        next_index = 0
        with WorkerPool(jobs) as pool:
            batch_outputs = pool.map_parallel(function, self.batches, max_processes=self.process_count)
            for batch, outputs in zip(self.batches, batch_outputs, strict=True):
                pending.update(zip(batch, outputs, strict=True))
                while next_index in pending:
                    yield pending.pop(next_index)
                    next_index += 1


def group_by_speaker(speakers: Iterable[str | None]) -> dict[str, list[int]]:
    """Return the indices in `speakers` of each name. None is left out."""
    groups = defaultdict(list)
    for index, speaker in enumerate(speakers):
        if speaker is not None:
            groups[speaker].append(index)
    return dict(groups)


def _fill_batches(groups: Iterable[list[int]], durations: Sequence[float]) -> list[list[int]]:
    """Join consecutive `groups` of recording indices into batches of up to `_MAX_BATCH_SECONDS`."""
    batches: list[list[int]] = []
    batch_seconds = math.inf
    for group in groups:
        group_seconds = sum(durations[index] for index in group)
        batch_seconds += group_seconds
        if batch_seconds > _MAX_BATCH_SECONDS:
            batches.append([])
            batch_seconds = group_seconds
        batches[-1] += group
    return batches


def estimate_duration_seconds(recording: Utterance) -> float:
    """Estimate a duration from the file's size, as probing the file would take a tenth as long as recognizing it."""
    if recording.end is not None:
        return recording.end - (recording.start or 0)
    try:
        return math.inf if is_pipe(recording.path) else recording.path.stat().st_size / _BYTES_PER_SECOND
    except OSError, ValueError:  # reported when the file is read
        return 0


def select_adaptation_segments(recordings: Sequence[Iterable[SpeechSegment]]) -> list[SpeechSegment]:
    """Select about `MAX_ADAPTATION_FRAMES` from one speaker's `recordings`, each of which is a series of segments.

    The recordings are visited in golden-ratio order, which spreads the selection evenly.
    """
    segments = []
    frame_count = 0
    for index in np.argsort(np.arange(len(recordings)) * (np.sqrt(5) - 1) / 2 % 1):
        for segment in recordings[index]:
            segments.append(segment)
            frame_count += len(segment.frame_indices)
            if frame_count >= MAX_ADAPTATION_FRAMES:
                return segments
    return segments


def is_short_segment(segment: SpeechSegment) -> bool:
    """Return whether a batched scorer takes `segment` in a batch. A longer one is trimmed of silence instead."""
    return len(segment.frame_indices) < count_feature_frames(_MAX_SHORT_SEGMENT_SECONDS)


def encode_short_segments(recordings: Collection[BufferedRecording], acoustic: AcousticModel) -> None:
    """If the scorer is batched, read `recordings` ahead and encode all their short segments in one call."""
    if not acoustic.scorer.is_batched or len(recordings) == 1:
        return
    slots = [
        (chunk, index)
        for recording in recordings
        for chunk in recording.read_ahead()
        for index, segment in enumerate(chunk)
        if is_short_segment(segment)
    ]
    encoded = acoustic.scorer.encode_segments([chunk[index] for chunk, index in slots], acoustic.front_end.sample_rate)
    for (chunk, index), segment in zip(slots, encoded, strict=True):
        chunk[index] = segment
