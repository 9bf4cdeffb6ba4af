"""The transformer blocks that Whisper's encoder and decoder share, under the tensor names of `transformers`."""

from itertools import count, takewhile
from typing import Any, Literal

import numpy as np

from asr.pretrained.onnx_builder import GraphBuilder, Value

_HEAD_DIM = 64


class TransformerBuilder(GraphBuilder):
    def __init__(self, weights_file: Any, component: Literal["encoder", "decoder"], *, int8: bool) -> None:
        stored_names = weights_file.keys()
        names = {name.removeprefix("model.").removeprefix(f"{component}."): name for name in stored_names}
        super().__init__(weights_file, names, int8=int8)
        layer_names = map("layers.{}".format, count())
        self.layer_names = list(takewhile(lambda layer: f"{layer}.fc1.weight" in names, layer_names))
        self.model_dim = len(self.read_weight("layer_norm.weight"))

    def add_linear(self, x: Value, *names: str) -> Value:
        """Compute x Wᵀ + b for each of the layers `names`, concatenated. A key projection has no bias."""
        matrices = [self.read_weight(f"{name}.weight").T for name in names]
        biases = [
            np.zeros_like(matrix[0]) if name.endswith("k_proj") else self.read_weight(f"{name}.bias")
            for name, matrix in zip(names, matrices, strict=True)
        ]
        return self.add_node("Add", self.add_matmul(x, np.hstack(matrices)), np.hstack(biases))

    def add_qkv_projection(self, x: Value, name: str) -> list[Value]:
        """Return the query, key and value of the self-attention block `name`."""
        normalized = self.add_layer_norm(x, f"{name}_layer_norm")
        return self.add_split(self.add_linear(normalized, f"{name}.q_proj", f"{name}.k_proj", f"{name}.v_proj"), 3)

    def add_attention_residual(
        self, x: Value, name: str, query: Value, key: Value, value: Value, *, mask: Value | None = None
    ) -> Value:
        """Return `x` plus the output of the attention block `name`."""
        context = self.add_attention(query, key, value, self.model_dim // _HEAD_DIM, mask)
        return self.add_node("Add", x, self.add_linear(context, f"{name}.out_proj"))

    def add_feed_forward_residual(self, x: Value, layer: str) -> Value:
        """Return `x` plus the output of the feed-forward block of `layer`."""
        normalized = self.add_layer_norm(x, f"{layer}.final_layer_norm")
        hidden = self.add_node("Gelu", self.add_linear(normalized, f"{layer}.fc1"))
        return self.add_node("Add", x, self.add_linear(hidden, f"{layer}.fc2"))
