"""Messages for a terminal."""

import re
import sys
from collections.abc import Mapping
from contextvars import ContextVar

from tqdm import tqdm

from hybrid.notices import Notice

# The flag of each option that the running command has one for.
FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)

_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}


def duration(seconds: float) -> str:
    """Give a time to two digits, in the largest unit that it has at least two of."""
    name, unit = next(((n, u) for n, u in _UNITS.items() if seconds >= 2 * u), ("seconds", 1))
    return f"{max(float(f'{seconds / unit:.2g}'), 2):,.0f} {name}"


def printable(text: str) -> str:
    """Escape line breaks, and every other character that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def aligned(table: list[list[str]]) -> list[str]:
    """Lay a table out as lines for a terminal. Its first row is the header."""
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def with_flags(message: str) -> str:
    """Replace each `key` that names an option with the running command's flag for it."""
    flags = FLAGS.get() or {}
    return re.sub(r"`(\w+(?: = false)?)`", lambda key: flags.get(key[1], key[0]), message)


def tell(message: str) -> None:
    tqdm.write(printable(with_flags(message)), file=sys.stderr)  # above any bar of progress


def show(notice: Notice) -> None:
    tell(notice.text)
