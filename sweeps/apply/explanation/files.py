"""The files of an explanation. It replaces only those that an earlier explanation wrote."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from hybrid.storage.output_folder import OutputFolder
from sweeps.apply.explanation import page
from sweeps.apply.explanation.instances import Explained
from sweeps.apply.explanation.pictures import geojson, picture

FIXED = ("index.html", "predictions.csv", "instances.parquet", "paths.parquet")
_LONGEST_STEM = 200  # in bytes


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


class Files(OutputFolder):
    def __init__(self, folder: Path, slides: Iterable[str]) -> None:
        """Claim the files for the pictures of these slides, which are to come in this order."""
        super().__init__(folder, ".explained", FIXED)
        stems = _stems(slides)
        self._stems, self.lacks_scale = iter(stems), False
        wanted = [*FIXED, *(path for stem in stems for path in _paths(stem))]
        self.refuse_to_replace_others(wanted, "explanation")

    def add(self, bag: Explained, microns_per_pixel: float | None) -> list[page.Link]:
        links = []
        for slide in bag.slides:
            image, tiles = _paths(next(self._stems))
            self.write(image, picture(bag, slide))
            link = page.Link(slide.name, image, geojson=None)
            if slide.coordinates:
                pixel = microns_per_pixel if slide.coordinates.in_microns else 1
                if pixel:
                    self.write(tiles, geojson(bag, slide, 1 / pixel))
                    link = link._replace(geojson=tiles)
                else:
                    self.lacks_scale = True
            links.append(link)
        return links
