"""The files of an explanation. It replaces only those that an earlier explanation wrote."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from hybrid.errors import InputError
from hybrid.storage.atomic import write_output, writing
from sweeps.explanation import page
from sweeps.explanation.colours import layers
from sweeps.explanation.geojson import geojson
from sweeps.explanation.instances import Explained
from sweeps.explanation.pictures import picture

FIXED = ("index.html", "predictions.csv", "instances.parquet")
_INDEX = ".explained"  # lists the pictures and GeoJSON files that an earlier call wrote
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


class Files:
    def __init__(self, folder: Path, slides: Iterable[str]) -> None:
        """Claims the folder, for the pictures of these slides in this order."""
        self.folder, self.lacks_scale, stems = folder, False, _stems(slides)
        self._stems, self._written = iter(stems), list[str]()
        index, wanted = folder / _INDEX, [path for stem in stems for path in _paths(stem)]
        earlier = [*FIXED, *index.read_text(encoding="utf-8").split()] if index.exists() else []
        for name in sorted({*FIXED, *wanted} - set(earlier)):
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name} is not from an earlier explanation, and would be "
                    "overwritten. Choose another folder."
                )
        self._claimed = {*earlier, *wanted} - set(FIXED)
        write_output(index, "\n".join(sorted(self._claimed)).encode())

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
        write_output(self.folder / name, content)
        self._written.append(name)
        return name

    def remove_earlier(self) -> None:
        with writing(self.folder):
            for name in self._claimed - set(self._written):
                if re.fullmatch(r"(pictures|geojson)/[\w.~-]+\.(png|geojson)", name):
                    (self.folder / name).unlink(missing_ok=True)
        write_output(self.folder / _INDEX, "\n".join(self._written).encode())
