"""The one way to tell the user a fact: what was understood, mended or left out.

A notice never excuses a wrong number. What would give one is mended, or raises InputError.
Unless something listens, a notice is a Python warning.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Notice(UserWarning):
    """A notice tells what was understood, mended or left out. Python shows it as a warning.

    Parameters
    ----------
    text : str
        The message.
    is_caution : bool, default False
        Whether it limits what a score means. A caution is shown wherever the score is.
    """

    def __init__(self, text: str, is_caution: bool = False) -> None:
        super().__init__(text)
        self.text, self.is_caution = text, is_caution


Listener = Callable[[Notice], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_SHOWN: dict[Any, Any] = {}  # by which `warnings` shows each notice once


def notify(text: str, is_caution: bool = False) -> None:
    _current()(Notice(text, is_caution))


def _current() -> Listener:
    return _listener.get() or _warn


def _warn(notice: Notice) -> None:
    """A line of our code would tell the user nothing, so none is shown."""
    warnings.warn_explicit(notice, Notice, "hybrid-mil", 0, __name__, _SHOWN)


@contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    """Send the block's notices to `listener`, and to nothing else."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def collected(pass_on: bool = False) -> Iterator[list[Notice]]:
    """Give a list that fills with the block's different notices, and perhaps pass them on."""
    notices, outer = list[Notice](), _current()

    def keep(notice: Notice) -> None:
        if all(notice.text != earlier.text for earlier in notices):
            notices.append(notice)
            if pass_on:
                outer(notice)

    with heard_by(keep):
        yield notices


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put `subject` before the text of each of the block's notices."""
    outer = _current()
    with heard_by(lambda notice: outer(Notice(f"{subject}: {notice.text}", notice.is_caution))):
        yield
