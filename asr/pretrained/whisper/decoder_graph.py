"""Whisper's text decoder as two ONNX graphs: the cross-attention projections, run once per segment, and the rest."""

from pathlib import Path

import numpy as np

from asr.pretrained.onnx_builder import open_weights
from asr.pretrained.whisper.catalog import MODEL_TYPE
from asr.pretrained.whisper.transformer import TransformerBuilder


def build_cross_attention_graph(weights_path: Path, *, int8: bool = True) -> bytes:
    """Map `embeddings`, (1, frames, model_dim), to each layer's cross-attention keys and values."""
    with open_weights(weights_path, MODEL_TYPE) as weights_file:
        graph = TransformerBuilder(weights_file, "decoder", int8=int8)
        names = [f"{layer}.encoder_attn.{projection}_proj" for layer in graph.layer_names for projection in "kv"]
        return graph.serialize(["embeddings"], graph.add_split(graph.add_linear("embeddings", *names), len(names)))


def build_decoder_graph(weights_path: Path, token_ids: np.ndarray, *, int8: bool = True) -> bytes:
    """Map `tokens` at `positions` to the logits of each one's successor, and to their self-attention keys and values.

    Tokens and logits are indices into `token_ids`. The inputs `cross0`, `cross1`, ... are the outputs of the
    cross-attention graph, and `past` is the key-value cache. A token attends to those where its row of `mask` is 0.
    """
    with open_weights(weights_path, MODEL_TYPE) as weights_file:
        graph = TransformerBuilder(weights_file, "decoder", int8=int8)
        node = graph.add_node
        token_table = graph.read_weight("embed_tokens.weight")[token_ids]
        x = graph.add_embedding_lookup(token_table, "tokens")
        x = node("Add", x, node("Gather", graph.read_weight("embed_positions.weight"), "positions"))
        cross_inputs = [f"cross{index}" for index in range(2 * len(graph.layer_names))]
        present = []
        for index, layer in enumerate(graph.layer_names):
            query, key, value = graph.add_qkv_projection(x, f"{layer}.self_attn")
            present += [key, value]
            key = node("Concat", node("Gather", "past", [2 * index]), key, axis=1)
            value = node("Concat", node("Gather", "past", [2 * index + 1]), value, axis=1)
            x = graph.add_attention_residual(x, f"{layer}.self_attn", query, key, value, mask="mask")

            normalized = graph.add_layer_norm(x, f"{layer}.encoder_attn_layer_norm")
            query = graph.add_linear(normalized, f"{layer}.encoder_attn.q_proj")
            key, value = cross_inputs[2 * index : 2 * index + 2]
            x = graph.add_attention_residual(x, f"{layer}.encoder_attn", query, key, value)
            x = graph.add_feed_forward_residual(x, layer)
        logits = graph.add_matmul(graph.add_layer_norm(x, "layer_norm"), token_table.T)
        outputs = [logits, node("Concat", *present, axis=0)]
        return graph.serialize(["past", "mask", *cross_inputs], outputs, int_inputs=["tokens", "positions"])
