"""Whisper's encoder as an ONNX graph.

    samples ─► log mel spectrogram ─► two convolutions ─► + position embeddings ─► transformer layers

Whisper itself pads all audio to 30 s. This graph takes any length up to that, which costs no accuracy.
"""

from pathlib import Path

import numpy as np

from asr.pretrained.onnx_builder import GraphBuilder, Value, open_weights
from asr.pretrained.whisper.catalog import MODEL_TYPE
from asr.pretrained.whisper.transformer import TransformerBuilder

_FFT_SAMPLES = 400
_HOP_SAMPLES = 160


def build_encoder_graph(weights_path: Path, *, int8: bool = True) -> bytes:
    """Map `samples`, (batch, samples) at 16 kHz, to the middle and last layers, (batch, frames, 2 · model_dim).

    The middle layer carries more phonetic detail, and the last more about the words of Whisper's training languages.
    """
    with open_weights(weights_path, MODEL_TYPE) as weights_file:
        graph = TransformerBuilder(weights_file, "encoder", int8=int8)
        node = graph.add_node
        x = _add_log_mel_spectrogram(graph, "samples", band_count=graph.read_weight("conv1.weight").shape[1])
        for name, stride in ("conv1", 1), ("conv2", 2):
            kernel = graph.read_weight(f"{name}.weight")
            x = node("Gelu", node("Conv", x, kernel, graph.read_weight(f"{name}.bias"), pads=[1, 1], strides=[stride]))
        positions = node("Slice", graph.read_weight("embed_positions.weight"), [0], node("Shape", x, start=2))
        x = node("Add", node("Transpose", x, perm=[0, 2, 1]), positions)
        layer_outputs = []
        for layer in graph.layer_names:
            query, key, value = graph.add_qkv_projection(x, f"{layer}.self_attn")
            x = graph.add_attention_residual(x, f"{layer}.self_attn", query, key, value)
            x = graph.add_feed_forward_residual(x, layer)
            layer_outputs.append(x)
        middle = node("LayerNormalization", layer_outputs[(len(layer_outputs) - 1) // 2], np.ones(graph.model_dim))
        last = graph.add_layer_norm(x, "layer_norm")
        return graph.serialize(["samples"], [node("Concat", middle, last, axis=2)])


def _add_log_mel_spectrogram(graph: GraphBuilder, samples: Value, band_count: int) -> Value:
    """Return (log₁₀ power + 4) / 4, floored at 80 dB below its maximum: (batch, band_count, frames)."""
    node = graph.add_node
    padding = [0, 0, _FFT_SAMPLES // 2, 0, 0, _FFT_SAMPLES // 2 - 1]
    padded = node("Pad", node("Unsqueeze", samples, [1]), padding, mode="reflect")
    windowed_dft = np.fft.rfft(np.diag(np.hanning(_FFT_SAMPLES + 1)[:-1])).T
    spectra = node("Conv", padded, np.vstack([windowed_dft.real, windowed_dft.imag])[:, None], strides=[_HOP_SAMPLES])
    powers = node("MatMul", np.tile(_build_slaney_filter_bank(band_count), 2), node("Mul", spectra, spectra))
    floor = node("Max", node("Mul", node("ReduceMax", powers, [1, 2]), 1e-8), 1e-10)
    log_powers = node("Log", node("Max", powers, floor))
    return node("Add", node("Mul", log_powers, 1 / np.log(1e4)), 1.0)


def _build_slaney_filter_bank(band_count: int) -> np.ndarray:
    """Return equal-area triangular filters up to 8 kHz on Slaney's mel scale: (band_count, FFT bins).

    `librosa.filters.mel` gives the same matrix, but its import would add two seconds to a model's first start.
    """
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), band_count + 2)
    edges_hz = np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27)) * 1000
    bins_hz = np.linspace(0, 8000, _FFT_SAMPLES // 2 + 1)
    triangles = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    return np.stack([np.interp(bins_hz, corners, [0, 2 / (corners[2] - corners[0]), 0]) for corners in triangles])
