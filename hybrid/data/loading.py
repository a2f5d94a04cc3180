"""Data sets by name, from a file or a folder, or from a DataFrame."""

import os
import re
from pathlib import Path
from typing import Any

from hybrid.data.assemble import assemble
from hybrid.data.built_in import benchmarks
from hybrid.data.built_in.digits import digit_bags
from hybrid.data.dataset import Dataset
from hybrid.data.raw import ReadOptions
from hybrid.errors import InputError, inside, suggestion

_DIGITS = re.compile(r"digits(?:-(\d))?")
BUILT_IN = ("digits", *benchmarks.NAMES)


def is_built_in(source: str) -> bool:
    return source.lower() in benchmarks.NAMES or bool(_DIGITS.fullmatch(source.lower()))


def load_dataset(
    source: Any, data_dir: str | os.PathLike[str] | None = None, **options: Any
) -> Dataset:
    """Load a built-in set by name, a file or a folder by path, or a DataFrame.

    `options` are the fields of ReadOptions. A name wins over a file of that name: write ./fox.
    """
    from hybrid.data.readers.formats import read_any

    if isinstance(options.get("labels"), os.PathLike):
        options["labels"] = os.fspath(options["labels"])
    chosen = ReadOptions.parse(options)
    if not isinstance(source, str | os.PathLike):
        return assemble(read_any(source, chosen), chosen)
    if isinstance(source, str) and is_built_in(source):
        return _load_built_in(source.lower(), Path(data_dir) if data_dir else None, chosen)
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(
            f"{str(source)!r} is neither a file, a folder nor a built-in data set."
            f"{suggestion(path.name, BUILT_IN)} The built-in ones are: {', '.join(BUILT_IN)}."
        )
    try:
        with inside(source):
            return assemble(read_any(path, chosen), chosen)
    except OSError as error:
        raise InputError(f"{source} can't be read: {error}. Check the file.") from None


def _load_built_in(name: str, data_dir: Path | None, options: ReadOptions) -> Dataset:
    if given := options.model_dump(exclude_defaults=True):
        raise InputError(f"{', '.join(given)} can't be set for the built-in set {name}. Remove it.")
    if digits := _DIGITS.fullmatch(name):
        return digit_bags(int(digits[1] or 9))
    name = benchmarks.NAMES[name]
    raw = benchmarks.read_benchmark(name, data_dir)
    return assemble(raw, options, benchmarks.CATALOGUE[name]["credit"])


def fetch(name: str, data_dir: str | os.PathLike[str] | None = None) -> Path | None:
    """Make a built-in set available offline, and say where it is. The digits need no file."""
    if not is_built_in(name):
        raise InputError(
            f"{name!r} is no built-in data set.{suggestion(name, BUILT_IN)} "
            f"They are: {', '.join(BUILT_IN)}."
        )
    if name.lower() not in benchmarks.NAMES:
        return None
    return benchmarks.locate(benchmarks.NAMES[name.lower()], Path(data_dir) if data_dir else None)
