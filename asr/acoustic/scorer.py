"""The interface between acoustic models and the decoder: log b_j(x_t) for each frame t and tied state (pdf-id) j.

It has the role of Kaldi's `DecodableInterface`. A scorer declares what the rest of the code must know about it, so no
caller needs its class.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from asr.features.frontend import Observations, SpeechSegment
from asr.pretrained.encoder import TextDecoder


class PruningConfig(NamedTuple):
    """Beam pruning, with histogram pruning above `max_active` tokens."""

    beam: float  # a token that is further below the best token may not leave its state
    max_active: int
    narrowing: float = 5.5  # the beam loses this much for each factor of e by which the tokens exceed `max_active`


class PreparedFrames(NamedTuple):
    """A segment in the form that `AcousticScorer.compute_scores` reads, such as a net's last hidden layer."""

    frames: np.ndarray  # (scorer frames, width)
    positions: np.ndarray  # (feature frames,) each feature frame's index in `frames`, which may be fractional


@dataclass(frozen=True)
class AcousticScorer(ABC):
    """Scores speech in two steps, so that the wide (frames, states) matrix is computed only one block at a time.

    A subclass defines `frame_rate`, `prepare_frames` and `compute_scores`. Its fields are its parameter arrays.
    """

    # Whether it reads features after speaker CMVN and fMLLR. If so, its scores are mixed with the GMMs'.
    adapts_to_speaker: ClassVar[bool] = True
    # Whether its scores are densities of the features, and not posteriors divided by priors.
    is_generative: ClassVar[bool] = False
    pruning: ClassVar[PruningConfig] = PruningConfig(beam=20.0, max_active=200)  # suits the spread of its scores

    @property
    @abstractmethod
    def frame_rate(self) -> float:
        """The number of distinct score vectors per second."""

    @property
    def context_seconds(self) -> float:
        """The left context that it needs in a stream."""
        return 0.24

    @property
    def is_batched(self) -> bool:
        """Whether it has a costly multithreaded runtime.

        If so, short segments are batched, long ones are trimmed of silence, and the process is never forked.
        """
        return False

    @abstractmethod
    def prepare_frames(self, observations: Observations) -> PreparedFrames:
        """Run the part of the computation that needs the whole segment."""

    @abstractmethod
    def compute_scores(self, frames: np.ndarray) -> np.ndarray:
        """Return log b_j(x) for prepared `frames`, up to a constant per frame, as a new float32 (frames, states) array.

        By Bayes's rule, a hybrid net returns log P(state | x) − log P(state).
        """

    def validate_arrays(self, state_count: int) -> None:  # noqa: B027
        """Raise `ValueError` unless the arrays can safely score `state_count` tied states."""

    def load(self) -> None:  # noqa: B027
        """Load any weights that are stored outside the model, or raise `InputError`."""

    def check_installation(self, *, needs_text_decoder: bool) -> None:  # noqa: B027
        """Raise `InputError` if a runtime or local weights are missing. Nothing is downloaded."""

    def encode_segments(self, segments: Sequence[SpeechSegment], sample_rate: int) -> list[SpeechSegment]:
        """Return `segments` with their `encoder_output` computed in one batch, if the scorer reads that."""
        return list(segments)

    def create_text_decoder(self) -> TextDecoder | None:
        """Return the text decoder that can rescore a lattice from `encoder_output`, if there is one."""
        return None

    def absorb_feature_shift(self, shift: np.ndarray) -> Self:
        """Return a scorer that gives this one's scores when `shift` has been subtracted from the features."""
        return self

    def get_info(self) -> dict[str, Any]:
        """Return the scorer's entries in the output of `asr info`."""
        return {"neural_weights": sum(array.size for array in self.get_arrays().values())}

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
