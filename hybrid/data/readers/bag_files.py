"""A folder with one instances × features file a bag. Nothing in it is unpickled."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.data.assemble import from_bags
from hybrid.data.limits import check_size
from hybrid.data.raw import Raw
from hybrid.errors import InputError, listing
from hybrid.types import Array

BAG_SUFFIXES = (".npy", ".pt", ".pth", ".h5", ".hdf5")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


def _visible_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith((".", "~$")))


def label_table_in(folder: Path) -> Path | None:
    tables = [path for path in _visible_files(folder) if path.suffix.lower() in _TABLE_SUFFIXES]
    if len(tables) > 1:
        raise InputError(
            f"{listing(path.name for path in tables)} could each hold the labels. "
            "Choose one with `labels`."
        )
    return tables[0] if tables else None


def read_bag_files(source: Path) -> Raw:
    """A folder of bags, or a single bag."""
    files = _visible_files(source) if source.is_dir() else [source]
    paths: dict[str, Path] = {}
    for path in files:
        if path.suffix.lower() in BAG_SUFFIXES and paths.setdefault(path.stem, path) != path:
            raise InputError(
                f"{paths[path.stem].name} and {path.name} are one bag. Keep one of them."
            )
    if not paths:
        raise InputError(
            f"the folder holds no {', '.join(BAG_SUFFIXES)} files, one a bag, and no data.csv with "
            "bagids.csv. Give such a folder, or a table."
        )
    arrays, instances = [], 0
    for path in paths.values():
        arrays.append(_read_bag(path, instances))
        instances += len(arrays[-1])
    raw = from_bags(arrays, list(paths), None)
    known = BAG_SUFFIXES + _TABLE_SUFFIXES
    if others := [path.name for path in files if path.suffix.lower() not in known]:
        raw.notices.append(f"Files that are no bags are passed over: {listing(others, 5)}.")
    return raw


def _read_bag(path: Path, instances_before: int) -> Array:
    try:
        with ExitStack() as files:
            lazy = _open(path, files)
            if len(lazy.shape) != 2:
                raise ValueError(f"its shape is {tuple(lazy.shape)}")
            check_size(instances_before + lazy.shape[0], lazy.shape[1])
            return np.array(lazy.detach().float().numpy() if hasattr(lazy, "detach") else lazy)
    except InputError:
        raise
    except Exception as error:  # three libraries, each with its own errors
        pickled = "pickle" in f"{type(error)} {error}".lower() or "Python objects" in str(error)
        cause = "it holds Python objects, which are never loaded" if pickled else str(error)[:200]
        raise InputError(
            f"{path.name} can't be read ({cause}). Save each bag as one plain matrix of instances "
            "× features; in HDF5, under the name 'features'."
        ) from None


def _open(path: Path, files: ExitStack) -> Any:
    """The matrix, not yet read into memory."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    if suffix in (".h5", ".hdf5"):
        import h5py

        return files.enter_context(h5py.File(path, "r"))["features"]
    import torch

    loaded = torch.load(path, map_location="cpu", weights_only=True)
    return loaded["features"] if isinstance(loaded, dict) else loaded
