"""Data sets by name, from a file or a folder, or from a DataFrame."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from hybrid.checks.loaded import checked
from hybrid.errors import InputError, inside, suggestion
from hybrid.notices import collected
from hybrid.reading.assemble import assemble
from hybrid.reading.built_in import benchmarks
from hybrid.reading.built_in.digits import digit_bags
from hybrid.reading.dataset import Dataset
from hybrid.reading.given_splits import with_given_splits
from hybrid.reading.labels import in_model_s_order
from hybrid.reading.options import PATH_OPTIONS, ReadOptions
from hybrid.samples.files.location import Bucket, is_address, without_query

_DIGITS = re.compile(r"digits(?:-(\d))?")
BUILT_IN = ("digits", *benchmarks.NAMES)
_FOR_BUILT_IN = {
    "split_files",
    "drop_overlap",
    "group_copies",
    "in_memory",
    "allow_shift",
    "trust_columns",
    "expected",
}


def is_built_in(source: str) -> bool:
    return source.lower() in benchmarks.NAMES or bool(_DIGITS.fullmatch(source.lower()))


def load_dataset(
    source: Any, data_dir: str | os.PathLike[str] | None = None, **options: Any
) -> Dataset:
    """Load a built-in set by name, a file or a folder by path, or a DataFrame.

    `options` are the fields of ReadOptions. A name wins over a file of that name: write ./fox.
    """
    return _load(source, data_dir, options, survey=True)


def outline_dataset(
    source: Any, data_dir: str | os.PathLike[str] | None = None, **options: Any
) -> Dataset:
    """`load_dataset`, but of a folder that stays on disk only the headers are read."""
    return _load(source, data_dir, options, survey=False)


def _load(
    source: Any, data_dir: str | os.PathLike[str] | None, options: dict[str, Any], survey: bool
) -> Dataset:
    for key in PATH_OPTIONS:
        if isinstance(options.get(key), os.PathLike):
            options[key] = os.fspath(options[key])
    with collected(pass_on=True) as notices:
        data = _from_source(source, data_dir, ReadOptions.parse(options), survey)
    return data.with_notices(notices)


def _from_source(
    source: Any, data_dir: str | os.PathLike[str] | None, options: ReadOptions, survey: bool
) -> Dataset:
    if not isinstance(source, str | os.PathLike):
        return _read(source, options, survey)
    if isinstance(source, str) and is_built_in(source):
        data = _load_built_in(source.lower(), Path(data_dir) if data_dir else None, options)
        return with_given_splits(checked(data, options), options)
    place, shown = _located(source), without_query(source)
    try:
        with inside(shown):
            return _read(place, options, survey)
    except OSError as error:
        remedy = "the address and the credentials" if is_address(source) else "the file"
        raise InputError(f"{shown} can't be read: {error}. Check {remedy}.") from None


def _read(source: Any, options: ReadOptions, survey: bool) -> Dataset:
    from hybrid.reading.formats.formats import read_any

    raw = read_any(source, options)
    return with_given_splits(checked(assemble(raw, options, survey=survey), options, raw), options)


def _located(source: str | os.PathLike[str]) -> Path | Bucket:
    if is_address(source):
        return Bucket(str(source))
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(
            f"{str(source)!r} is neither a file, a folder nor a built-in data set."
            f"{suggestion(path.name, BUILT_IN)} The built-in ones are: {', '.join(BUILT_IN)}."
        )
    return path


def _load_built_in(name: str, data_dir: Path | None, options: ReadOptions) -> Dataset:
    if options.is_of_classes:
        options = options.model_copy(update={"task": None})
    if given := options.model_dump(exclude_defaults=True, exclude=_FOR_BUILT_IN):
        raise InputError(f"{', '.join(given)} can't be set for the built-in set {name}. Remove it.")
    if digits := _DIGITS.fullmatch(name):
        data = digit_bags(int(digits[1] or 9))
        if options.expected and options.expected.classes:
            labels, classes = in_model_s_order(data.labels, data.classes, options.expected.classes)
            return replace(data, labels=labels, classes=classes)
        return data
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
