"""The training loop for NumPy scorers: autograd differentiates the inference code, so PyTorch is not needed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from autograd import make_vjp

from asr.acoustic.scorer import AcousticScorer
from asr.support.compiled import kernel
from asr.support.workers import WorkerPool

Gradients = list[np.ndarray]  # one for each trainable array
type GradientTask[Scorer] = Callable[[Scorer], Gradients]  # for one part of a minibatch

_STACKED_ARRAYS = "hidden_weights", "biases"  # their first axis is the layer
_ADAM_BETAS = 0.9, 0.99


def train_with_adam[Scorer: AcousticScorer](
    scorer: Scorer,
    array_names: Sequence[str],
    updates: Iterable[tuple[float, Sequence[GradientTask[Scorer]]]],
    workers: WorkerPool,
) -> Scorer:
    """Return a copy of `scorer` whose fields `array_names` have been trained with Adam (Kingma and Ba, 2015).

    Each of `updates` is a learning rate and the tasks of one minibatch. They run in parallel, and their gradients are
    summed in order, so the result does not depend on the number of workers.
    """
    arrays = {name: np.array(getattr(scorer, name), order="C") for name in array_names}
    moments = [np.zeros((2, array.size), np.float32) for array in arrays.values()]
    trained = replace(scorer, **arrays)
    for step, (learning_rate, tasks) in enumerate(updates, 1):
        gradients, *other_task_gradients = workers.map(lambda task: task(trained), tasks)
        for task_gradients in other_task_gradients:
            for total, gradient in zip(gradients, task_gradients, strict=True):
                total += gradient
        moment_rates = [np.float32((1 - beta) / (1 - beta**step)) for beta in _ADAM_BETAS]
        for array, gradient, array_moments in zip(arrays.values(), gradients, moments, strict=True):
            _apply_adam(array.reshape(-1), gradient.ravel(), *array_moments, *moment_rates, np.float32(learning_rate))
    return trained


def compute_vjp[Scorer: AcousticScorer](
    scorer: Scorer, array_names: Sequence[str], forward: Callable[[Scorer], np.ndarray]
) -> tuple[np.ndarray, Callable[[np.ndarray], Gradients]]:
    """Return `forward(scorer)`, and its vector-Jacobian product with respect to the fields `array_names`."""
    arrays = {name: getattr(scorer, name) for name in array_names}
    arrays |= {name: list(arrays[name]) for name in _STACKED_ARRAYS}  # autograd is slow to index an array
    vjp, outputs = make_vjp(lambda traced_arrays: forward(replace(scorer, **traced_arrays)))(arrays)

    def backpropagate(output_gradient: np.ndarray) -> Gradients:
        gradients = vjp(output_gradient)
        return [np.asarray(gradients[name]) for name in array_names]

    return outputs, backpropagate


def compute_cross_entropy_gradient(logits: np.ndarray, labels: np.ndarray, label_smoothing: float = 0) -> np.ndarray:
    """Return softmax(`logits`) minus the target distribution. `labels` is (frames, equally weighted labels)."""
    gradient = np.exp(logits - logits.max(axis=1, keepdims=True))
    gradient /= gradient.sum(axis=1, keepdims=True)
    for column in labels.T:
        gradient[np.arange(len(labels)), column] -= (1 - label_smoothing) / labels.shape[1]
    return gradient - np.float32(label_smoothing / logits.shape[1])


@kernel(allocates=False)
def _apply_adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    mean_square: np.ndarray,
    mean_rate: float,
    mean_square_rate: float,
    learning_rate: float,
) -> None:
    """Update `weights` and the bias-corrected moving averages `mean` and `mean_square` of the gradient in place."""
    for i in range(len(weights)):
        g = gradient[i] + np.float32(1e-12)  # keeps an inactive weight's averages out of the slow subnormal range
        mean[i] += mean_rate * (g - mean[i])
        mean_square[i] += mean_square_rate * (g * g - mean_square[i])
        weights[i] -= learning_rate * mean[i] / (np.sqrt(mean_square[i]) + np.float32(1e-6))
