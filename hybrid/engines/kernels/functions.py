"""Elementary functions of a SIMD register, accurate to a few last places in either precision."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from hybrid.engines.kernels.instructions import (
    LANES,
    bits_of,
    constant,
    emit_call,
    emit_fma,
    emit_maximum,
    emit_minimum,
)
from hybrid.engines.kernels.simd import lanewise

_TAIL_END, _TAIL_KNEE = 9.0, 4.0  # beyond the end, the normal tail is below float64's last place


def _emit_polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    result = constant(x.type, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = emit_fma(builder, result, x, constant(x.type, coefficient))
    return result


def _emit_exp_parts(builder: Any, x: Any) -> tuple[Any, Any]:
    """Return (2ⁿ, eʳ − 1) for x = n·ln 2 + r. x must be within the exponent's range."""
    kind, bits = x.type, bits_of(x.type)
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
    series = _emit_polynomial(builder, r, [1 / math.factorial(k) for k in range(2, degree + 1)])
    return builder.bitcast(power, kind), emit_fma(builder, series, builder.fmul(r, r), r)


def _emit_exp(builder: Any, x: Any) -> Any:
    """eˣ for x below 88. Far below zero it gives the smallest normal number's order, not 0."""
    floor = constant(x.type, -87.0 if bits_of(x.type) == 32 else -708.0)
    power, rest = _emit_exp_parts(builder, emit_maximum(builder, floor, x))
    return emit_fma(builder, power, rest, power)


def _emit_expm1(builder: Any, x: Any) -> Any:
    """eˣ − 1, for x within ±87."""
    power, rest = _emit_exp_parts(builder, x)
    return emit_fma(builder, power, rest, builder.fsub(power, constant(x.type, 1.0)))


def _emit_tanh(builder: Any, x: Any) -> Any:
    """tanh |x| = t / (t + 2) with t = e^(2|x|) − 1, which is accurate near zero too."""
    kind = x.type
    size = emit_minimum(builder, constant(kind, 20.0), emit_call(builder, "fabs", x))
    t = _emit_expm1(builder, builder.fadd(size, size))
    ratio = builder.fdiv(t, builder.fadd(t, constant(kind, 2.0)))
    return emit_call(builder, "copysign", ratio, x)


def _emit_log(builder: Any, x: Any) -> Any:
    """For positive, normal x = 2ⁿ·m with m near 1: n·ln 2 + 2·artanh((m − 1) / (m + 1))."""
    kind, bits = x.type, bits_of(x.type)
    mantissa, terms = (23, 5) if bits == 32 else (52, 11)
    integers = ir.VectorType(ir.IntType(bits), LANES)
    raw, root = (builder.bitcast(value, integers) for value in (x, constant(kind, math.sqrt(0.5))))
    n = builder.ashr(builder.sub(raw, root), constant(integers, mantissa))
    m = builder.bitcast(builder.sub(raw, builder.shl(n, constant(integers, mantissa))), kind)
    s = builder.fdiv(builder.fsub(m, constant(kind, 1.0)), builder.fadd(m, constant(kind, 1.0)))
    series = _emit_polynomial(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(terms)])
    whole = builder.fmul(builder.sitofp(n, kind), constant(kind, math.log(2)))
    # x − x is zero, unless x is NaN or infinite.
    return emit_fma(builder, s, series, builder.fadd(whole, builder.fsub(x, x)))


def _emit_scaled_tail(builder: Any, x: Any) -> Any:
    """Φ(−|x|)·exp(x²/2), as a polynomial in 1 / (|x| + knee), in which it is nearly straight."""
    kind, ends = x.type, (1 / (_TAIL_END + _TAIL_KNEE), 1 / _TAIL_KNEE)

    @np.vectorize
    def exact(inverse: float) -> float:
        z = (1 / inverse - _TAIL_KNEE) / math.sqrt(2)
        return 0.5 * math.erfc(z) * math.exp(z * z)

    fit = np.polynomial.Chebyshev.interpolate(exact, 9 if bits_of(kind) == 32 else 18, ends)
    offset, factor = map(float, fit.mapparms())
    size = emit_minimum(builder, constant(kind, _TAIL_END), emit_call(builder, "fabs", x))
    scaled = builder.fdiv(constant(kind, factor), builder.fadd(size, constant(kind, _TAIL_KNEE)))
    place = builder.fadd(scaled, constant(kind, offset))
    return _emit_polynomial(builder, place, np.polynomial.chebyshev.cheb2poly(fit.coef).tolist())


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    return lanewise(_emit_exp, x)


@intrinsic
def expm1(typing: Any, x: Any) -> Any:
    return lanewise(_emit_expm1, x)


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    return lanewise(_emit_tanh, x)


@intrinsic
def log(typing: Any, x: Any) -> Any:
    return lanewise(_emit_log, x)


@intrinsic
def scaled_tail(typing: Any, x: Any) -> Any:
    return lanewise(_emit_scaled_tail, x)
