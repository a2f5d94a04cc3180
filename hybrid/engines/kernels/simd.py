"""A SIMD register as a numba type.

Explicit vectors fix the order of every sum, so a trial's result depends on nothing but the trial.
Nothing here checks bounds: matrices come from `layout.matrix`, which pads their rows.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hybrid.engines.kernels.instructions import (
    INT32,
    LANES,
    constant,
    emit_call,
    emit_exchange,
    emit_fma,
    emit_fold,
    emit_load,
    emit_maximum,
    emit_minimum,
    emit_row_address,
    emit_splat,
    emit_store,
    vector_type,
)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector_type(vector.dtype))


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


def lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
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
        address = emit_row_address(context, builder, matrix, *values)
        return emit_load(builder, address, vector_type(matrix.dtype))

    return Vector(matrix.dtype)(matrix, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, emit_row_address(context, builder, matrix, *values[:3]), values[3])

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
def nonzero_lanes(typing: Any, vector: Any) -> Any:
    """A bit for each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        differs = builder.fcmp_unordered("!=", values[0], constant(values[0].type, 0.0))
        return builder.zext(builder.bitcast(differs, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Its place."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_fold(builder, values[0], builder.fadd)

    return vector.dtype(vector), generate


@intrinsic
def lane_max(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_fold(builder, values[0], lambda a, b: emit_maximum(builder, a, b))

    return vector.dtype(vector), generate


@intrinsic
def where_equal(typing: Any, a: Any, b: Any, value: Any) -> Any:
    """`value` in the lanes where a = b, and zero elsewhere."""

    def emit(builder: Any, a: Any, b: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", a, b), value, constant(a.type, 0.0))

    return lanewise(emit, a, b, value)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return lanewise(emit_fma, a, b, c)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return lanewise(emit_maximum, a, b)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return lanewise(lambda builder, vector: emit_call(builder, "sqrt", vector), x)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    return lanewise(emit_minimum, a, b)


@intrinsic
def if_above(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` elsewhere."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return lanewise(emit, a, b, then, otherwise)


@intrinsic
def transpose_tile(typing: Any, out: Any, source: Any, top: Any, left: Any) -> Any:
    """out[left:, top:] = source[top:, left:]ᵀ for one square. Missing rows count as zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (target, origin, top, left), kind = values, vector_type(out.dtype)

        def has_row(matrix: Any, row: Any) -> Any:
            rows = builder.extract_value(context.make_array(out)(context, builder, matrix).shape, 0)
            return builder.if_then(builder.icmp_signed("<", row, rows))

        vectors = []
        for row in (builder.add(top, top.type(n)) for n in range(LANES)):
            vector = cgutils.alloca_once_value(builder, constant(kind, 0.0))
            with has_row(origin, row):
                address = emit_row_address(context, builder, source, origin, row, left)
                builder.store(emit_load(builder, address, kind), vector)
            vectors.append(builder.load(vector))
        for size in (LANES >> n for n in range(1, LANES.bit_length())):
            for n in (n for n in range(LANES) if not n & size):
                vectors[n], vectors[n + size] = emit_exchange(
                    builder, vectors[n], vectors[n + size], size
                )
        for n, vector in enumerate(vectors):
            row = builder.add(left, left.type(n))
            with has_row(target, row):
                emit_store(
                    builder, emit_row_address(context, builder, out, target, row, top), vector
                )

    return types.none(out, source, types.intp, types.intp), generate
