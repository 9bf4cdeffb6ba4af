"""The TDNNs in PyTorch, with the batch normalization and dropout that only training needs.

Tensors are (chunks, frames, dimensions). Each `export` method returns the equivalent for inference in NumPy.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from asr.acoustic.tdnn import INPUT_DIM, TdnnScorer

DILATIONS = 1, 1, 1, 2, 2, 3  # of the residual layers of `TdnnModule`
DROPOUT = 0.1


class TdnnLayer(nn.Module):
    """The counterpart of `asr.acoustic.tdnn.apply_tdnn_layer`."""

    def __init__(self, input_dim: int, output_dim: int, dilation: int, *, regularize: bool = True) -> None:
        """`regularize` adds batch normalization and dropout."""
        super().__init__()
        self.dilation = dilation
        self.linear = nn.Linear(3 * input_dim, output_dim, bias=not regularize)
        self.norm = nn.BatchNorm1d(output_dim) if regularize else None

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask`, (chunks, frames, 1), is 0 at padding frames, which their neighbours then read as zeros."""
        padded = nn.functional.pad(x if mask is None else x * mask, (0, 0, self.dilation, self.dilation))
        y = self.linear(torch.cat([padded[:, : x.shape[1]], x, padded[:, 2 * self.dilation :]], dim=2))
        if self.norm is None:
            return y.relu()
        y = self.norm(y.flatten(0, 1)).relu_().view_as(y)
        return apply_chunk_dropout(y, DROPOUT) if self.training else y

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the bias, with any batch normalization folded in."""
        if self.norm is None:
            return to_numpy(self.linear.weight.T), to_numpy(self.linear.bias)
        assert self.norm.running_var is not None and self.norm.running_mean is not None
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        return to_numpy(self.linear.weight.T * scale), to_numpy(self.norm.bias - self.norm.running_mean * scale)


class ResidualLayers(nn.Module):
    """The counterpart of `asr.acoustic.tdnn.apply_residual_layers`."""

    def __init__(self, hidden_dim: int, dilations: Iterable[int], *, regularize: bool = True) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            TdnnLayer(hidden_dim, hidden_dim, dilation, regularize=regularize) for dilation in dilations
        )

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = x + layer(x, mask)
        return x

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the biases, stacked by layer."""
        weights, biases = zip(
            *(layer.export() for layer in self.modules() if isinstance(layer, TdnnLayer)), strict=True
        )
        return np.stack(weights), np.stack(biases)


class TdnnModule(nn.Module):
    """The trainable form of `TdnnScorer`. Its outputs are logits."""

    def __init__(self, hidden_dim: int, state_count: int) -> None:
        super().__init__()
        self.input_layer = TdnnLayer(INPUT_DIM, hidden_dim, 1)
        self.hidden_layers = ResidualLayers(hidden_dim, DILATIONS)
        self.bottleneck = nn.Linear(hidden_dim, hidden_dim // 2, bias=False)
        self.output = nn.Linear(hidden_dim // 2, state_count)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.bottleneck(self.hidden_layers(self.input_layer(inputs))))

    def export(self, log_priors: np.ndarray) -> TdnnScorer:
        input_weights, input_bias = self.input_layer.export()
        hidden_weights, hidden_biases = self.hidden_layers.export()
        return TdnnScorer(
            input_weights=input_weights,
            hidden_weights=hidden_weights,
            biases=np.vstack([input_bias, hidden_biases]),
            dilations=np.array(DILATIONS),
            bottleneck_weights=to_numpy(self.bottleneck.weight.T),
            output_weights=to_numpy(self.output.weight.T),
            output_bias=to_numpy(self.output.bias) - log_priors,
        )


def apply_chunk_dropout(x: Tensor, probability: float) -> Tensor:
    """Use one dropout mask for all the frames of a chunk, because adjacent frames are highly correlated."""
    return x * nn.functional.dropout(torch.ones_like(x[:, :1]), probability)


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().contiguous().numpy()
