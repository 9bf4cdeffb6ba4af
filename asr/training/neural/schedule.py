"""What both training loops share: the learning rate schedule, and the order in which examples are visited."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from asr.training.data.dataset import iter_batches

Example = tuple[np.ndarray, np.ndarray]  # inputs and labels, with one entry for each frame


def compute_learning_rate(peak_rate: float, warmup_fraction: float, fraction_done: float) -> float:
    """Return the rate of a linear warmup followed by a linear decay to zero."""
    return peak_rate * min(fraction_done / warmup_fraction, 1 - fraction_done)


def cycle_shuffled[Item](items: Sequence[Item], rng: np.random.Generator) -> Iterator[Item]:
    """Yield `items` endlessly, in a new random order on each pass."""
    while True:
        for index in rng.permutation(len(items)):
            yield items[index]


def concatenate_examples(examples: Iterable[Example]) -> Example:
    inputs, labels = zip(*examples, strict=True)
    return np.concatenate(inputs), np.concatenate(labels)


def iter_shuffle_buffers(examples: Iterable[Example], min_frames: int) -> Iterator[Example]:
    """Concatenate endless `examples` into buffers of at least `min_frames`, which bounds the memory in use."""
    for batch in iter_batches(examples, min_frames, lambda example: len(example[1])):
        buffer = concatenate_examples(batch)
        batch.clear()  # releases the examples while their copy is in use
        yield buffer


def shuffle_chunks(frame_count: int, chunk_frames: int, rng: np.random.Generator) -> np.ndarray:
    """Return the frame indices of whole consecutive chunks, in random order: (chunks, chunk_frames)."""
    return rng.permutation(frame_count // chunk_frames)[:, None] * chunk_frames + np.arange(chunk_frames)
