"""Where a slide's patches lie, as CLAM, TRIDENT, STAMP and Slideflow save it."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePath, PurePosixPath
from typing import Any

import numpy as np

from hybrid.errors import InputError
from hybrid.samples.files import matrices
from hybrid.samples.files.location import Folder
from hybrid.types import Array

SLIDEFLOW_ENDINGS = (".index.npz", ".index.npy")
_KEYS = ("coords", "coordinates")
_STAMP_1_PIXELS, _STAMP_1_MICRONS = 224, 256.0  # a tile's side, by default


@dataclass(frozen=True)
class Coordinates:
    corners: Array  # [instance, 2]: x and y of each patch's top left corner
    size: float | None = None  # of a patch's side, where the file states it
    in_microns: bool = False  # and otherwise in pixels of the slide's full resolution
    from_stamp_1: bool = False  # so the file has them in another unit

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


def file_for(bag_file: str, among: Mapping[str, str]) -> str | None:
    """Find a bag's file of coordinates `among` some paths, which are keyed by their last part."""
    stem = PurePath(bag_file).stem
    names = (f"{stem}{end}{suffix}" for end in ("", "_patches") for suffix in matrices.SUFFIXES)
    return next((among[name] for name in names if name in among), None)


def read_slideflow_index(folder: Folder, bag_file: str, rows: int) -> Coordinates | None:
    """Read the tiles' centres that Slideflow saves beside a bag. Their size isn't stated."""
    for ending in SLIDEFLOW_ENDINGS:
        name = f"{PurePosixPath(bag_file).with_suffix('')}{ending}"
        try:
            stamp = folder.stamp(name)
        except OSError:
            continue
        with (
            matrices.blaming(name),
            folder.local(name, stamp) as (path, _),
            path.open("rb") as file,
        ):
            content = np.load(file)
            centres = content["arr_0"] if isinstance(content, Mapping) else content
        side = Coordinates(centres := _shaped(centres, rows, name)).side
        return Coordinates(centres - side / 2, side)
    return None


def _shaped(places: Any, rows: int, name: str) -> Array:
    if places.shape not in ((rows, 2), (1, rows, 2)) and (rows or places.size):
        raise InputError(
            f"the coordinates in {name} have the shape {places.shape}, but the bag has {rows:,} "
            "instances. Give an x and a y for each, from the run that made the features, or set "
            "`coords` to none."
        )
    return np.asarray(places, np.float64).reshape(rows, 2)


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
        size = _patch_size(stated)
        is_like_stamp_1 = size is None and _has_stamp_1_layout(content, stated)
    if rows == 1 and corners.size > 2:  # a slide encoder's vector, with the patches that it pooled
        return None
    corners = _shaped(corners, rows, name)
    if is_like_stamp_1 and (converted := _of_stamp_1(corners, folder, name, stated)):
        return converted
    return Coordinates(corners, size, _is_in_microns(stated))


def _text(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def _is_in_microns(stated: Mapping[str, Any]) -> bool:
    if "unit" in stated:
        return _text(stated["unit"]) in ("um", "µm")
    return "tile_size_um" in stated


def _has_stamp_1_layout(content: Any, stated: Mapping[str, Any]) -> bool:
    if not isinstance(content, Mapping) or "feats" not in content or "unit" in stated:
        return False
    return "augmented" in content or "extractor" in stated


def _of_stamp_1(
    corners: Array, folder: Folder, name: str, stated: Mapping[str, Any]
) -> Coordinates | None:
    """Convert to µm from the pixels of the shrunken slide that STAMP 1 cuts into tiles.

    Other tools write the same arrays with the slide's own pixels, but not on STAMP's grid.
    """
    pixels, microns = _stamp_1_tile(folder, name)
    if not (corners % pixels).any():
        return Coordinates(corners / pixels * microns, microns, in_microns=True, from_stamp_1=True)
    if _text(stated.get("extractor")).startswith("STAMP"):
        raise InputError(
            f"{name} is from STAMP 1, but its tiles are not {pixels:g} units apart, so their unit "
            "is unknown. Put that run's info.json beside it, or set `coords` to none."
        )
    return None


def _stamp_1_tile(folder: Folder, name: str) -> tuple[float, float]:
    """A tile's side in the file's unit and in µm, which only the run's info.json states."""
    info = PurePosixPath(name).with_name("info.json").as_posix()
    try:
        with folder.local(info, folder.stamp(info)) as (path, _):
            settings = json.loads(path.read_bytes())
        pixels, microns = float(settings["patch_size"]), float(settings["microns"])
    except (OSError, InputError, ValueError, KeyError, TypeError):  # none, or another tool's
        return _STAMP_1_PIXELS, _STAMP_1_MICRONS
    if not (0 < pixels < np.inf and 0 < microns < np.inf):
        raise InputError(f"`patch_size` and `microns` in {info} must be above 0. Correct them.")
    return pixels, microns


def _patch_size(stated: Mapping[str, Any]) -> float | None:
    for key in ("tile_size_um", "patch_size_level0"):  # STAMP, TRIDENT
        if key in stated:
            return float(stated[key])
    if "tile_size" in stated and _is_in_microns(stated):  # STAMP 2.0
        return float(stated["tile_size"])
    # CLAM states the size at the level that it cut from.
    if "patch_size" in stated and ("downsample" in stated or stated.get("patch_level") == 0):
        return float(stated["patch_size"] * np.ravel(stated.get("downsample", 1))[0])
    return None
