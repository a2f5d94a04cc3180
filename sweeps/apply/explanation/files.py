"""The files of an explanation. It replaces only those that an earlier explanation wrote."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from hybrid.storage.output_folder import OutputFolder
from sweeps.apply.explanation import page
from sweeps.apply.explanation.colours import layers
from sweeps.apply.explanation.geojson import geojson
from sweeps.apply.explanation.instances import Explained
from sweeps.apply.explanation.pictures import picture

FIXED = ("index.html", "predictions.csv", "instances.parquet")
_LONGEST_STEM = 200  # in bytes


def _stems(names: Iterable[str]) -> list[str]:
    """They keep the slide's name as far as is safe, as scripts find the files by it."""
    seen, stems = Counter[str](), []
    for name in names:
        safe = re.sub(r"^\.|[^\w.-]", "_", name).encode()[:_LONGEST_STEM].decode(errors="ignore")
        seen[safe.lower()] += 1
        stems.append(safe + f"~{seen[safe.lower()]}" * (seen[safe.lower()] > 1))
    return stems


def _paths(stem: str) -> tuple[str, str]:
    return f"pictures/{stem}.png", f"geojson/{stem}.geojson"


class Files(OutputFolder):
    def __init__(self, folder: Path, slides: Iterable[str]) -> None:
        """For the pictures of these slides, in this order."""
        super().__init__(folder, ".explained", FIXED)
        stems = _stems(slides)
        self._stems, self.lacks_scale = iter(stems), False
        wanted = [*FIXED, *(path for stem in stems for path in _paths(stem))]
        self.refuse_to_replace_others(wanted, "explanation")

    def add(self, bag: Explained, microns_per_pixel: float | None) -> list[page.Link]:
        links = []
        for slide in bag.slides:
            of_image, of_shapes = _paths(next(self._stems))
            image, shapes = self._write(of_image, picture(bag, slide)), None
            if slide.coordinates:
                per_unit = microns_per_pixel if slide.coordinates.in_microns else 1
                self.lacks_scale |= not per_unit
                if per_unit:
                    layer = layers(slide.instances, len(bag.instances), bag.scale)[0]
                    shapes = self._write(of_shapes, geojson(slide, layer, 1 / per_unit))
            links.append(page.Link(slide.name, image, shapes))
        return links

    def _write(self, name: str, content: bytes) -> str:
        self.write(name, content)
        return name
