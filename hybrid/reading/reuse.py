"""Reading once what several targets of one cohort have in common."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_results: ContextVar[dict[Hashable, Any] | None] = ContextVar("results", default=None)


@contextmanager
def reusing(results: dict[Hashable, Any]) -> Iterator[None]:
    token = _results.set(results)
    try:
        yield
    finally:
        _results.reset(token)


def once(what: Hashable, read: Callable[[], T]) -> T:
    """Call `read`, unless its result is among those that are being reused."""
    if (results := _results.get()) is None:
        return read()
    if what not in results:
        results[what] = read()
    return results[what]
