"""The files of an explanation. It replaces only those that an earlier explanation wrote."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hybrid.storage.output_folder import OutputFolder
from hybrid.types import Array
from sweeps.apply.explanation import page
from sweeps.apply.explanation.instances import Explained, Slide
from sweeps.apply.explanation.pictures import geojson, picture
from sweeps.apply.explanation.tissue import Images

FIXED = ("index.html", "predictions.csv", "instances.parquet", "paths.parquet", "by.csv")
_LONGEST_STEM = 200  # in bytes
_SIDES = ("for", "against")


def _stems(names: Iterable[str]) -> list[str]:
    """Distinct stems that keep the slides' names as far as is safe, as scripts go by those."""
    seen, stems = Counter[str](), []
    for name in names:
        safe = re.sub(r"^\.|[^\w.-]", "_", name).encode()[:_LONGEST_STEM].decode(errors="ignore")
        seen[safe.lower()] += 1
        count = seen[safe.lower()]
        stems.append(safe if count == 1 else f"{safe}~{count}")
    return stems


def _paths(stem: str) -> tuple[str, str]:
    return f"pictures/{stem}.png", f"geojson/{stem}.geojson"


def _tile_path(stem: str, side: str, place: int) -> str:
    return f"tiles/{stem}-{side}-{place + 1}.png"


def _top_rows(bag: Explained, slide: Slide) -> dict[str, Array]:
    """Find the slide's patches that speak most for the bag's prediction, and most against it."""
    rows = slide.instances["row"].to_numpy()
    if not bag.evidence or slide.coordinates is None:
        return {}
    evidence, top = bag.evidence[0], {}
    is_placed = np.isfinite(slide.coordinates.corners).all(axis=1)
    for side, sign in zip(_SIDES, (1, -1), strict=True):
        strength = bag.strength(evidence._replace(strength=sign * evidence.strength))[rows]
        ranked = np.argsort(-strength, kind="stable")
        top[side] = ranked[(is_placed & (strength > 0))[ranked]][: page.TOP]
    return top


class Files(OutputFolder):
    def __init__(self, folder: Path, slides: Iterable[str], images: Images | None) -> None:
        """Claim the files for the pictures of these slides, which are to come in this order."""
        super().__init__(folder, ".explained", FIXED)
        stems = _stems(slides)
        self._stems, self.lacks_scale = iter(stems), False
        wanted = [*FIXED, *(path for stem in stems for path in _paths(stem))]
        self._images = images
        tiles = itertools.product(stems if images else (), _SIDES, range(page.TOP))
        wanted += itertools.starmap(_tile_path, tiles)
        self.refuse_to_replace_others(wanted, "explanation")

    def add(self, bag: Explained, microns_per_pixel: float | None) -> list[page.Link]:
        return [self._add_slide(bag, slide, microns_per_pixel) for slide in bag.slides]

    def _add_slide(
        self, bag: Explained, slide: Slide, microns_per_pixel: float | None
    ) -> page.Link:
        stem, tissue, tiles = next(self._stems), None, dict[str, list[str]]()
        if self._images:
            top = _top_rows(bag, slide)
            rows = np.concatenate([np.empty(0, int), *top.values()])
            tissue = self._images.tissue(slide.name, slide.coordinates, rows, microns_per_pixel)
            places = [
                (side, place) for side, of_side in top.items() for place in range(len(of_side))
            ]
            for (side, place), tile in zip(places, tissue.tiles if tissue else (), strict=False):
                tile.save(png := io.BytesIO(), "png")
                self.write(path := _tile_path(stem, side, place), png.getvalue())
                tiles.setdefault(f"The top tiles {side} {bag.evidence[0].claim}", []).append(path)
        image, shapes = _paths(stem)
        self.write(image, picture(bag, slide, tissue))
        link = page.Link(slide.name, image, None, tiles)
        if slide.coordinates is None:
            return link
        if tissue:
            self.write(shapes, geojson(bag, slide, tissue.pixels_per_unit, tissue.origin))
        elif pixel := microns_per_pixel if slide.coordinates.in_microns else 1:
            self.write(shapes, geojson(bag, slide, 1 / pixel, np.zeros(2)))
        else:
            self.lacks_scale = True
            return link
        return link._replace(geojson=shapes)
