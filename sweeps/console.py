"""Messages for a terminal."""

import re
import sys
from collections.abc import Mapping
from contextvars import ContextVar

from tqdm import tqdm

from hybrid.notices import Notice

# The flag of each option that the running command has one for.
FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)

_UNITS = ((2 * 86400, 86400, "days"), (2 * 3600, 3600, "hours"), (120, 60, "minutes"))


def duration(seconds: float) -> str:
    unit, name = next(((u, n) for least, u, n in _UNITS if seconds >= least), (1, "seconds"))
    return f"{max(float(f'{seconds / unit:.2g}'), 2):,.0f} {name}"


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.splitlines()))


def aligned(table: list[list[str]]) -> list[str]:
    """Lines for a terminal. The first row is the header."""
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def with_flags(message: str) -> str:
    """The library names an option as `key`. On the command line that is a flag."""
    flags = FLAGS.get() or {}
    return re.sub(r"`(\w+(?: = false)?)`", lambda found: flags.get(found[1], found[0]), message)


def tell(message: str) -> None:
    tqdm.write(printable(with_flags(message)), file=sys.stderr)  # above any bar of progress


def show(notice: Notice) -> None:
    tell(notice.text)
