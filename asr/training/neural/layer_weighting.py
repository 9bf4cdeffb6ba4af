"""Standardizing the encoder's output, and weighting each of its layers relative to the deepest.

In a language that the encoder was trained on, the deepest layer separates phones best, and earlier layers only add
overfitting. In other languages an earlier layer is better. A linear probe on each layer shows which case holds.
"""

from itertools import accumulate, pairwise

import numpy as np

from asr.acoustic.phones import UNKNOWN
from asr.training.data.dataset import select_evenly_spaced
from asr.training.neural.encoder_examples import EncoderExamples
from asr.training.neural.schedule import concatenate_examples

ACCURACY_TEMPERATURE = 0.02  # a layer's weight is divided by e if its probe is this much less accurate
_RIDGE_PENALTY = 300
_SAMPLE_FRAMES = 30_000


def estimate_input_scaling(examples: EncoderExamples, state_phones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `input_mean` and `input_scale` of an `EncoderHeadScorer`."""
    utterance_count = 1 + len(examples.labels) * _SAMPLE_FRAMES // (1 + examples.frame_count)
    utterances = select_evenly_spaced(list(examples.labels), utterance_count)
    embeddings, labels = concatenate_examples(map(examples.read, utterances))
    x = embeddings.astype(np.float32)
    mean = x.mean(axis=0)
    x -= mean
    scale = 1 / (x.std(axis=0) + np.float32(1e-3))
    x *= scale

    encoder = examples.cache.encoder
    phones = state_phones[labels[:, 0]]
    layers = [slice(start, stop) for start, stop in pairwise(accumulate(encoder.layer_dims, initial=0))]
    accuracies = [_compute_probe_accuracy(x[:, layer], phones, encoder.frame_rate) for layer in layers]
    for layer, accuracy in zip(layers, accuracies, strict=True):
        scale[layer] *= min(np.exp((accuracy - accuracies[-1]) / ACCURACY_TEMPERATURE), 1)
    return mean, scale


def _compute_probe_accuracy(x: np.ndarray, phones: np.ndarray, frame_rate: float) -> float:
    """Return the phone accuracy, on the speech of every fifth second, of a ridge regression on the other seconds."""
    is_train = np.arange(len(x)) // frame_rate % 5 < 4
    is_test = ~is_train & (phones > UNKNOWN)
    classes = np.unique(phones)
    train_x = x[is_train]
    one_hot_targets = phones[is_train, None] == classes
    gram = train_x.T @ train_x + _RIDGE_PENALTY * np.eye(x.shape[1])
    weights = np.linalg.solve(gram, train_x.T @ one_hot_targets).astype(np.float32)
    is_correct = classes[(x[is_test] @ weights).argmax(axis=1)] == phones[is_test]
    return is_correct.sum() / max(len(is_correct), 1)
