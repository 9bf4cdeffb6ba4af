"""Random access to the scores of a long recording, for forced alignment. Neither samples nor scores are stored."""

from collections.abc import Sequence

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import compute_offsets
from asr.acoustic.scorer import PreparedFrames
from asr.features.cmvn import compute_utterance_mean
from asr.features.frontend import SpeakerTransform, SpeechSegment


def prepare_segment(acoustic: AcousticModel, segment: SpeechSegment) -> PreparedFrames:
    """Return the frames of `segment` for `acoustic.scorer`, with no speaker adaptation and in half precision."""
    speaker = SpeakerTransform(compute_utterance_mean(segment.cepstra))
    frames, positions = acoustic.scorer.prepare_frames(acoustic.front_end.compute_observations(segment, speaker))
    return PreparedFrames(frames.astype(np.float16), positions)


class RecordingScorer:
    """Scores the concatenation of one or more prepared segments.

    It interpolates between the scorer's frames, so that an alignment's times can be finer than its frame rate.
    """

    def __init__(self, acoustic: AcousticModel, prepared: Sequence[PreparedFrames]) -> None:
        self._scorer = acoustic.scorer
        self._frames = np.concatenate([segment.frames for segment in prepared])
        offsets = compute_offsets([len(segment.frames) for segment in prepared])
        positions = [offset + segment.positions for offset, segment in zip(offsets, prepared, strict=False)]
        self._positions = acoustic.subsample(np.concatenate(positions))

    def compute_scores(self, start: int, stop: int) -> np.ndarray:
        """Return the scores of the search frames `start:stop`, (frames, states)."""
        positions = self._positions[start:stop]
        indices = positions.astype(np.int64)
        fractions = (positions[:, None] % 1).astype(np.float32)
        next_frames = self._frames.take(indices + 1, axis=0, mode="clip")
        return self._scorer.compute_scores((1 - fractions) * self._frames[indices] + fractions * next_frames)
