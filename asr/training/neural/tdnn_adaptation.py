"""Speaker adaptation of a trained TDNN, by fine-tuning it in NumPy."""

import math
from collections.abc import Iterator
from functools import partial

import autograd.numpy as anp
import numpy as np

from asr.acoustic.tdnn import SUBSAMPLING_FACTOR, TdnnScorer
from asr.support.progress import ProgressCallback
from asr.support.workers import WorkerPool
from asr.training.neural.labels import estimate_adaptation_priors
from asr.training.neural.numpy_trainer import (
    Gradients,
    GradientTask,
    compute_cross_entropy_gradient,
    compute_vjp,
    train_with_adam,
)
from asr.training.neural.tdnn_examples import CHUNK_FRAMES, TdnnExamples

LEARNING_RATE = 5e-5
PASS_COUNT = 6  # over the speech
MAX_UPDATES = 400
_TASKS_PER_UPDATE = 2
_CHUNKS_PER_TASK = 4
_CHUNKS_PER_UPDATE = _TASKS_PER_UPDATE * _CHUNKS_PER_TASK
# The output layer is frozen, because a little speech covers few of its states.
TRAINABLE_ARRAYS = "input_weights", "hidden_weights", "biases"


def adapt_tdnn(tdnn: TdnnScorer, examples: TdnnExamples, workers: WorkerPool, progress: ProgressCallback) -> TdnnScorer:
    """Return `tdnn` fine-tuned on `examples` with cross entropy."""
    return train_with_adam(tdnn, TRAINABLE_ARRAYS, _iter_updates(examples, progress), workers)


def compute_gradients(tdnn: TdnnScorer, log_priors: np.ndarray, inputs: np.ndarray, labels: np.ndarray) -> Gradients:
    """Differentiate the summed cross entropy. `labels` is (subsampled frames, SUBSAMPLING_FACTOR)."""
    scores, backpropagate = compute_vjp(
        tdnn, TRAINABLE_ARRAYS, lambda traced: traced.compute_scores(traced.forward_hidden(inputs, anp))
    )
    return backpropagate(compute_cross_entropy_gradient(scores + log_priors, labels))


def _iter_updates(
    examples: TdnnExamples, progress: ProgressCallback
) -> Iterator[tuple[float, list[GradientTask[TdnnScorer]]]]:
    """The learning rate is constant for the first half of the updates, and then decays linearly."""
    subsampled_frame_count = examples.frame_count / SUBSAMPLING_FACTOR
    update_count = min(math.ceil(PASS_COUNT * subsampled_frame_count / CHUNK_FRAMES / _CHUNKS_PER_UPDATE), MAX_UPDATES)
    log_priors, state_coverage = estimate_adaptation_priors(examples.state_frame_counts)
    learning_rates = LEARNING_RATE * state_coverage * np.linspace(2, 0, update_count, endpoint=False).clip(max=1)
    minibatches = _iter_minibatches(examples, log_priors)
    for index, learning_rate in enumerate(learning_rates, 1):
        progress("Adapting the net", 0.2 + 0.8 * index / update_count)
        yield learning_rate, next(minibatches)


def _iter_minibatches(examples: TdnnExamples, log_priors: np.ndarray) -> Iterator[list[GradientTask[TdnnScorer]]]:
    """Yield the tasks of each update. The chunks of one task are concatenated."""
    task_shape = _TASKS_PER_UPDATE, _CHUNKS_PER_TASK * CHUNK_FRAMES, -1
    for epoch_inputs, epoch_labels in examples.iter_epochs():
        for stop in range(_CHUNKS_PER_UPDATE, len(epoch_inputs) + 1, _CHUNKS_PER_UPDATE):
            chunks = slice(stop - _CHUNKS_PER_UPDATE, stop)
            parts = zip(epoch_inputs[chunks].reshape(task_shape), epoch_labels[chunks].reshape(task_shape), strict=True)
            yield [
                partial(compute_gradients, log_priors=log_priors, inputs=inputs, labels=labels)
                for inputs, labels in parts
            ]
