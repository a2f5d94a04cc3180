"""Emit LLVM's instructions on vectors. LLVM maps them to whatever the processor has."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
LINE = 64  # bytes in a cache line
INT32 = ir.IntType(32)


def vector_type(dtype: Any) -> ir.VectorType:
    return ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), LANES)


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


def emit_exchange(builder: Any, a: Any, b: Any, size: int) -> tuple[Any, Any]:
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
        vectors = [builder.fadd(*emit_exchange(builder, a, b, size)) for a, b in pairs]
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
