"""A SIMD register as a numba type. LLVM maps it to whatever instructions the processor has.

Explicit vectors fix the order of every sum, so a trial's result depends on nothing but the trial.
Nothing here checks bounds: matrices come from `layout.matrix`, which pads their rows.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
LINE = 64  # bytes in a cache line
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
    return emit_call(builder, "fmuladd", a, b, c)


def emit_fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduce the lanes to one scalar by halves."""
    width = LANES
    while width > 1:
        width //= 2
        kind = ir.VectorType(INT32, width)
        halves = (ir.Constant(kind, list(range(start, start + width))) for start in (0, width))
        vector = combine(*(builder.shuffle_vector(vector, vector, half) for half in halves))
    return builder.extract_element(vector, INT32(0))


def _emit_exchange(builder: Any, a: Any, b: Any, size: int) -> tuple[Any, Any]:
    """Swap every second run of `size` lanes in `a` with the run before it in `b`."""
    lower = [n + (LANES - size if n & size else 0) for n in range(LANES)]
    masks = (ir.Constant(ir.VectorType(INT32, LANES), [n + s for n in lower]) for s in (0, size))
    return tuple(builder.shuffle_vector(a, b, mask) for mask in masks)


def emit_sums(builder: Any, vectors: list[Any]) -> list[Any]:
    """Each vector's sum. Folding them into one another takes a third of the instructions."""
    if len(vectors) > LANES:
        return emit_sums(builder, vectors[:LANES]) + emit_sums(builder, vectors[LANES:])
    lanes = [0] * len(vectors)
    for level in range(1, LANES.bit_length()):
        size, pairs = LANES >> level, zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [builder.fadd(*_emit_exchange(builder, a, b, size)) for a, b in pairs]
        lanes = [lane + size * (n >> level - 1 & 1) for n, lane in enumerate(lanes)]
    return [builder.extract_element(vectors[0], INT32(lane)) for lane in lanes]


def emit_address(context: Any, builder: Any, kind: Any, matrix: Any, *place: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, list(place))


def emit_row_address(context: Any, builder: Any, kind: Any, matrix: Any, *place: Any) -> Any:
    """The same for a matrix whose rows are contiguous, as those of any vector's matrix are."""
    start = emit_address(context, builder, kind, matrix, *place[:-1], place[-1].type(0))
    return builder.gep(start, [place[-1]])


def emit_prefetch(builder: Any, address: Any) -> None:
    """Into the second-level cache. The address needn't be valid."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    builder.call(function, [pointer, INT32(0), INT32(2), INT32(1)])


def emit_load(builder: Any, address: Any, kind: ir.VectorType) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def bits_of(kind: ir.VectorType) -> int:
    return 32 if isinstance(kind.element, ir.FloatType) else 64


def emit_call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    declared = ir.FunctionType(kind, [kind] * len(vectors))
    symbol = f"llvm.{name}.v{LANES}f{bits_of(kind)}"
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, symbol), vectors)


def emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger of each pair; NaN in `b` is passed on."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair; NaN in `b` is passed on."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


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
                vectors[n], vectors[n + size] = _emit_exchange(
                    builder, vectors[n], vectors[n + size], size
                )
        for n, vector in enumerate(vectors):
            row = builder.add(left, left.type(n))
            with has_row(target, row):
                emit_store(
                    builder, emit_row_address(context, builder, out, target, row, top), vector
                )

    return types.none(out, source, types.intp, types.intp), generate
