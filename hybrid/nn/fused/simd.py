"""A SIMD register as a numba type. LLVM maps it to whatever instructions the processor has.

Explicit vectors fix the order of every sum, so a trial's result depends on nothing but the trial.
Nothing here checks bounds: matrices come from `layout.matrix`, which pads their rows.
"""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


def vector_type(dtype: Any) -> ir.VectorType:
    return ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), LANES)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector_type(vector.dtype))


# Helpers that emit LLVM instructions.


def constant(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [value] * LANES)


def emit_splat(builder: Any, scalar: Any) -> Any:
    undefined = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(undefined, scalar, INT32(0))
    return builder.shuffle_vector(first, undefined, constant(ir.VectorType(INT32, LANES), 0))


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _emit_call(builder, "fmuladd", a, b, c)


def emit_fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduce the lanes to one scalar by halves."""
    width = LANES
    while width > 1:
        width //= 2
        kind = ir.VectorType(INT32, width)
        halves = (ir.Constant(kind, list(range(start, start + width))) for start in (0, width))
        vector = combine(*(builder.shuffle_vector(vector, vector, half) for half in halves))
    return builder.extract_element(vector, INT32(0))


def emit_address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column])


def emit_load(builder: Any, address: Any, kind: ir.VectorType) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _bits(kind: ir.VectorType) -> int:
    return 32 if isinstance(kind.element, ir.FloatType) else 64


def _emit_call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    declared = ir.FunctionType(kind, [kind] * len(vectors))
    symbol = f"llvm.{name}.v{LANES}f{_bits(kind)}"
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, symbol), vectors)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger of each pair; NaN in `b` is passed on."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_exp_parts(builder: Any, x: Any) -> tuple[Any, Any]:
    """Return (2ⁿ, eʳ − 1) for x = n·ln 2 + r. x must be within the exponent's range."""
    kind, bits = x.type, _bits(x.type)
    mantissa, bias, degree = (23, 127, 7) if bits == 32 else (52, 1023, 13)
    integers = ir.VectorType(ir.IntType(bits), LANES)
    # Adding 1.5·2^mantissa rounds to an integer and leaves it in the low bits.
    shift = constant(kind, 1.5 * 2**mantissa + bias)
    shifted = emit_fma(builder, x, constant(kind, 1 / math.log(2)), shift)
    n = builder.fsub(shifted, shift)
    power = builder.shl(builder.bitcast(shifted, integers), constant(integers, mantissa))
    # ln 2 in two parts keeps r exact.
    high = float(np.float16(math.log(2)))
    r = emit_fma(builder, n, constant(kind, -high), x)
    r = emit_fma(builder, n, constant(kind, float(Decimal(high) - Decimal(2).ln())), r)
    series = constant(kind, 1 / math.factorial(degree))
    for order in range(degree - 1, 1, -1):
        series = emit_fma(builder, series, r, constant(kind, 1 / math.factorial(order)))
    return builder.bitcast(power, kind), emit_fma(builder, series, builder.fmul(r, r), r)


def _emit_exp(builder: Any, x: Any) -> Any:
    """eˣ for x below 88. Far below zero it gives the smallest normal number's order, not 0."""
    floor = constant(x.type, -87.0 if _bits(x.type) == 32 else -708.0)
    power, rest = _emit_exp_parts(builder, _emit_maximum(builder, floor, x))
    return emit_fma(builder, power, rest, power)


def _emit_tanh(builder: Any, x: Any) -> Any:
    """tanh |x| = t / (t + 2) with t = e^(2|x|) − 1, which is accurate near zero too."""
    kind = x.type
    size, cap = _emit_call(builder, "fabs", x), constant(kind, 20.0)
    size = builder.select(builder.fcmp_ordered("<", cap, size), cap, size)
    power, rest = _emit_exp_parts(builder, builder.fadd(size, size))
    t = emit_fma(builder, power, rest, builder.fsub(power, constant(kind, 1.0)))
    ratio = builder.fdiv(t, builder.fadd(t, constant(kind, 2.0)))
    return _emit_call(builder, "copysign", ratio, x)


# Operations for kernels. A scalar operand stands for a vector filled with it.


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    dtype = signature.return_type.dtype
    return [
        value
        if isinstance(kind, Vector)
        else emit_splat(builder, context.cast(builder, value, kind, dtype))
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _vector_among(*kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature, values))

    vector = _vector_among(*kinds)
    return vector and (vector(*kinds), generate)


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda context: lambda a, b: _vector_among(a, b))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_as_vectors(context, builder, signature, values))

    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = emit_address(context, builder, matrix, *values)
        return emit_load(builder, address, vector_type(matrix.dtype))

    return Vector(matrix.dtype)(matrix, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, emit_address(context, builder, matrix, *values[:3]), values[3])

    return types.none(matrix, types.intp, types.intp, Vector(matrix.dtype)), generate


@intrinsic
def filled(typing: Any, like: Any, value: Any) -> Any:
    """A vector of one value, with the precision of the matrix `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_splat(builder, values[1])

    return Vector(like.dtype)(like, like.dtype), generate


@intrinsic
def first(typing: Any, count: Any, vector: Any, other: Any) -> Any:
    """The first `count` lanes of `vector`, and `other` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(INT32, LANES), list(range(LANES)))
        inside = builder.icmp_signed("<", lanes, emit_splat(builder, values[0]))
        return builder.select(inside, values[1], emit_splat(builder, values[2]))

    return vector(types.int32, vector, vector.dtype), generate


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_fold(builder, values[0], builder.fadd)

    return vector.dtype(vector), generate


@intrinsic
def lane_max(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_fold(builder, values[0], lambda a, b: _emit_maximum(builder, a, b))

    return vector.dtype(vector), generate


@intrinsic
def where_equal(typing: Any, a: Any, b: Any, value: Any) -> Any:
    """`value` in the lanes where a = b, and zero elsewhere."""

    def emit(builder: Any, a: Any, b: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", a, b), value, constant(a.type, 0.0))

    return _lanewise(emit, a, b, value)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise(emit_fma, a, b, c)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(_emit_maximum, a, b)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _lanewise(lambda builder, vector: _emit_call(builder, "sqrt", vector), x)


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    return _lanewise(_emit_exp, x)


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    return _lanewise(_emit_tanh, x)
