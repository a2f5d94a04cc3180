"""The slides' images: a thumbnail to draw on, and single tiles. No image is ever read whole."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.coordinates import Coordinates
from hybrid.reading.ids import IMAGE_ENDINGS, bare, find_ids
from hybrid.samples.files.location import LocalFolder
from hybrid.types import Array

_THUMBNAIL, _BLOCK, _LARGEST_TILE = 1200, 2048, 512  # sides, in pixels


class Tissue(NamedTuple):
    thumbnail: Image.Image
    box: Array  # its left, top, right and bottom, in the coordinates' unit
    tiles: list[Image.Image]
    pixels_per_unit: float
    origin: Array  # x and y of the scanned area, from which QuPath counts its pixels


class Images:
    """An image that is missing or can't be used costs only its slide's underlay."""

    def __init__(self, folder: Path, slides: Iterable[str]) -> None:
        try:
            import openslide
        except ImportError:
            raise InputError(
                "`slides` needs OpenSlide. Install it with: "
                "pip install openslide-python openslide-bin"
            ) from None
        if not folder.is_dir():
            raise InputError(f"there is no folder at {folder}. Give `slides` the folder of images.")
        self._openslide, slides = openslide, list(slides)
        files = sorted(
            n for n in LocalFolder(folder).names() if Path(n).suffix.lower() in IMAGE_ENDINGS
        )
        matches = find_ids(slides, zip(map(bare, files), range(len(files)), strict=True))
        self._paths = {
            name: [folder / files[n] for n in found]
            for name, found in zip(slides, matches, strict=True)
        }
        self._lacking: dict[str, list[str]] = {}

    def tissue(
        self,
        name: str,
        coordinates: Coordinates | None,
        rows: Array,
        microns_per_pixel: float | None,
    ) -> Tissue | None:
        """Read a slide's thumbnail, and the tiles of the patches `rows`."""
        try:
            if coordinates is None:
                raise InputError("have no coordinates")
            with self._opened(name) as image:
                return _tissue(image, coordinates, rows, microns_per_pixel)
        except InputError as error:
            self._lacking.setdefault(str(error), []).append(name)
            return None

    @contextmanager
    def _opened(self, name: str) -> Iterator[Any]:
        if len(paths := self._paths[name]) != 1:
            raise InputError(f"have {'several images' if paths else 'no image'} of their name")
        try:
            with self._openslide.OpenSlide(paths[0]) as image:
                yield image
        except self._openslide.OpenSlideError:
            raise InputError("have an image that OpenSlide can't read") from None

    def notify_of_lacking(self) -> None:
        for cause, slides in self._lacking.items():
            notify(f"These slides {cause}, so they are drawn without tissue: {listing(slides, 3)}.")


def _tissue(
    image: Any, coordinates: Coordinates, rows: Array, microns_per_pixel: float | None
) -> Tissue:
    stated, scale = image.properties, 1.0
    if coordinates.in_microns:
        if not (microns := microns_per_pixel or float(stated.get("openslide.mpp-x", 0))):
            raise InputError("state no resolution, and `microns_per_pixel` is not given")
        scale = 1 / microns
    corners, side = coordinates.corners * scale, coordinates.side * scale
    if (corners >= image.dimensions).any() or (corners + side <= 0).any():
        raise InputError("have patches outside their image")
    origin = np.array([int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"])
    names = zip(("width", "height"), image.dimensions, strict=True)
    size = np.array([int(stated.get(f"openslide.bounds-{name}", whole)) for name, whole in names])
    tiles = [_region(image, corners[row], np.full(2, side), _LARGEST_TILE) for row in rows]
    box = np.r_[origin, origin + size] / scale
    return Tissue(_region(image, origin, size, _THUMBNAIL), box, tiles, scale, origin)


def _region(image: Any, corner: Array, size: Array, longest: int) -> Image.Image:
    """Read an area, which is given in full-size pixels, block by block at the best level."""
    shrink = max(size.max() / longest, 1)
    level = image.get_best_level_for_downsample(shrink)
    step = _BLOCK * image.level_downsamples[level]
    region = Image.new("RGB", _whole(size / shrink), "white")
    for x, y in itertools.product(*(range(math.ceil(length / step)) for length in size)):
        start = step * np.array([x, y])
        stop = np.minimum(start + step, size)
        place = np.rint(corner + start).astype(int).tolist()
        block = image.read_region(place, level, _whole((stop - start) * _BLOCK / step))
        first, last = (np.rint(end / shrink).astype(int) for end in (start, stop))
        block = block.resize(_whole(last - first), Image.Resampling.BOX)
        region.paste(block, tuple(first.tolist()), block)
    return region


def _whole(size: Array) -> tuple[int, int]:
    return max(round(size[0]), 1), max(round(size[1]), 1)
