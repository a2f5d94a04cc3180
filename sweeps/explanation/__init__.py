"""Where a model looked: a row for each instance, a picture for each bag, and a page of them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.errors import InputError
from hybrid.estimator import BagEstimator
from hybrid.plugins import load_plugins
from hybrid.storage.atomic import check_writable, write_output, writing
from sweeps.console import Tell, silent
from sweeps.explanation import page
from sweeps.explanation.colours import layers
from sweeps.explanation.geojson import geojson
from sweeps.explanation.instances import Explained, InstanceFile, explained_bags
from sweeps.explanation.pictures import picture
from sweeps.explanation.places import Places
from sweeps.models import PathLike, load_for, loaded, predictions, write_csv

_INDEX = ".explained"  # lists the pictures and GeoJSON files that an earlier call wrote


def explain(
    model: PathLike | BagEstimator,
    data: Any,
    out: PathLike,
    *,
    coords: PathLike | None = None,
    microns_per_pixel: float | None = None,
    pictures: bool = True,
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    tell: Tell = silent,
    **read_options: Any,
) -> Path:
    """Write the explanation into the folder `out`, and return the path of its page.

    `coords` is a folder of coordinates, for bags whose own files have none.
    """
    folder = Path(out)
    _check_arguments(folder, data, microns_per_pixel)
    load_plugins(*plugins)
    estimator = loaded(model)
    dataset = load_for(estimator, data, data_dir, read_options)
    places = Places(dataset, coords)
    for notice in (*dataset.notices, *places.notices):
        tell(notice)
    files, entries, logits = _Files(folder), [], []
    with closing(InstanceFile(folder / "instances.parquet")) as instances:
        for bag in explained_bags(estimator, dataset, places):
            instances.add(bag.instances)
            links = files.add(bag, microns_per_pixel) if pictures else []
            entries.append(page.entry(bag, links))
            logits.append(bag.logits)
        instances.finish()
    if files.lacks_scale:
        tell(
            "The coordinates are in µm, but QuPath needs pixels, so there is no GeoJSON. Give the "
            "slides' `microns_per_pixel`."
        )
    write_csv(predictions(estimator, dataset.bag_ids, np.stack(logits)), folder / "predictions.csv")
    write_output(folder / "index.html", page.html(entries, estimator).encode())
    files.remove_earlier()
    return folder / "index.html"


def _check_arguments(folder: Path, data: Any, microns_per_pixel: float | None) -> None:
    if microns_per_pixel is not None and not 0 < microns_per_pixel < float("inf"):
        raise InputError("`microns_per_pixel` must be a number above 0, such as 0.25.")
    if isinstance(data, str | Path) and Path(data).resolve() == folder.resolve():
        raise InputError(f"{folder} holds the bags. Choose another folder for `out`.")
    check_writable(folder / "index.html")
    ours = ("index.html", "predictions.csv", "instances.parquet")
    if not (folder / _INDEX).exists():
        if taken := [name for name in ours if (folder / name).exists()]:
            raise InputError(
                f"{folder / taken[0]} is not from an earlier explanation, and would be "
                "overwritten. Choose another folder."
            )
        write_output(folder / _INDEX, b"")


class _Files:
    """The pictures and GeoJSON files. They keep the slide's name, by which scripts find them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lacks_scale = folder, False
        self.written: list[str] = []
        self.stems = Counter[str]()

    def add(self, bag: Explained, microns_per_pixel: float | None) -> list[page.Link]:
        links = []
        for slide in bag.slides:
            stem = re.sub(r"^\.|[^\w.-]", "_", slide.name, flags=re.ASCII)[:120]
            self.stems[stem.lower()] += 1
            if (count := self.stems[stem.lower()]) > 1:
                stem += f"~{count}"
            image, shapes = self._write(f"pictures/{stem}.png", picture(bag, slide)), None
            if slide.coordinates:
                per_unit = microns_per_pixel if slide.coordinates.in_microns else 1
                self.lacks_scale |= not per_unit
                if per_unit:
                    layer = layers(slide.instances, len(bag.instances), bag.scale)[0]
                    tiles = geojson(slide, layer, 1 / per_unit)
                    shapes = self._write(f"geojson/{stem}.geojson", tiles)
            links.append(page.Link(slide.name, image, shapes))
        return links

    def _write(self, name: str, content: bytes) -> str:
        write_output(self.folder / name, content)
        self.written.append(name)
        return name

    def remove_earlier(self) -> None:
        with writing(self.folder):
            for name in set((self.folder / _INDEX).read_text().split()) - set(self.written):
                if re.fullmatch(r"(pictures|geojson)/[\w.~-]+\.(png|geojson)", name):
                    (self.folder / name).unlink(missing_ok=True)
        write_output(self.folder / _INDEX, "\n".join(self.written).encode())
