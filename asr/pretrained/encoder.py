"""The protocols that a family of pretrained models implements. Other packages depend only on these."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

Words = tuple[str, ...]

END_OF_SEGMENT = ""  # the pseudo-word after the last word of a segment


class EncoderIdentity(NamedTuple):
    """What a model directory stores in place of the encoder's weights."""

    name: str  # a Hugging Face hub repository, or the absolute path of a local directory
    checksum: str  # the SHA-256 of the weights
    revision: str | None = None  # the hub commit of the weights, if it was recorded


class PretrainedEncoder(Protocol):
    """A frozen model that maps audio to embeddings. It can be pickled and, once loaded, shared between threads."""

    @property
    def identity(self) -> EncoderIdentity: ...

    @property
    def cache_key(self) -> str:
        """A file name that changes whenever the output of `encode` does."""

    @property
    def frame_rate(self) -> float:
        """Embeddings per second."""

    @property
    def context_seconds(self) -> float:
        """The left context that a stream must encode again with each new block of audio."""

    @property
    def is_batched(self) -> bool:
        """Whether short waveforms are faster in one call of `encode` than in separate calls."""

    @property
    def layer_dims(self) -> tuple[int, ...]:
        """The dimension of each layer that is concatenated in an embedding, with the deepest layer last."""

    def load(self) -> Self:
        """Download, verify and load the weights now rather than at first use, or raise `InputError`."""

    def check_installation(self, *, needs_text_decoder: bool) -> None:
        """Raise `InputError` if the runtime or a local file is missing or damaged. Nothing is downloaded."""

    def encode(self, waveforms: Sequence[np.ndarray], sample_rate: int) -> list[np.ndarray]:
        """Return the embeddings of each waveform, (frames, sum(layer_dims)), independently of the other waveforms.

        Frame t starts at t / `frame_rate` seconds, and the frames cover sample index `len(waveform)` too.
        """

    def create_text_decoder(self) -> TextDecoder | None:
        """Load the model's attention decoder for second-pass rescoring, or return None if it has none."""


class TextDecoder(Protocol):
    """An attention decoder that scores given words: log P(word | previous words, audio). Threads may share one."""

    @property
    def max_segment_seconds(self) -> int:
        """The duration of the longest segment that it scores reliably."""

    def create_prefix_scorer(self, embeddings: np.ndarray) -> PrefixScorer:
        """Return a scorer for the segment whose encoder output is `embeddings`."""


class PrefixScorer(Protocol):
    """Scores the hypotheses of one segment. A `prefix` is empty, or has been scored by an earlier call."""

    def score_continuations(self, continuations: Iterable[tuple[Words, Words]]) -> list[list[float]]:
        """For each (prefix, words) pair, return the log probability of each of the words."""

    def compute_upper_bound(self, prefix: Words, word: str) -> float:
        """Return a cheap upper bound on the log probability of `word` after `prefix`."""


def convert_samples_to_frames(encoder: PretrainedEncoder, sample_indices: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the index of the frame of `encoder` that contains each of `sample_indices`."""
    return (np.asarray(sample_indices, np.int64) * encoder.frame_rate // sample_rate).astype(np.int64)
