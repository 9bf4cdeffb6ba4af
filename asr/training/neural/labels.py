"""Frame-level targets of a hybrid neural network: tied states (pdf-ids), their counts and their priors."""

from collections.abc import Iterable

import numpy as np

from asr.acoustic.tree import look_up_states
from asr.training.data.dataset import TrainingUtterance
from asr.training.state import TrainingState

FrameLabels = dict[TrainingUtterance, np.ndarray]  # the tied state of each feature frame


def compute_frame_labels(state: TrainingState) -> FrameLabels:
    """Return the tied state with the highest posterior at each frame of `state.alignments`."""
    labels = {}
    for utterance, alignment in state.alignments.items():
        node_states = look_up_states(state.model.tree, alignment.contexts)
        labels[utterance] = node_states[alignment.find_max_posterior_nodes(utterance.frame_count)]
    return labels


def count_state_frames(label_sequences: Iterable[np.ndarray], state_count: int) -> np.ndarray:
    return np.bincount(np.concatenate(list(label_sequences)), minlength=state_count)


def estimate_log_priors(state_frame_counts: np.ndarray) -> np.ndarray:
    """An unseen state gets the mean count, because dividing by a tiny prior would inflate its score."""
    smoothed_counts = np.where(state_frame_counts > 0, state_frame_counts + 10, state_frame_counts.mean())
    return np.log(smoothed_counts / state_frame_counts.sum()).astype(np.float32)


def estimate_adaptation_priors(state_frame_counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Return log priors under which unseen states are not suppressed, and the fraction of states that were seen.

    That fraction scales the learning rate. Speech that covers few states, such as digits alone, would otherwise cause
    catastrophic forgetting of the rest.
    """
    smoothed_counts = state_frame_counts + 0.1 * state_frame_counts.mean()
    log_priors = np.log(smoothed_counts / smoothed_counts.sum()).astype(np.float32)
    return log_priors, float((state_frame_counts > 0).mean())
