"""The acoustic model: an HMM for each phone in context, and the scorers of its tied states.

The HMM topology is left to right with self-loops, and has `states_per_phone` states. There are two kinds of frame:

- A *feature frame* is a row of a `SpeechSegment`.
- A *search frame* lasts `frame_shift_seconds`, which is `subsampling_factor` feature frames. Score matrices, lattices
  and Viterbi paths are indexed by search frames.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from asr.acoustic.gmm import GmmScorer
from asr.acoustic.phones import SILENCE, UNKNOWN
from asr.acoustic.scorer import AcousticScorer, PreparedFrames
from asr.acoustic.tree import DecisionTree
from asr.features.frontend import FrontEnd, Observations, SpeakerTransform, SpeechSegment
from asr.features.mfcc import FRAME_RATE

MAX_SILENCE_DEFICIT = 10.0  # in nats below the best state
_BLOCK_SIZE = 256  # score vectors that are computed at once, so that a segment's are never all in memory


@dataclass(frozen=True)
class AcousticModel:
    """The tied states of all phone HMMs, with each state's a_jj and b_j(x)."""

    front_end: FrontEnd
    phones: tuple[str, ...]
    tree: DecisionTree  # maps each HMM state of a phone in context to a tied state
    self_loops: np.ndarray  # (states,) a_jj; the remaining probability goes to the next state
    gmms: GmmScorer  # b_j(x), for features without fMLLR
    sat_gmms: GmmScorer | None = None  # for features with fMLLR, from speaker adaptive training (SAT)
    net: AcousticScorer | None = None  # the primary scorer, if that is not the GMMs. fMLLR estimation never uses it.
    gmm_weight: float = 1.0  # of the GMMs' scores where they are added to the net's
    treats_music_as_silence: bool = False  # whether the net was trained with music labelled as silence
    frame_shift_seconds: float = 1 / FRAME_RATE  # of the search

    def __post_init__(self) -> None:
        factor = self.frame_shift_seconds * FRAME_RATE
        if not (1 <= factor <= FRAME_RATE and math.isclose(factor, round(factor))):
            raise ValueError(
                f"frame_shift_seconds must be a multiple of {1 / FRAME_RATE} in (0, 1], got {self.frame_shift_seconds}"
            )

    @property
    def scorer(self) -> AcousticScorer:
        """The primary scorer, whose declarations hold for the whole model."""
        return self.net or self.gmms

    @property
    def states_per_phone(self) -> int:
        return self.tree.states_per_phone

    @property
    def subsampling_factor(self) -> int:
        """The number of feature frames in a search frame."""
        return round(self.frame_shift_seconds * FRAME_RATE)

    @property
    def frame_rate(self) -> float:
        """The number of search frames per second."""
        return FRAME_RATE / self.subsampling_factor

    @cached_property
    def phone_state_mask(self) -> np.ndarray:
        """Whether each phone uses each tied state in some context, (phones, states)."""
        return self.tree.compute_phone_state_mask()

    @cached_property
    def silence_states(self) -> np.ndarray:
        return np.flatnonzero(self.phone_state_mask[SILENCE])

    @cached_property
    def unknown_states(self) -> np.ndarray:
        return np.flatnonzero(self.phone_state_mask[UNKNOWN])

    @cached_property
    def state_phones(self) -> np.ndarray:
        """The phone of each tied state: the first one, if several share it."""
        return self.phone_state_mask.argmax(axis=0)

    def count_frames(self, seconds: float) -> int:
        """Return the nearest number of search frames to `seconds`, and at least 1."""
        return max(round(seconds * self.frame_rate), 1)

    def subsample(self, array: np.ndarray) -> np.ndarray:
        """Select from `array`, which has an item for each feature frame, the middle item of each search frame."""
        if self.subsampling_factor == 1:
            return array
        return array[_find_center_frames(0, len(array), self.subsampling_factor)]

    def get_times(self, segment: SpeechSegment, boundaries: Sequence[int]) -> list[float]:
        """Convert `boundaries` between search frames of `segment` to seconds in its recording."""
        factor = self.subsampling_factor
        frame_count = len(segment.frame_indices)
        return segment.convert_bounds_to_seconds([min(boundary * factor, frame_count) for boundary in boundaries])

    def get_gmms(self, fmllr: np.ndarray | None) -> GmmScorer:
        """Return the GMMs for features that are transformed by `fmllr`."""
        return self.gmms if fmllr is None else self.sat_gmms or self.gmms

    def compute_scores(self, segment: SpeechSegment, speaker: SpeakerTransform) -> Iterator[np.ndarray]:
        """Return the log b_j(x_t) that the decoder searches, in blocks of (search frames, states)."""
        gmms: AcousticScorer = self.get_gmms(speaker.fmllr)
        scorers = [(1.0, self.net or gmms)]
        if self.net and self.net.adapts_to_speaker:
            if self.treats_music_as_silence:
                gmms = _SilenceFloorScorer(gmms, self.silence_states)
            scorers.append((self.gmm_weight, gmms))
        observations = self.front_end.compute_observations(segment, speaker)
        return _generate_score_blocks(scorers, observations, self.subsampling_factor)

    def score_observations(
        self, observations: Observations, start: int = 0, stop: int | None = None
    ) -> Iterator[np.ndarray]:
        """Score the feature frames `start:stop` with `scorer` alone, in blocks of (search frames, states)."""
        return _generate_score_blocks([(1.0, self.scorer)], observations, self.subsampling_factor, start, stop)


@dataclass(frozen=True)
class _SilenceFloorScorer(AcousticScorer):
    """Floors the silence states' scores at `MAX_SILENCE_DEFICIT` below the best state.

    GMMs score any loud sound higher as speech than as silence, and would overrule a net that was trained on music.
    """

    inner: AcousticScorer
    silence_states: np.ndarray

    @property
    def frame_rate(self) -> float:
        return self.inner.frame_rate

    def prepare_frames(self, observations: Observations) -> PreparedFrames:
        return self.inner.prepare_frames(observations)

    def compute_scores(self, frames: np.ndarray) -> np.ndarray:
        scores = self.inner.compute_scores(frames)
        floors = scores.max(axis=1)[:, None] - MAX_SILENCE_DEFICIT
        scores[:, self.silence_states] = np.maximum(scores[:, self.silence_states], floors)
        return scores


def _generate_score_blocks(
    scorers: Sequence[tuple[float, AcousticScorer]],
    observations: Observations,
    subsampling_factor: int,
    start: int = 0,
    stop: int | None = None,
) -> Iterator[np.ndarray]:
    """Yield the weighted sum of (weight, scorer) pairs on the feature frames `start:stop`, in blocks of search frames.

    All scorers run at the lowest of their frame rates. If that is below the search's, each score vector is repeated.
    """
    stop = stop or len(observations.center_samples)
    min_frame_rate = min(scorer.frame_rate for _, scorer in scorers)
    repeat_count = max(round(FRAME_RATE / subsampling_factor / min_frame_rate), 1)
    stride = repeat_count * subsampling_factor
    prepared = [scorer.prepare_frames(observations) for _, scorer in scorers]
    for block_start in range(start, stop, stride * _BLOCK_SIZE):
        block_stop = min(block_start + stride * _BLOCK_SIZE, stop)
        centers = _find_center_frames(block_start, block_stop, stride)
        terms = []
        for (weight, scorer), (frames, positions) in zip(scorers, prepared, strict=True):
            scores = scorer.compute_scores(frames[np.rint(positions[centers]).astype(np.int64)])
            terms.append(scores if weight == 1 else np.float32(weight) * scores)
        total = reduce(iadd, terms)
        frame_count = math.ceil((block_stop - block_start) / subsampling_factor)
        yield total if repeat_count == 1 else total.repeat(repeat_count, axis=0)[:frame_count]


def _find_center_frames(start: int, stop: int, stride: int) -> np.ndarray:
    """Return the middle frame of each run of `stride` frames in `start:stop`."""
    return np.minimum(np.arange(start, stop, stride) + stride // 2, stop - 1)
