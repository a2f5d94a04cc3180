"""Which file each of a bag's instances came from, and where on the slide it lies."""

from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.progress import tracked
from hybrid.reading.coordinates import Coordinates, file_for, read_coordinates, read_slideflow_index
from hybrid.reading.dataset import Dataset
from hybrid.reading.source import FILE_COLUMN
from hybrid.reading.tables import names
from hybrid.samples import Bags
from hybrid.samples.files.leaf import BagFile
from hybrid.samples.files.location import Bucket, Folder, LocalFolder, is_address
from hybrid.samples.inputs import MAIN, inputs_of
from hybrid.samples.levels import is_nested
from hybrid.types import Array

HOW_TO_GIVE_COORDS = (
    "Save them in each bag's file as the array coords, name their folder with `coords`, or give "
    "a table the columns x and y."
)


class Place(NamedTuple):
    """The instances of one slide. A patient's bag may have several."""

    name: str
    rows: Array  # in the bag
    coordinates: Coordinates | None


class Places:
    def __init__(self, data: Dataset) -> None:
        self.data, coords = data, data.recipe.coords
        self.folder: Folder | None = None
        self.file_of: dict[str, str] = {}  # each bag file's file of coordinates
        self.columns, self.ignores_coordinates = data.user_columns, coords == "none"
        if coords is not None and not self.ignores_coordinates:
            self._match(coords)

    def _match(self, coords: str) -> None:
        if self.data.stored is None:
            raise InputError(
                "`coords` goes with a folder of .npy, .pt or .h5 files. In a table, give the "
                "coordinates as the columns x and y."
            )
        files, path = [file.name for bag in self.data.stored.files for file in bag], Path(coords)
        if path.is_file() and len(files) == 1:
            self.folder, self.file_of = LocalFolder(path.parent), {files[0]: path.name}
            return
        self.folder = Bucket(str(coords)) if is_address(coords) else LocalFolder(path)
        try:
            deepest_first = sorted(self.folder.names(), key=lambda name: -name.count("/"))
        except OSError as error:
            raise InputError(f"`coords` must be a folder that can be read: {error}.") from None
        present = {PurePath(name).name: name for name in deepest_first}
        self.file_of = {name: match for name in files if (match := file_for(name, present))}
        if not self.file_of:
            raise InputError(
                f"no file in {self.folder} is named like a bag's ({listing(files, 3)}). Give the "
                "folder with a file of coordinates for each slide."
            )
        if lacking := [name for name in files if name not in self.file_of]:
            notify(f"{self.folder} has no coordinates for {listing(lacking, 3)}.")

    def checked_slides(self) -> list[str]:
        """The name of each slide that has instances. Bad coordinates show here, before any work."""
        slides, placed, stacked, bags = [], False, [], range(len(self.data.bags))
        converted: dict[float, list[str]] = {}  # STAMP 1's slides, by their tiles' size
        for bag in tracked("Reading coordinates", bags, len(bags)):
            for name, rows, coordinates in self.of(bag):
                if len(rows):
                    slides.append(name)
                    placed |= coordinates is not None
                    if coordinates and _repeat(coordinates.corners):
                        stacked.append(name)
                    if coordinates and coordinates.from_stamp_1:
                        converted.setdefault(coordinates.side, []).append(name)
        for side, of_stamp in converted.items():
            notify(
                f"The coordinates of {listing(of_stamp, 3)} are STAMP 1's, so they are converted "
                f"to µm, for tiles of {side:g} µm."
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
        return slides

    def columns_of(self, bag: int) -> pd.DataFrame:
        """The columns of this bag's instances that are no features."""
        start, stop = self.data.bags.offsets[bag : bag + 2]
        return self.columns.iloc[start:stop].reset_index(drop=True)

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
        columns = self.columns_of(bag)
        corners = None if self.ignores_coordinates else self._in_columns(bag, columns)
        slides = {data.bag_ids[bag]: np.arange(len(columns))}
        if data.files and FILE_COLUMN in columns:
            slides = _rows_by(columns[FILE_COLUMN])
        elif corners is not None and (column := _slide_column(columns)):
            groups = _rows_by(columns[column]).items()
            slides = {f"{data.bag_ids[bag]}-{name}": rows for name, rows in groups}
        return [
            Place(str(name), rows, None if corners is None else Coordinates(corners[rows]))
            for name, rows in slides.items()
        ]

    def _in_file(self, bag_folder: Folder, file: BagFile) -> Coordinates | None:
        if self.ignores_coordinates:
            return None
        if self.folder and file.name in self.file_of:
            name = self.file_of[file.name]
            if coordinates := read_coordinates(self.folder, name, file.header.rows, alone=True):
                return coordinates
            raise InputError(f"{name} has no array 'coords'. Give `coords` another folder.")
        in_file = read_coordinates(bag_folder, file.name, file.header.rows, alone=False)
        return in_file or read_slideflow_index(bag_folder, file.name, file.header.rows)

    def _in_columns(self, bag: int, columns: pd.DataFrame) -> Array | None:
        features = {names.key(name): n for n, name in enumerate(self.data.feature_names or ())}
        others = {names.key(name): name for name in columns.select_dtypes("number")}
        axes = []
        for axis in names.AXES:
            if axis in features:
                axes.append(self.data.bags[bag][:, features[axis]])
            elif axis in others:
                axes.append(columns[others[axis]].to_numpy(float, na_value=np.nan))
        corners = np.stack(axes, axis=1, dtype=np.float64) if len(axes) == 2 else None
        return corners if corners is not None and np.isfinite(corners).all(axis=1).any() else None


def with_coords(data: Dataset) -> Dataset:
    """Give the main bags their instances' coordinates. A bag's slides are laid side by side."""
    node = inputs_of(data.samples).get(MAIN)
    if not isinstance(node, Bags) or is_nested(node):
        raise InputError("only a bag of instances has coordinates. Use a network without coords.")
    if node.coords is not None:
        return data
    coords, places = np.full((len(node.child), 2), np.nan, np.float32), Places(data)
    for bag in tracked("Reading coordinates", range(len(node)), len(node)):
        right = None
        for name, rows, coordinates in filter(lambda place: len(place.rows), places.of(bag)):
            if coordinates is None or not np.isfinite(coordinates.corners).all():
                raise InputError(
                    f"a network needs coords, and {name!r} lacks some. {HOW_TO_GIVE_COORDS}"
                )
            corners = coordinates.corners
            if right is not None:  # far enough for no patch to be a neighbour of another slide's
                corners = corners + np.array([right + np.ptp(corners) + 1 - corners[:, 0].min(), 0])
            coords[node.offsets[bag] + rows], right = corners, corners[:, 0].max() + np.ptp(corners)
    return data.with_input(MAIN, replace(node, coords=coords))


def _rows_by(slides: pd.Series) -> dict[str, Array]:
    """The rows of each slide. Those that name none are a slide too."""
    texts = slides.astype("string").fillna("")
    return dict(texts.groupby(texts, sort=False).indices)


def _repeat(corners: Array) -> bool:
    return bool(pd.DataFrame(corners).dropna().duplicated().any())


def _slide_column(columns: pd.DataFrame) -> str | None:
    """The column, if any, that tells several slides apart within a bag."""
    named = (name for name in columns if names.key(name) in names.SLIDE)
    return next((name for name in named if columns[name].nunique(dropna=False) > 1), None)
