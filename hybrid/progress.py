"""How far long work has come. The library only counts, and a caller may choose to watch."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


@dataclass(eq=False)
class Stage:
    """A stage is one stretch of work, of which `done` out of `total` units are done."""

    title: str
    total: int
    done: int = 0
    ended: bool = False
    started: float = field(default_factory=time.monotonic)

    @property
    def is_under_way(self) -> bool:
        return not self.ended and 0 < self.done < self.total


Watcher = Callable[[Stage], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    """Report the progress of all long work that this thread does within a `with` block.

    Parameters
    ----------
    watcher : callable
        It is called with a `Stage` whenever that begins, advances or ends. A stage has a `title`,
        the amounts `done` and `total`, and the flag `ended`. `Bars()` is a watcher that draws bars.

    Examples
    --------
    >>> with watched(Bars()):
    ...     model.fit(bags, labels)
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def counting(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Open a stage, and give a function to call with each amount of its work that is done."""
    stage, watcher = Stage(title, total), _watcher.get() or (lambda stage: None)

    def advance(amount: int) -> None:
        stage.done += amount
        watcher(stage)

    watcher(stage)
    try:
        yield advance
    finally:
        stage.ended = True
        watcher(stage)


def tracked(title: str, items: Iterable[T], total: int) -> Iterator[T]:
    """Yield the items, and count each as one unit of a stage."""
    with counting(title, total) as advance:
        for item in items:
            yield item
            advance(1)


class Bars:
    """This watcher, for `watched`, draws a bar on standard error for each long stage.

    A stage gets its bar after one second on a terminal, and after five in a log. It takes no
    parameters.
    """

    def __init__(self) -> None:
        self.on_terminal = sys.stderr.isatty()
        self.bars: dict[Stage, tqdm] = {}

    def __call__(self, stage: Stage) -> None:
        bar, patience = self.bars.get(stage), 1 if self.on_terminal else 5
        if bar is not None and stage.ended:
            self.bars.pop(stage).close()
        elif bar is not None:
            bar.update(stage.done - bar.n)
        elif stage.is_under_way and time.monotonic() - stage.started > patience:
            self.bars[stage] = tqdm(
                desc=stage.title,
                total=stage.total,
                initial=stage.done,
                bar_format="{desc} {percentage:3.0f}%|{bar}| {remaining} left",
                mininterval=0.2 if self.on_terminal else 15,
                miniters=1,
                leave=False,
            )


class Activity:
    """This watcher keeps the stages that are open, so that another thread can ask about them."""

    def __init__(self) -> None:
        self.stages: tuple[Stage, ...] = ()

    def __call__(self, stage: Stage) -> None:
        if stage.ended:
            self.stages = tuple(other for other in self.stages if other is not stage)
        elif stage not in self.stages:
            self.stages += (stage,)

    def describe(self) -> tuple[str, float]:
        """Name the outermost stage of several units, with its share done: ("training", 0.35)."""
        stages = [stage for stage in self.stages if stage.total > 1]
        return (stages[0].title.lower(), stages[0].done / stages[0].total) if stages else ("", 0.0)
