"""The package's errors, and help with wording them.

A message names an option as `key`, in backticks. The command line shows its flag instead.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The input is wrong. The message names the cause and the remedy."""

    details = ""  # further lines: the traceback of a plug-in's own exception


class NoRoomError(InputError):
    """A disk is full. It is caught as bad input is, but the command line tells the two apart."""


class NewerFormatError(InputError):
    """A later release wrote a file. It is whole, so it must never be set aside as damaged."""


class DamagedFileError(Exception):
    """A file in a store's results/ is not a whole results file. The message says how."""


class RunError(RuntimeError):
    """A run can't go on, through no fault of the input. The message names the remedy."""


@contextmanager
def inside(place: object) -> Iterator[None]:
    """Put `place` before the message of an InputError that is raised in the block."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first names and count the others, as in "'a', 'b' and 3 more"."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean …?" with the closest known name, or "" if none is close."""
    close = get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
