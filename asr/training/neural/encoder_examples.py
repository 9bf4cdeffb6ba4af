"""The encoder head's training examples: chunks of embeddings, with the tied states to which they are aligned."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asr.features.mfcc import FRAME_RATE
from asr.support.workers import WorkerPool
from asr.training.data.dataset import TrainingUtterance, count_frames
from asr.training.neural.embedding_cache import EmbeddingCache
from asr.training.neural.labels import FrameLabels
from asr.training.neural.schedule import Example, cycle_shuffled, iter_shuffle_buffers, shuffle_chunks

# Frames are the encoder's.
CHUNK_FRAMES = 32
CHUNKS_PER_TASK = 12
TASKS_PER_UPDATE = 2
UPDATE_FRAMES = CHUNK_FRAMES * CHUNKS_PER_TASK * TASKS_PER_UPDATE
_MAX_BUFFER_FRAMES = 100_000


class EncoderExamples(NamedTuple):
    cache: EmbeddingCache
    labels: FrameLabels

    @property
    def subsampling_factor(self) -> int:
        """Feature frames in one encoder frame."""
        return round(FRAME_RATE / self.cache.encoder.frame_rate)

    @property
    def frame_count(self) -> int:
        """In encoder frames."""
        return count_frames(self.labels) // self.subsampling_factor

    def read(self, utterance: TrainingUtterance) -> Example:
        """Return the embeddings, except those of digital silence, and their labels, (frames, subsampling_factor).

        The labels of an encoder frame are evenly spaced from its first feature frame to its last.
        """
        encoder_frames = self.cache.get_encoder_frames(utterance)
        frames, starts, counts = np.unique(encoder_frames, return_index=True, return_counts=True)
        label_indices = np.linspace(starts, starts + counts - 1, self.subsampling_factor, axis=1).round().astype(int)
        return self.cache.read(utterance)[frames], self.labels[utterance][label_indices]

    def iter_minibatches(self, workers: WorkerPool, rng: np.random.Generator) -> Iterator[list[Example]]:
        """Endlessly yield the examples of one update, one for each task. Each is a concatenation of random chunks."""
        utterances = cycle_shuffled(list(self.labels), rng.spawn(1)[0])  # read ahead, so with a separate generator
        buffer_frames = min(max(self.frame_count, UPDATE_FRAMES), _MAX_BUFFER_FRAMES)
        for embeddings, labels in iter_shuffle_buffers(workers.map(self.read, utterances), buffer_frames):
            frames = shuffle_chunks(len(labels), CHUNK_FRAMES, rng).ravel()
            for stop in range(UPDATE_FRAMES, len(frames) + 1, UPDATE_FRAMES):
                frames_by_task = np.split(frames[stop - UPDATE_FRAMES : stop], TASKS_PER_UPDATE)
                yield [(embeddings[task_frames], labels[task_frames]) for task_frames in frames_by_task]
