"""Random weights with Whisper's architecture, for tests that need no real model."""

import numpy as np


def create_toy_weights(seed=0):
    """Return an encoder with two 64-dimensional layers, in float16."""
    rng = np.random.default_rng(seed)
    layer_shapes = {f"self_attn.{name}_proj": (64, 64) for name in ("q", "k", "v", "out")}
    layer_shapes |= {"fc1": (96, 64), "fc2": (64, 96), "self_attn_layer_norm": (64,), "final_layer_norm": (64,)}
    module_shapes = {"conv1": (64, 80, 3), "conv2": (64, 64, 3), "layer_norm": (64,)}
    module_shapes |= {f"layers.{index}.{name}": shape for index in range(2) for name, shape in layer_shapes.items()}
    shapes = {f"{name}.weight": shape for name, shape in module_shapes.items()} | {"embed_positions.weight": (1500, 64)}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in module_shapes.items() if "k_proj" not in name}
    return {f"model.encoder.{name}": rng.normal(0, 0.1, shape).astype(np.float16) for name, shape in shapes.items()}
