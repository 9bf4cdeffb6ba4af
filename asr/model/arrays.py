"""The schema of `acoustic.npz`: the stored name of each array, and the field that holds it in memory."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.acoustic.gmm import GmmScorer
from asr.acoustic.tdnn import TdnnScorer
from asr.acoustic.tree import DecisionTree

SELF_LOOPS_KEY = "stay"
PROJECTION_KEY = "projection"
TREE_PREFIX = "tree"
GMM_PREFIX = "mixtures"
SAT_GMM_PREFIX = "adapted"
NET_PREFIXES: dict[type, str] = {TdnnScorer: "net", EncoderHeadScorer: "encoder_net"}

# For each class: {stored name: field name}. Released models depend on the stored names, so those never change.
_FIELDS_BY_STORED_NAME: dict[type, dict[str, str]] = {
    DecisionTree: {"roots": "roots", "forks": "internal_nodes", "questions": "questions"},
    GmmScorer: {"first": "state_offsets", "weights": "weights", "means": "means", "variances": "variances"},
    TdnnScorer: {
        "entry": "input_weights",
        "layers": "hidden_weights",
        "biases": "biases",
        "reaches": "dilations",
        "bottleneck": "bottleneck_weights",
        "output": "output_weights",
        "output_bias": "output_bias",
    },
    EncoderHeadScorer: {
        "mean": "input_mean",
        "scale": "input_scale",
        "entry": "input_weights",
        "layers": "hidden_weights",
        "biases": "biases",
        "output": "output_weights",
        "output_bias": "output_bias",
    },
}

CORRUPT_FILE_ERRORS = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, SyntaxError, TokenError),  # NumPy parses an array's header as Python
)


def pack_arrays(component: object, prefix: str) -> dict[str, Any]:
    """Return the arrays of `component`, a tree or a scorer, keyed by `prefix` and their stored names."""
    fields = _FIELDS_BY_STORED_NAME[type(component)]
    return {f"{prefix}.{stored_name}": getattr(component, field) for stored_name, field in fields.items()}


def unpack_arrays[Component](
    component_class: type[Component], prefix: str, arrays: Mapping[str, np.ndarray], **other_fields: object
) -> Component:
    """Build a `component_class` from the `arrays` under `prefix`, widening float16 to float32."""
    fields = {}
    for stored_name, field in _FIELDS_BY_STORED_NAME[component_class].items():
        array = arrays[f"{prefix}.{stored_name}"]
        fields[field] = array.astype(np.float32) if array.dtype == np.float16 else array
    return component_class(**fields, **other_fields)


def has_prefix(arrays: Mapping[str, np.ndarray], prefix: str) -> bool:
    return any(key.startswith(f"{prefix}.") for key in arrays)


def read_arrays(path: Path, excluded_prefix: str = "") -> dict[str, np.ndarray]:
    """Read an npz file, except the arrays under `excluded_prefix`. Corruption raises one of `CORRUPT_FILE_ERRORS`."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith(f"{excluded_prefix}."):
                continue
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                if member.read(1):  # np.load stops at the end of a corrupt shape, before the checksum is verified
                    raise ValueError(f"{name} is longer than its header says")
    return arrays
