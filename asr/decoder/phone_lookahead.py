"""Phone look-ahead: a path enters a phone only if that phone scores well enough on the next few frames.

Most phones that a path could enter would be pruned within a few frames. Not entering them halves the search time.
"""

from typing import NamedTuple, Self

import numpy as np

from asr.acoustic.phones import compute_offsets
from asr.support.compiled import kernel

_WEIGHT = 2.0  # above 1, as a phone lasts longer than the look-ahead, and its best state overestimates its score
_MAX_PENALTY = 8.0  # or a model with very peaked scores could never pass through an elided phone


class PhoneStates(NamedTuple):
    """Phone p uses the tied states `states[offsets[p] : offsets[p + 1]]`."""

    offsets: np.ndarray
    states: np.ndarray

    @classmethod
    def from_mask(cls, phone_state_mask: np.ndarray) -> Self:
        offsets = compute_offsets(phone_state_mask.sum(axis=1))
        return cls(offsets.astype(np.uint64), phone_state_mask.nonzero()[1].astype(np.uint32))


@kernel
def compute_phone_lookahead(
    scores: np.ndarray, phones: PhoneStates, acoustic_scale: float, window_frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the look-ahead of each phone at each frame, (frames, phones), and each frame's best scaled score.

    A look-ahead is 0 or less: minus the weighted deficit of the phone's best state over the next `window_frames`.
    """
    phone_count = len(phones.offsets) - 1
    lookaheads = np.zeros((len(scores), phone_count), np.float32)
    max_scores = np.empty(len(scores))
    phone_scores = np.empty(phone_count, np.float32)
    for t in range(len(scores)):
        log_b = scores[t]
        max_score = np.float32(-np.inf)
        for phone in range(phone_count):
            phone_scores[phone] = _find_max_score(
                log_b, phones.states, phones.offsets[phone], phones.offsets[phone + 1]
            )
            max_score = max(max_score, phone_scores[phone])
        max_scores[t] = acoustic_scale * max_score
        for start in range(max(t + 1 - window_frames, 0), t + 1):
            for phone in range(phone_count):
                penalty = np.float32(_WEIGHT) * acoustic_scale * (max_score - phone_scores[phone])
                lookaheads[start, phone] = max(lookaheads[start, phone] - penalty, np.float32(-_MAX_PENALTY))
    return lookaheads, max_scores


@kernel(allocates=False)
def _find_max_score(log_b: np.ndarray, states: np.ndarray, start: int, stop: int) -> np.float32:
    max_score = np.float32(-np.inf)
    for index in range(start, stop):
        max_score = max(max_score, log_b[states[index]])
    return max_score
