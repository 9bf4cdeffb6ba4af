"""Inference for time-delay neural networks (TDNN) in NumPy, and the hybrid TDNN-HMM scorer of `--neural` models.

A TDNN layer is a dilated convolution over three frames, followed by a ReLU. The functions take the array module as
`xp`, so that autograd can differentiate them: pass `autograd.numpy`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Self

import numpy as np

from asr.acoustic.scorer import AcousticScorer, PreparedFrames
from asr.features.frontend import Observations
from asr.features.mfcc import FRAME_RATE, MEL_BAND_COUNT, get_dct_matrix
from asr.features.transforms import FEATURE_DIM
from asr.support.arrays import check_float_array, check_integer_array

SUBSAMPLING_FACTOR = 3  # feature frames that are stacked in one input frame
INPUT_DIM = SUBSAMPLING_FACTOR * (MEL_BAND_COUNT + FEATURE_DIM)
_INPUT_UNIT_DB = np.float32(10)
_MAX_DILATION = 100


@dataclass(frozen=True)
class TdnnScorer(AcousticScorer):
    """An input layer, residual layers, a linear bottleneck, and a linear output layer over the tied states."""

    frame_rate = FRAME_RATE / SUBSAMPLING_FACTOR

    input_weights: np.ndarray  # (3 · INPUT_DIM, hidden_dim)
    hidden_weights: np.ndarray  # (layers, 3 · hidden_dim, hidden_dim)
    biases: np.ndarray  # (1 + layers, hidden_dim)
    dilations: np.ndarray  # (layers,)
    bottleneck_weights: np.ndarray  # (hidden_dim, bottleneck_dim)
    output_weights: np.ndarray  # (bottleneck_dim, states)
    output_bias: np.ndarray  # (states,), with each state's log prior subtracted

    def prepare_frames(self, observations: Observations) -> PreparedFrames:
        hidden = self.forward_hidden(build_tdnn_inputs(observations.cepstra, observations.features))
        positions = (np.arange(len(observations.cepstra)) - SUBSAMPLING_FACTOR // 2).clip(0) / SUBSAMPLING_FACTOR
        return PreparedFrames(hidden, positions)

    def forward_hidden(self, inputs: np.ndarray, xp: ModuleType = np) -> np.ndarray:
        """Map `inputs`, (frames, INPUT_DIM), to the output of the bottleneck."""
        x = apply_tdnn_layer(inputs, self.input_weights, self.biases[0], 1, xp)
        x = apply_residual_layers(x, self.hidden_weights, self.biases[1:], self.dilations, xp)
        return x @ self.bottleneck_weights

    def compute_scores(self, frames: np.ndarray) -> np.ndarray:
        """Return log P(state | x) − log P(state), which by Bayes' rule is log p(x | state) up to a constant."""
        return frames @ self.output_weights + self.output_bias

    def absorb_feature_shift(self, shift: np.ndarray) -> Self:
        """Return a scorer whose output for `features - shift` equals this one's for `features`."""
        input_shift = build_tdnn_inputs(np.zeros((1, MEL_BAND_COUNT), np.float32), shift[None])[0]
        input_bias = self.biases[0] + np.tile(input_shift, 3) @ self.input_weights
        return replace(self, biases=np.vstack([input_bias, self.biases[1:]]))

    def validate_arrays(self, state_count: int) -> None:
        check_integer_array("reaches", self.dilations, (None,), 1, _MAX_DILATION)
        check_float_array("bottleneck", self.bottleneck_weights, (None, None))
        layer_count = len(self.dilations)
        hidden_dim, bottleneck_dim = self.bottleneck_weights.shape
        check_float_array("entry", self.input_weights, (3 * INPUT_DIM, hidden_dim))
        check_float_array("layers", self.hidden_weights, (layer_count, 3 * hidden_dim, hidden_dim))
        check_float_array("biases", self.biases, (1 + layer_count, hidden_dim))
        check_float_array("output", self.output_weights, (bottleneck_dim, state_count))
        check_float_array("output_bias", self.output_bias, (state_count,))


def build_tdnn_inputs(cepstra: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Stack the log mel levels of `cepstra` (after CMVN) and the `features`: (subsampled frames, INPUT_DIM)."""
    frames = np.hstack([cepstra @ get_dct_matrix().T / _INPUT_UNIT_DB, features * np.float32(0.5)])
    return group_frames(frames, SUBSAMPLING_FACTOR).reshape(-1, INPUT_DIM)


def group_frames(frames: np.ndarray, group_size: int) -> np.ndarray:
    """Reshape `frames` to (groups, group_size, ...), repeating the last frame to fill the last group."""
    group_count = -(-len(frames) // group_size)
    return frames.take(np.arange(group_count * group_size).reshape(-1, group_size), axis=0, mode="clip")


def apply_tdnn_layer(
    x: np.ndarray, weights: np.ndarray, bias: np.ndarray, dilation: int, xp: ModuleType = np
) -> np.ndarray:
    """Return ReLU([x_{t−dilation} x_t x_{t+dilation}] W + b), with zero padding beyond the ends of `x`."""
    shifted_count = max(len(x) - dilation, 0)
    padding = np.zeros((len(x) - shifted_count, x.shape[1]), x.dtype)
    left = xp.concatenate([padding, xp.split(x, [shifted_count])[0]])  # split, as autograd is slow through a slice
    right = xp.concatenate([xp.split(x, [dilation])[1], padding])
    y = xp.concatenate([left, x, right], axis=1) @ weights + bias
    return y * (y > 0)


def apply_residual_layers(
    x: np.ndarray,
    weights: Iterable[np.ndarray],
    biases: Iterable[np.ndarray],
    dilations: Iterable[int],
    xp: ModuleType = np,
    dropout: Callable[[np.ndarray], np.ndarray] = lambda x: x,
) -> np.ndarray:
    """Apply one TDNN layer for each of `weights`, `biases` and `dilations`, adding its output to its input."""
    for layer_weights, bias, dilation in zip(weights, biases, dilations, strict=True):
        x = x + dropout(apply_tdnn_layer(x, layer_weights, bias, dilation, xp))
    return x
