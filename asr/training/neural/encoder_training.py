"""Training the encoder head in NumPy: cross entropy with label smoothing, and then LF-MMI."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np

from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.hmm.trellis import StateGraph
from asr.support.progress import ProgressCallback
from asr.support.workers import WorkerPool
from asr.training.neural import mmi
from asr.training.neural.encoder_examples import CHUNK_FRAMES, TASKS_PER_UPDATE, EncoderExamples
from asr.training.neural.numpy_trainer import (
    Gradients,
    GradientTask,
    compute_cross_entropy_gradient,
    compute_vjp,
    train_with_adam,
)
from asr.training.neural.schedule import Example, compute_learning_rate

WARMUP_FRACTION = 0.05
LABEL_SMOOTHING = 0.1  # so that no state scores far below the others on unfamiliar sounds
TRAINABLE_ARRAYS = "input_weights", "hidden_weights", "biases", "output_weights", "output_bias"


class HeadTrainingConfig(NamedTuple):
    update_count: int
    learning_rate: float
    dropout: float
    mmi_start_fraction: float  # of the updates; 1 means cross entropy only
    progress_description: str


def train_head(
    head: EncoderHeadScorer,
    examples: EncoderExamples,
    log_priors: np.ndarray,
    config: HeadTrainingConfig,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> EncoderHeadScorer:
    """Return `head` after training. Its scores plus `log_priors` are the logits."""
    updates = _iter_updates(examples, log_priors, config, workers, progress)
    return train_with_adam(head, TRAINABLE_ARRAYS, updates, workers)


def compute_gradients(
    head: EncoderHeadScorer,
    example: Example,
    log_priors: np.ndarray,
    denominator_graph: StateGraph | None,
    dropout: float,
    rng: np.random.Generator,
) -> Gradients:
    """Differentiate the summed cross entropy or, given a `denominator_graph`, MMI regularized with cross entropy."""
    embeddings, labels = example
    input_dim = len(head.input_mean)
    chunks = head.normalize_embeddings(embeddings).reshape(-1, CHUNK_FRAMES, input_dim)
    # The input has one mask for all the frames of a chunk, because adjacent frames are highly correlated.
    inputs = (chunks * _sample_dropout_mask((len(chunks), 1, input_dim), dropout, rng)).reshape(-1, input_dim)

    def forward(traced: EncoderHeadScorer) -> np.ndarray:
        hidden = traced.forward_hidden(inputs, anp, lambda x: x * _sample_dropout_mask(x.shape, dropout, rng))
        return traced.compute_scores(hidden)

    scores, backpropagate = compute_vjp(head, TRAINABLE_ARRAYS, forward)
    gradient = compute_cross_entropy_gradient(scores + log_priors, labels, LABEL_SMOOTHING)
    if denominator_graph:
        gradient *= np.float32(mmi.CROSS_ENTROPY_WEIGHT)
        for start in range(0, len(labels), CHUNK_FRAMES):
            chunk = slice(start, start + CHUNK_FRAMES)
            mmi_gradient = mmi.compute_chunk_gradient(
                denominator_graph, scores[chunk], labels[chunk].ravel(), mmi.DENOMINATOR_BEAM
            )
            gradient[chunk] += mmi_gradient / labels.shape[1]
    return backpropagate(gradient)


def _iter_updates(
    examples: EncoderExamples,
    log_priors: np.ndarray,
    config: HeadTrainingConfig,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> Iterator[tuple[float, list[GradientTask[EncoderHeadScorer]]]]:
    rng = np.random.default_rng(config.update_count)
    denominator_graph = mmi.build_denominator_graph(examples.labels.values(), len(log_priors))
    for update, minibatch in zip(range(config.update_count), examples.iter_minibatches(workers, rng), strict=False):
        fraction_done = (update + 0.5) / config.update_count
        progress(config.progress_description, fraction_done)
        task = partial(
            compute_gradients,
            log_priors=log_priors,
            denominator_graph=denominator_graph if fraction_done > config.mmi_start_fraction else None,
            dropout=config.dropout,
        )
        task_inputs = zip(minibatch, rng.spawn(TASKS_PER_UPDATE), strict=True)
        learning_rate = compute_learning_rate(config.learning_rate, WARMUP_FRACTION, fraction_done)
        yield learning_rate, [partial(task, example=example, rng=task_rng) for example, task_rng in task_inputs]


def _sample_dropout_mask(shape: tuple[int, ...], dropout: float, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(shape, np.float32) > dropout) / np.float32(1 - dropout)
