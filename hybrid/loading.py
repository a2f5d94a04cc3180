"""Data sets by name, from a file or a folder, or from a DataFrame: read, checked and split."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hybrid.checks.loaded import checked
from hybrid.errors import InputError, inside, listing, suggestion
from hybrid.notices import collected, notify
from hybrid.reading.built_in import benchmarks, digits
from hybrid.reading.dataset import Dataset
from hybrid.reading.formats import open_source
from hybrid.reading.given_splits import with_given_splits
from hybrid.reading.infer import infer_recipe
from hybrid.reading.instance_labels import with_instance_labels
from hybrid.reading.options import ReadOptions, with_paths
from hybrid.reading.read import read
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Source
from hybrid.reading.split_files import with_their_targets
from hybrid.samples.files.location import Bucket, is_address, without_query
from hybrid.tasks import DEFAULT_TASK

PathLike = str | os.PathLike[str]

_DIGITS = re.compile(r"digits(?:-(\d))?")
BUILT_IN = ("digits", *benchmarks.NAMES)
_FOR_BUILT_IN = {
    "split_files",
    "coords",
    "drop_overlap",
    "group_copies",
    "in_memory",
    "allow_shift",
    "trust_columns",
}


def is_built_in(source: str) -> bool:
    return source.lower() in benchmarks.NAMES or bool(_DIGITS.fullmatch(source.lower()))


def load_dataset(source: Any, data_dir: PathLike | None = None, **options: Any) -> Dataset:
    """Read a data set, and check it for leaks and wild values.

    Parameters
    ----------
    source : str, path or DataFrame
        A built-in set's name, a file, a folder or an s3:// address of one. A DataFrame has a row
        for each instance. A name wins over a file of that name, so write ./fox for the file.
    data_dir : path, optional
        A folder that holds the built-in sets. The default is $HYBRID_MIL_DATA.
    **options
        The reading options, such as `bag_column` and `labels`. The manual lists them.

    Returns
    -------
    Dataset
        Its `bags` are a sequence of arrays [instance, feature], and its `y` is [bag].

    Raises
    ------
    InputError
        If the data can't be read, or would give a wrong score.
    """
    return load(source, data_dir, options)


def load(
    source: Any,
    data_dir: PathLike | None,
    options: Mapping[str, Any],
    *,
    like: Recipe | None = None,
    has_target: bool = True,
    reads_values: bool = True,
    parts_metadata: bool = False,
) -> Dataset:
    """`load_dataset`, or the same for new data, which is read `like` a model's training data.

    Without `reads_values`, only the headers are read of a folder that stays on disk. With
    `parts_metadata`, which is for settings that pick inputs, or with further inputs, a table's
    columns with one value in each bag are the covariates unless others are named.
    """

    def loaded(hints: Recipe) -> Dataset:
        if not isinstance(source, str | os.PathLike):
            return _finished(_read(source, hints), reads_values)
        if isinstance(source, str) and is_built_in(source):
            return _finished(_built_in(source.lower(), data_dir, hints), reads_values)
        place, shown = _located(source), without_query(source)
        try:
            with inside(shown):
                return _finished(_read(place, hints), reads_values)
        except OSError as error:
            remedy = "the address and the credentials" if is_address(source) else "the file"
            raise InputError(f"{shown} can't be read: {error}. Check {remedy}.") from None

    with collected(pass_on=True) as notices:
        data = loaded(hints := Recipe.of(with_paths(options, os.fspath), like, has_target))
        metadata = data.recipe.metadata
        if metadata and (parts_metadata or hints.inputs) and not hints.covariates:
            notify(f"The covariates are {listing(metadata)}, which have one value in each bag.")
            chosen = [name for name in hints.feature_columns if name not in metadata]
            data = loaded(hints.amended(covariates=metadata, feature_columns=chosen))
        data.recipe.notify_of_other_units()
    return data.with_notices(notices)


def _read(place: Any, hints: Recipe) -> Dataset:
    source = with_their_targets(open_source(place, hints), hints)
    for name, options in hints.input_entries.items():
        with inside(f"the input {name}"):
            other, its_hints = _located(options["path"]), hints.for_input(name)
            source.inputs[name] = open_source(other, its_hints), its_hints
    return read(source, infer_recipe(source, hints))


def _finished(data: Dataset, reads_values: bool) -> Dataset:
    data = with_instance_labels(data)
    return with_given_splits(checked(data.read_through() if reads_values else data))


def _located(source: PathLike) -> Path | Bucket:
    if is_address(source):
        return Bucket(str(source))
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(
            f"{str(source)!r} is neither a file, a folder nor a built-in data set."
            f"{suggestion(path.name, BUILT_IN)} The built-in ones are: {', '.join(BUILT_IN)}."
        )
    return path


def _built_in(name: str, data_dir: PathLike | None, hints: Recipe) -> Dataset:
    settable = _FOR_BUILT_IN | ({"task"} if hints.task_type is DEFAULT_TASK else set())
    if shown := _DIGITS.fullmatch(name):
        settable |= {"instance_label_column"}
    fixed = ReadOptions.model_fields.keys() - settable
    if given := hints.model_dump(include=fixed, exclude_defaults=True):
        raise InputError(f"{', '.join(given)} can't be set for the built-in set {name}. Remove it.")
    if shown:
        return digits.digit_bags(int(shown[1] or 9), hints)
    name = benchmarks.NAMES[name]
    source = Source(benchmarks.instances_of(name, Path(data_dir) if data_dir else None))
    return read(source, infer_recipe(source, hints), benchmarks.CATALOGUE[name]["credit"])


def fetch(name: str, data_dir: PathLike | None = None) -> Path | None:
    """Make a built-in data set available offline.

    Parameters
    ----------
    name : str
        Its name, such as "musk1".
    data_dir : path, optional
        A folder to look in before anything is downloaded. The default is $HYBRID_MIL_DATA.

    Returns
    -------
    Path or None
        Where the set lies. The digits need no file.
    """
    if not is_built_in(name):
        raise InputError(
            f"{name!r} is no built-in data set.{suggestion(name, BUILT_IN)} "
            f"They are: {', '.join(BUILT_IN)}."
        )
    if name.lower() not in benchmarks.NAMES:
        return None
    return benchmarks.locate(benchmarks.NAMES[name.lower()], Path(data_dir) if data_dir else None)
