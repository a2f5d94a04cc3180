"""Messages for a terminal."""

import re
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar

Tell = Callable[[str], None]

# The flag of each option that the running command has one for.
FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.splitlines()))


def with_flags(message: str) -> str:
    """The library names an option as `key`. On the command line that is a flag."""
    flags = FLAGS.get() or {}
    return re.sub(r"`(\w+)`", lambda found: flags.get(found[1], found[0]), message)


def tell(message: str) -> None:
    print(printable(with_flags(message)), file=sys.stderr)


def silent(message: str) -> None:
    pass
