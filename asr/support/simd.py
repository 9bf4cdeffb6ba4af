"""A SIMD vector of 16 float32 values that a kernel keeps in registers. Each element usually belongs to one frame.

Numba's auto-vectorizer keeps such accumulators in memory, which scores Gaussians several times more slowly. The body
of each intrinsic is its NumPy reference implementation. In a kernel it is replaced by the LLVM instructions that its
decorator names, on whichever vector registers the CPU has. `+`, `-`, `*` and `/` are elementwise.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from asr.support.compiled import kernel

SIMD_WIDTH = 16

_INT32 = ir.IntType(32)
_FLOAT32 = ir.FloatType()
_INT_VECTOR = ir.VectorType(_INT32, SIMD_WIDTH)
_FLOAT_VECTOR = ir.VectorType(_FLOAT32, SIMD_WIDTH)
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127


class _VectorType(types.Type):
    pass


register_model(_VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, _FLOAT_VECTOR))
_VECTOR = _VectorType("simd_vector")
_ARRAY = types.Array  # as a parameter type, any C-contiguous float32 array


def _define_intrinsic(return_type: Any, parameter_types: tuple, emit: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return a decorator that makes kernels compile a function to the instructions of `emit(builder, *arguments)`."""

    def register_intrinsic(function: Any) -> Any:
        # Numba inspects the typer's signature, so it must have exactly as many parameters as `function`.
        infer = partial(_infer_signature, return_type, parameter_types)
        typers = lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c)
        type_callable(function)(lambda _: typers[len(parameter_types) - 1])
        lower_builtin(function, *parameter_types)(partial(_lower_call, emit))
        return function

    return register_intrinsic


def _infer_signature(return_type: Any, parameter_types: tuple, *argument_types: Any) -> Any:
    """Return the Numba signature of a call with `argument_types`, or None if they do not match `parameter_types`."""
    type_pairs = list(zip(parameter_types, argument_types, strict=True))
    for expected, actual in type_pairs:
        if expected is _ARRAY and not (actual.dtype == types.float32 and actual.layout == "C"):
            return None
        if expected is _VECTOR and actual != _VECTOR:
            return None
    return return_type(*(actual if expected is _ARRAY else expected for expected, actual in type_pairs))


def _lower_call(emit: Callable[..., Any], context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Call `emit`, passing a leading array argument as a pointer to vectors."""
    if isinstance(signature.args[0], _ARRAY):
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        arguments = [builder.bitcast(data, _FLOAT_VECTOR.as_pointer()), *arguments[1:]]
    return emit(builder, *arguments)


# These instructions set no fast-math flags, so they inherit the kernel's, which allow fused multiply-add.
_define_intrinsic(_VECTOR, (_VECTOR, _VECTOR), ir.IRBuilder.fadd)(operator.add)
_define_intrinsic(_VECTOR, (_VECTOR, _VECTOR), ir.IRBuilder.fsub)(operator.sub)
_define_intrinsic(_VECTOR, (_VECTOR, _VECTOR), ir.IRBuilder.fmul)(operator.mul)
_define_intrinsic(_VECTOR, (_VECTOR, _VECTOR), ir.IRBuilder.fdiv)(operator.truediv)


def _emit_load(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(builder.gep(pointer, [index]), align=4)


@_define_intrinsic(_VECTOR, (_ARRAY, types.intp), _emit_load)
def load_vector(array: np.ndarray, index: Any) -> Any:
    return array.reshape(-1, SIMD_WIDTH)[index].copy()


def _emit_store(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    builder.store(vector, builder.gep(pointer, [index]), align=4)


@_define_intrinsic(types.void, (_ARRAY, types.intp, _VECTOR), _emit_store)
def store_vector(array: np.ndarray, index: Any, vector: Any) -> None:
    array.reshape(-1, SIMD_WIDTH)[index] = vector


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(_FLOAT_VECTOR(None), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, _INT_VECTOR(None))


@_define_intrinsic(_VECTOR, (types.float32,), _emit_broadcast)
def broadcast(scalar: float) -> Any:
    return np.full(SIMD_WIDTH, scalar, np.float32)


def _emit_maximum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@_define_intrinsic(_VECTOR, (_VECTOR, _VECTOR), _emit_maximum)
def maximum(x: Any, y: Any) -> Any:
    return np.where(x > y, x, y)


def _emit_reduce_sum(builder: Any, x: Any) -> Any:
    function_type = ir.FunctionType(_FLOAT32, [_FLOAT32, _FLOAT_VECTOR])
    intrinsic = builder.module.declare_intrinsic(f"llvm.vector.reduce.fadd.v{SIMD_WIDTH}f32", fnty=function_type)
    return builder.call(intrinsic, [_FLOAT32(0), x], fastmath=("reassoc",))


@_define_intrinsic(types.float32, (_VECTOR,), _emit_reduce_sum)
def reduce_sum(x: Any) -> Any:
    return x.sum()


def _emit_truncate(builder: Any, x: Any) -> Any:
    return builder.sitofp(builder.fptosi(x, _INT_VECTOR), _FLOAT_VECTOR)


@_define_intrinsic(_VECTOR, (_VECTOR,), _emit_truncate)
def _truncate(x: Any) -> Any:
    return np.trunc(x)


def _emit_exp2(builder: Any, exponent: Any) -> Any:
    # Adding 2²³ moves a small integer into the lowest mantissa bits, from where it is shifted into the exponent field.
    biased_exponent = builder.fadd(exponent, _FLOAT_VECTOR(2.0**_MANTISSA_BITS + _EXPONENT_BIAS), flags=["contract"])
    bits = builder.shl(builder.bitcast(biased_exponent, _INT_VECTOR), _INT_VECTOR(_MANTISSA_BITS))
    return builder.bitcast(bits, _FLOAT_VECTOR)


@_define_intrinsic(_VECTOR, (_VECTOR,), _emit_exp2)
def _exp2(integer_exponent: Any) -> Any:
    return np.exp2(integer_exponent)


def _emit_floor_log2(builder: Any, x: Any) -> Any:
    biased_exponent = builder.lshr(builder.bitcast(x, _INT_VECTOR), _INT_VECTOR(_MANTISSA_BITS))
    return builder.sitofp(builder.sub(biased_exponent, _INT_VECTOR(_EXPONENT_BIAS)), _FLOAT_VECTOR)


@_define_intrinsic(_VECTOR, (_VECTOR,), _emit_floor_log2)
def _floor_log2(x: Any) -> Any:
    return np.floor(np.log2(x))


@kernel(inline=True, allocates=False)
def exp(x: Any) -> Any:
    """Return e^x for x ≤ 0, to five significant digits, as 2^exponent times a Taylor series in the remainder r.

    `x` is clamped at -40, so that products of results never become denormal numbers, which are slow.
    """
    x = maximum(x, broadcast(-40))
    exponent = _truncate(x * broadcast(1.442695) - broadcast(0.5))
    r = x - exponent * broadcast(0.6931472)
    series = broadcast(1 / 2) + r * (broadcast(1 / 6) + r * (broadcast(1 / 24) + r * broadcast(1 / 120)))
    return (broadcast(1) + r * (broadcast(1) + r * series)) * _exp2(exponent)


@kernel(inline=True, allocates=False)
def log(x: Any) -> Any:
    """Return the natural logarithm of x > 0, to five decimals, as exponent · log 2 plus the series of 2 artanh(r)."""
    exponent = _floor_log2(x * broadcast(1.4142135))
    scale = _exp2(exponent)
    r = (x - scale) / (x + scale)
    return exponent * broadcast(0.6931472) + r * (broadcast(2) + r * r * (broadcast(2 / 3) + r * r * broadcast(2 / 5)))
