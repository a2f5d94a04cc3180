"""A recorded list of calls to kernels, which is played without returning to Python.

A step is put together in Python, once, from small kernels. Each kernel is compiled alone, so a
study pays for the pieces that it uses and never for their combinations.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import groupby
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic

from hybrid.engines.kernels.jit import cached_entry, compiled
from hybrid.types import Array

_WORD = ir.IntType(64)


class Call(NamedTuple):
    """A kernel takes arrays, numbers and compiled functions. Any other function runs in Python."""

    function: Callable[..., None]
    arguments: tuple[Any, ...]


class Tape:
    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls  # which keeps their arrays alive

    def play(self, times: int = 1) -> None:
        if len(self._parts) == 1 and isinstance(self._parts[0], _Stretch):
            self._parts[0](times)
            return
        for _ in range(times):
            for part in self._parts:
                part()

    @cached_property
    def _parts(self) -> list[Callable[[], None]]:
        parts: list[Callable[[], None]] = []
        for is_kernel, group in groupby(self.calls, lambda c: isinstance(c.function, Dispatcher)):
            calls = list(group)
            parts += [_Stretch(calls)] if is_kernel else map(_in_python, calls)
        return parts


def _in_python(call: Call) -> Callable[[], None]:
    return lambda: call.function(*call.arguments)


class _Stretch:
    """Kernels in a row, as words: for each, its length in words, its address and its arguments."""

    def __init__(self, calls: list[Call]) -> None:
        words = []
        for call in calls:
            entry, packed = _packed(call)
            words += [len(packed) + 2, entry.address, *packed]
        self.words = np.array(words, np.int64)
        entry, packed = _packed(Call(_play, (self.words, 1)))
        self.player, self.arguments = entry.ctypes, (ctypes.c_int64 * len(packed))(*packed)

    def __call__(self, times: int = 1) -> None:
        self.arguments[-1] = times
        self.player(self.arguments)


@intrinsic
def _jump(typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()])
        pointer = builder.inttoptr(values[1], _WORD.as_pointer())
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), [pointer])

    return types.none(types.int64, types.int64), generate


@compiled
def _play(words: Array, times: int) -> None:
    for _ in range(times):
        place = 0
        while place < len(words):
            _jump(words[place + 1], np.int64(words.ctypes.data) + 8 * (place + 2))
            place += words[place]


def _packed(call: Call) -> tuple[Any, list[int]]:
    """The kernel's entry for arguments of these kinds, and the arguments as words."""
    kinds: list[Any] = []
    words: list[int] = []
    for argument in call.arguments:
        if isinstance(argument, np.ndarray):
            kinds.append((argument.dtype, argument.ndim))
            words += argument.ctypes.data, *argument.shape, *argument.strides
        elif isinstance(argument, Dispatcher):
            kinds.append(argument)
        elif isinstance(argument, float):
            kinds.append(float)
            words += struct.unpack("q", struct.pack("d", argument))
        else:
            kinds.append(int)
            words.append(argument.__index__())
    return _entry(call.function, *kinds), words


def _template(words: Any) -> None:
    kernel(*unpacked(words))  # type: ignore[name-defined]  # noqa: F821


@cache
def _entry(kernel: Any, *kinds: Any) -> Any:
    """A C function that reads the arguments from their words and calls the kernel."""
    typed = types.Tuple([_numba_type(kind) for kind in kinds])

    @intrinsic
    def unpacked(typing: Any, pointer: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            words = (builder.load(builder.gep(values[0], [_WORD(n)])) for n in range(1 << 16))
            arguments = [_emit_argument(context, builder, kind, words) for kind in typed]
            return context.make_tuple(builder, typed, arguments)

        return typed(pointer), generate

    # They are its globals, as numba can't cache a closure over compiled functions.
    function = FunctionType(
        _template.__code__, globals() | {"kernel": kernel, "unpacked": unpacked}
    )
    names = (f"{k[0].char}{k[1]}" if isinstance(k, tuple) else k.__name__ for k in kinds)
    module = kernel.__module__.rpartition(".")[2]
    return cached_entry(function, "_".join([module, kernel.__name__, *names]))


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return types.Array(from_dtype(kind[0]), kind[1], "A")
    return {float: types.float64, int: types.int64}.get(kind) or types.Dispatcher(kind)


def _emit_argument(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.Dispatcher):
        return context.get_dummy_value()
    if not isinstance(kind, types.Array):
        return builder.bitcast(next(words), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(next(words), array.data.type)
    shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
    itemsize = _WORD(kind.dtype.bitwidth // 8)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return array._getvalue()
