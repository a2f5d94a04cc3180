"""Which file each of a bag's instances came from, and where on the slide it lies."""

import os
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.progress import tracked
from hybrid.reading.coordinates import Coordinates, file_for, read_coordinates
from hybrid.reading.dataset import Dataset
from hybrid.reading.source import FILE_COLUMN
from hybrid.reading.tables import names
from hybrid.samples.files.leaf import BagFile
from hybrid.samples.files.location import Bucket, Folder, LocalFolder, is_address
from hybrid.types import Array
from sweeps.apply.prediction import own_instance_columns


class Place(NamedTuple):
    """The instances of one slide. A patient's bag may have several."""

    name: str
    rows: Array  # in the bag
    coordinates: Coordinates | None


class Places:
    def __init__(self, data: Dataset, coords: str | os.PathLike[str] | None) -> None:
        self.data = data
        self.folder: Folder | None = None
        self.file_of: dict[str, str] = {}  # each bag file's file of coordinates
        self.own_columns, self.ignores_coordinates = own_instance_columns(data), coords == "none"
        if coords is not None and not self.ignores_coordinates:
            self._match(coords)

    def _match(self, coords: str | os.PathLike[str]) -> None:
        if self.data.stored is None:
            raise InputError(
                "`coords` goes with a folder of .npy, .pt or .h5 files. In a table, give the "
                "coordinates as the columns x and y."
            )
        files, path = [file.name for own in self.data.stored.files for file in own], Path(coords)
        if path.is_file() and len(files) == 1:
            self.folder, self.file_of = LocalFolder(path.parent), {files[0]: path.name}
            return
        self.folder = Bucket(str(coords)) if is_address(coords) else LocalFolder(path)
        try:
            present = set(self.folder.names())
        except OSError as error:
            raise InputError(f"`coords` must be a folder that can be read: {error}.") from None
        self.file_of = {name: own for name in files if (own := file_for(name, present))}
        if not self.file_of:
            raise InputError(
                f"no file in {self.folder} is named like a bag's ({listing(files, 3)}). Give the "
                "folder with a file of coordinates for each slide."
            )
        if lacking := [name for name in files if name not in self.file_of]:
            notify(f"{self.folder} has no coordinates for {listing(lacking, 3)}.")

    def checked_slides(self) -> list[str]:
        """The name of each slide that has instances. Bad coordinates show here, before any work."""
        found, placed, stacked, bags = [], False, [], range(len(self.data.bags))
        for bag in tracked("Reading coordinates", bags, len(bags)):
            for place in (one for one in self.of(bag) if len(one.rows)):
                found.append(place.name)
                placed |= place.coordinates is not None
                stacked += [place.name] * bool(
                    place.coordinates and _repeat(place.coordinates.corners)
                )
        if stacked:
            notify(
                f"In {listing(stacked, 3)}, several instances have the same coordinates. If they "
                "are from different slides, name those in an ignored column called slide."
            )
        if self.data.stored is not None and not placed and not self.ignores_coordinates:
            notify(
                "The files hold no coordinates, so there is no heat map. If they lie in another "
                "folder, name it with `coords`."
            )
        return found

    def columns_of(self, bag: int) -> pd.DataFrame:
        """Its instances' columns that are no features."""
        return self.own_columns.iloc[slice(*self.data.bags.offsets[bag : bag + 2])].reset_index(
            drop=True
        )

    def of(self, bag: int) -> list[Place]:
        data = self.data
        if data.stored is not None:
            places, start = [], 0
            for file in data.stored.files[bag]:
                name = PurePath(file.name).stem if data.files else data.bag_ids[bag]
                rows = start + np.arange(file.header.rows)
                places.append(Place(name, rows, self._in_file(data.stored.folder, file)))
                start += file.header.rows
            return places
        own_columns = self.columns_of(bag)
        corners = None if self.ignores_coordinates else self._in_columns(bag, own_columns)
        slides = {data.bag_ids[bag]: np.arange(len(own_columns))}
        if data.files and FILE_COLUMN in own_columns:
            slides = own_columns.groupby(FILE_COLUMN, sort=False).indices
        elif corners is not None and (column := _slide_column(own_columns)):
            each = own_columns.groupby(column, sort=False).indices.items()
            slides = {f"{data.bag_ids[bag]}-{name}": rows for name, rows in each}
        return [
            Place(str(name), rows, None if corners is None else Coordinates(corners[rows]))
            for name, rows in slides.items()
        ]

    def _in_file(self, own_folder: Folder, file: BagFile) -> Coordinates | None:
        if self.ignores_coordinates:
            return None
        if self.folder and file.name in self.file_of:
            name = self.file_of[file.name]
            if found := read_coordinates(self.folder, name, file.header.rows, alone=True):
                return found
            raise InputError(f"{name} has no array 'coords'. Give `coords` another folder.")
        return read_coordinates(own_folder, file.name, file.header.rows, alone=False)

    def _in_columns(self, bag: int, own_columns: pd.DataFrame) -> Array | None:
        features = {names.key(name): n for n, name in enumerate(self.data.feature_names or ())}
        others = {names.key(name): name for name in own_columns.select_dtypes("float")}
        axes = []
        for axis in names.AXES:
            if axis in features:
                axes.append(self.data.bags[bag][:, features[axis]])
            elif axis in others:
                axes.append(own_columns[others[axis]].to_numpy())
        corners = np.stack(axes, axis=1, dtype=np.float64) if len(axes) == 2 else None
        return corners if corners is not None and np.isfinite(corners).all(axis=1).any() else None


def _repeat(corners: Array) -> bool:
    return bool(pd.DataFrame(corners).dropna().duplicated().any())


def _slide_column(own_columns: pd.DataFrame) -> str | None:
    """One that tells several slides apart within a bag."""
    named = (name for name in own_columns if names.key(name) in names.SLIDE)
    return next((name for name in named if own_columns[name].nunique() > 1), None)
