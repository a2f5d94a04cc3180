"""Where a slide's patches lie, as CLAM, TRIDENT and STAMP save it."""

from collections.abc import Container, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from hybrid.errors import InputError
from hybrid.samples.files import matrices
from hybrid.samples.files.location import Folder
from hybrid.types import Array

_KEYS = ("coords", "coordinates")


@dataclass(frozen=True)
class Coordinates:
    corners: Array  # [instance, 2]: x and y of each patch's top left corner
    size: float | None = None  # of a patch's side, where the file states it
    in_microns: bool = False  # and otherwise in pixels of the slide's full resolution

    @property
    def side(self) -> float:
        """A patch's side is as stated, or else the usual distance from a patch to the next."""
        from scipy.spatial import KDTree

        if self.size:
            return self.size
        distinct = np.unique(self.corners[np.isfinite(self.corners).all(axis=1)], axis=0)
        if len(distinct) < 2:
            return 1.0
        return float(np.median(KDTree(distinct).query(distinct, k=2, p=np.inf)[0][:, 1]))


def file_for(bag_file: str, among: Container[str]) -> str | None:
    """Name the file of coordinates that goes with a file of features."""
    stem = PurePath(bag_file).stem
    names = (f"{stem}{end}{suffix}" for end in ("", "_patches") for suffix in matrices.SUFFIXES)
    return next((name for name in names if name in among), None)


def read_coordinates(folder: Folder, name: str, rows: int, alone: bool) -> Coordinates | None:
    """Read a file's coordinates, if it has any. With `alone`, a bare matrix counts as those."""
    is_npy = name.lower().endswith(".npy")
    if is_npy and not alone:
        return None
    with matrices.blaming(name), ExitStack() as files:
        path, _ = files.enter_context(folder.local(name, folder.stamp(name)))
        content = np.load(path) if is_npy else matrices.contents(path, name, files)
        if isinstance(content, Mapping):
            matrix = next((content[key] for key in _KEYS if key in content), None)
        else:
            matrix = content if alone else None
        if matrix is None:
            return None
        corners = np.asarray(matrix, dtype=np.float64)
        stated = {**getattr(content, "attrs", {}), **getattr(matrix, "attrs", {})}
        size, unit = _patch_size(stated), stated.get("unit")
    if corners.shape not in ((rows, 2), (1, rows, 2)):
        raise InputError(
            f"the coordinates in {name} have the shape {corners.shape}, but the bag has {rows:,} "
            "instances. Give an x and a y for each, from the run that made the features, or set "
            "`coords` to none."
        )
    return Coordinates(corners.reshape(rows, 2), size, unit in ("um", b"um", "µm"))


def _patch_size(stated: Mapping[str, Any]) -> float | None:
    for key in ("tile_size_um", "patch_size_level0"):  # STAMP, TRIDENT
        if key in stated:
            return float(stated[key])
    # CLAM states the size at the level that it cut from.
    if "patch_size" in stated and ("downsample" in stated or stated.get("patch_level") == 0):
        return float(stated["patch_size"] * np.ravel(stated.get("downsample", 1))[0])
    return None
