"""A folder with one instances × features file per bag. Nothing in it is unpickled."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.data.assemble import from_bags
from hybrid.data.limits import check_size
from hybrid.data.raw import Raw, ReadOptions
from hybrid.data.tables import numbers
from hybrid.data.tables.files import read_table
from hybrid.data.tables.table import Table
from hybrid.errors import InputError, inside, listing
from hybrid.types import Array

BAG_SUFFIXES = (".npy", ".pt", ".pth", ".h5", ".hdf5")
_TEXT_SUFFIXES = (".csv", ".tsv")
_TABLE_SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".parquet")


def _visible_files(folder: Path, options: ReadOptions) -> list[Path]:
    """But for those that an option names."""
    named = {
        Path(p).resolve() for p in (options.labels, options.file_table, options.split_files) if p
    }
    files = (p for p in folder.iterdir() if p.is_file() and not p.name.startswith((".", "~$")))
    return sorted(path for path in files if path.resolve() not in named)


def _with_suffix(files: list[Path], suffixes: Collection[str]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]


def label_table_in(folder: Path, options: ReadOptions) -> Path | None:
    files = _visible_files(folder, options)
    tables = _with_suffix(files, _TABLE_SUFFIXES)
    if not _with_suffix(files, BAG_SUFFIXES):  # the tables are the bags
        tables = [path for path in tables if path.stem.lower() == "labels"]
    if len(tables) > 1:
        raise InputError(
            f"{listing(path.name for path in tables)} could each hold the labels. "
            "Choose one with `labels`."
        )
    return tables[0] if tables else None


def read_bag_files(source: Path, options: ReadOptions) -> Raw:
    """A folder of bags, or a single bag."""
    files = _visible_files(source, options) if source.is_dir() else [source]
    matrices = _with_suffix(files, BAG_SUFFIXES)
    texts = [path for path in _with_suffix(files, _TEXT_SUFFIXES) if path.stem.lower() != "labels"]
    paths: dict[str, Path] = {}
    for path in matrices or texts:
        if paths.setdefault(path.stem, path) != path:
            raise InputError(
                f"{paths[path.stem].name} and {path.name} are one bag. Keep one of them."
            )
    if not paths:
        raise InputError(
            f"the folder holds no {', '.join(BAG_SUFFIXES)} or .csv files, one per bag, and no "
            "data.csv with bagids.csv. Give such a folder, or a table."
        )
    arrays, instances, header = [], 0, None
    for path in paths.values():
        if matrices:
            arrays.append(_read_matrix(path, instances, options.features_key))
        else:
            with inside(path.name):
                values, header = _read_text_bag(path, options, header)
            arrays.append(values)
        instances += len(arrays[-1])
    raw = from_bags(arrays, list(paths), None)
    raw.feature_names = header
    known = BAG_SUFFIXES + _TABLE_SUFFIXES
    if others := [path.name for path in files if path.suffix.lower() not in known]:
        raw.notices.append(f"Files that are no bags are passed over: {listing(others, 5)}.")
    return raw


def _read_text_bag(
    path: Path, options: ReadOptions, header: list[str] | None
) -> tuple[Array, list[str] | None]:
    """The values, in the order of `header`, which is that of the files before."""
    table = _below_numbered_header(read_table(path, ReadOptions()))
    places = {name: place for place, name in enumerate(table.names) if name}  # an index has none
    if header and set(header) != set(places):
        raise InputError(
            f"its columns differ from the other files' in {listing(set(header) ^ set(places))}."
        )
    ignored = {*options.ignore_columns, *(options.expected.others if options.expected else ())}
    used = [
        n
        for name, n in places.items()
        if name not in ignored and name in (options.feature_columns or places)
    ]
    decimal, columns = numbers.decimal_mark(table, used, options.decimal), []
    for name in header or places:
        values, wrong = numbers.parse_column(table, places[name], decimal)
        if places[name] in used:
            numbers.check_column(
                table, places[name], values, wrong, np.full(len(values), path.stem)
            )
        columns.append(values)
    return np.stack(columns, axis=1), header or (list(places) if table.has_header else None)


def _below_numbered_header(table: Table) -> Table:
    """pandas heads a matrix's columns 0, 1, 2, …, after an empty cell if it writes the index."""
    first = [table.texts(column)[0] for column in range(len(table.names))]
    start = int(first[0] == "")
    if table.has_header or first[start:] != [str(n) for n in range(len(first) - start)]:
        return table
    columns = [column[1:] for column in table.columns[start:]]
    return Table(table.names[: len(columns)], columns, table.rows[1:], False, table.delimiter)


def _read_matrix(path: Path, instances_before: int, key: str | None) -> Array:
    try:
        with ExitStack() as files:
            lazy = _open(path, files, key)
            shape = tuple(lazy.shape)
            if len(shape) != 2 and not (len(shape) == 3 and shape[0] == 1):
                raise ValueError(f"its shape is {shape}")
            check_size(instances_before + shape[-2], shape[-1])
            values = np.array(lazy.detach().float().numpy() if hasattr(lazy, "detach") else lazy)
            return values.reshape(shape[-2:])
    except InputError:
        raise
    except Exception as error:  # three libraries, each with its own errors
        pickled = "pickle" in f"{type(error)} {error}".lower() or "Python objects" in str(error)
        cause = "it holds Python objects, which are never loaded" if pickled else str(error)[:200]
        raise InputError(
            f"{path.name} can't be read ({cause}). Save each bag as one plain matrix of instances "
            "× features."
        ) from None


def _open(path: Path, files: ExitStack, key: str | None) -> Any:
    """The matrix, not yet read into memory."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    if suffix in (".h5", ".hdf5"):
        import h5py

        return _features_in(files.enter_context(h5py.File(path, "r")), key, path)
    import torch

    loaded = torch.load(path, map_location="cpu", weights_only=True)
    return _features_in(loaded, key, path) if isinstance(loaded, dict) else loaded


def _features_in(content: Mapping[str, Any], key: str | None, path: Path) -> Any:
    """The array that is named, or is called features, or is the only matrix beside coordinates."""
    matrices = [k for k, value in content.items() if len(getattr(value, "shape", ())) >= 2]
    likely = [name for name in matrices if not str(name).lower().startswith("coord")]
    key = key or ("features" if "features" in content or len(likely) != 1 else likely[0])
    if key not in content:
        raise InputError(
            f"{path.name} has no array {key!r}, only {listing(content)}. Name the one with the "
            "features with `features_key`."
        )
    return content[key]
