"""Building an ONNX graph from a safetensors file, with optional int8 quantization. `onnx` is slow to import."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors import SafetensorError, safe_open

from asr.errors import InputError
from asr.pretrained.weights import ModelType, create_damaged_file_error

_MAX_INT8_WEIGHT = 64  # not 127: AVX2 adds two products of bytes in 16 bits, which must not overflow
_RUNTIME_DOMAIN = "com.microsoft"  # the operators that only ONNX Runtime has

Value = str  # the name of a graph input or of a node's output


@contextmanager
def open_weights(path: Path, model_type: ModelType) -> Iterator[Any]:
    """Open a safetensors file. A `KeyError` inside the block means that the file is not of `model_type`."""
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except SafetensorError:
        raise create_damaged_file_error(path) from None
    except KeyError:
        raise InputError(model_type.mismatch_message, path) from None


class GraphBuilder:
    """Accumulates nodes. Each `add_` method returns the output of the last node that it adds."""

    def __init__(self, weights_file: Any, stored_names: dict[str, str], *, int8: bool) -> None:
        """`stored_names` maps the tensor names that the caller uses to those in `weights_file`."""
        self._weights_file = weights_file
        self._stored_names = stored_names
        self._int8 = int8
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._value_names = map(str, count())

    def read_weight(self, name: str) -> np.ndarray:
        """Return a tensor as float32. NumPy knows bfloat16 only because `onnx` has been imported."""
        return self._weights_file.get_tensor(self._stored_names[name]).astype(np.float32)

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Add one operator. Any of `inputs` that is not a `Value` becomes a constant."""
        names = [value if isinstance(value, str) else self._add_constant(np.asarray(value)) for value in inputs]
        output = next(self._value_names)
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_split(self, x: Value, part_count: int) -> list[Value]:
        """Split the last axis of `x` into equal parts."""
        outputs = [f"{x}.{index}" for index in range(part_count)]
        self._nodes.append(helper.make_node("Split", [x], outputs, axis=-1, num_outputs=part_count))
        return outputs

    def add_matmul(self, x: Value, weights: np.ndarray) -> Value:
        """Multiply `x` by `weights`, (inputs, outputs). In int8 this is two to three times as fast."""
        node = self.add_node
        if not self._int8:
            return node("MatMul", x, weights)
        weight_scales = np.abs(weights).max(axis=0).clip(1e-10) / _MAX_INT8_WEIGHT
        quantized_weights = np.rint(weights / weight_scales).astype(np.int8)
        # Each frame has its own scale, so that no recording's result depends on the others in its batch.
        peaks = node("Max", node("ReduceMax", x, [-1]), node("Neg", node("ReduceMin", x, [-1])), 1e-10)
        input_scale = 1 / 127
        zero_point = np.uint8(128)
        quantized = node("QuantizeLinear", node("Div", x, peaks), input_scale, zero_point)
        inputs = quantized, quantized_weights, input_scale, weight_scales, zero_point
        return node("Mul", node("MatMulIntegerToFloat", *inputs, domain=_RUNTIME_DOMAIN), peaks)

    def add_embedding_lookup(self, table: np.ndarray, indices: Value) -> Value:
        node = self.add_node
        if not self._int8:
            return node("Gather", table, indices)
        scales = np.abs(table).max(axis=1, keepdims=True) / 127
        rows = node("Gather", np.rint(table / scales).astype(np.int8), indices)
        return node("Mul", node("Cast", rows, to=TensorProto.FLOAT), node("Gather", scales, indices))

    def add_layer_norm(self, x: Value, name: str) -> Value:
        scale = self.read_weight(f"{name}.weight")
        return self.add_node("LayerNormalization", x, scale, self.read_weight(f"{name}.bias"))

    def add_attention(self, query: Value, key: Value, value: Value, head_count: int, mask: Value | None) -> Value:
        """Add multi-head attention, without its projections. `mask` is added to the attention scores."""
        optional_inputs = ("", "", mask) if mask else ()
        inputs = query, key, value, *optional_inputs
        return self.add_node("MultiHeadAttention", *inputs, num_heads=head_count, domain=_RUNTIME_DOMAIN)

    def serialize(self, inputs: Sequence[Value], outputs: Sequence[Value], int_inputs: Sequence[Value] = ()) -> bytes:
        """Return the ONNX model. `inputs` and `outputs` are float32, and `int_inputs` are int64."""
        input_infos = _describe_values(inputs, TensorProto.FLOAT) + _describe_values(int_inputs, TensorProto.INT64)
        output_infos = _describe_values(outputs, TensorProto.FLOAT)
        graph = helper.make_graph(self._nodes, "asr", input_infos, output_infos, self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

    def _add_constant(self, array: np.ndarray) -> Value:
        name = next(self._value_names)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _describe_values(values: Sequence[Value], element_type: int) -> list[Any]:
    return [helper.make_tensor_value_info(value, element_type, None) for value in values]
