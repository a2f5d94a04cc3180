"""Where a model looked: a row for each instance, a picture for each bag, and a page of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.plugins import load_plugins
from hybrid.reading.options import paths_in
from hybrid.reading.places import Places
from hybrid.trained import TrainedModel
from hybrid.types import PathLike
from sweeps.apply.explanation import page
from sweeps.apply.explanation.files import FIXED, Files
from sweeps.apply.explanation.instances import InstanceFile, explained_bags, in_words
from sweeps.apply.explanation.kinds import Kinds
from sweeps.apply.explanation.paths import MOST_PARTS, Paths, explained_paths, has_paths
from sweeps.apply.explanation.tissue import Images
from sweeps.apply.outputs import check_output, write_csv
from sweeps.apply.prediction import load_for, loaded, predictions, screened


def explain(
    model: PathLike | TrainedModel,
    data: Any,
    out: PathLike,
    *,
    slides: PathLike | None = None,
    by: str | None = None,
    microns_per_pixel: float | None = None,
    pictures: bool = True,
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> Path:
    """Show where a model looked in each bag, instance by instance.

    The folder gets ``instances.parquet`` with a row for each instance, ``predictions.csv`` with a
    row for each bag, a picture for each slide, GeoJSON where there are coordinates, and a page.
    With nested data, covariates or several inputs, ``paths.parquet`` scores each part of a sample.

    Parameters
    ----------
    model : path or fitted estimator
        A model file that `fit` wrote, or a fitted estimator.
    data : path, str or DataFrame
        The bags, in any form that `hybrid.load_dataset` reads. They need no targets.
    out : path
        The folder to write. Only the files of an earlier explanation are replaced in it.
    slides : path, optional
        A folder of the slides' images. The maps are then drawn on the tissue, beside the top tiles.
    by : str, optional
        A column that gives each instance's kind. ``by.csv`` then says what each kind speaks for.
    microns_per_pixel : float, optional
        The slides' scale, which the GeoJSON needs if the coordinates are in µm.
    pictures : bool, default True
        Whether to write the pictures and the GeoJSON.
    data_dir : path, optional
        The folder of the built-in data sets.
    plugins : sequence of paths
        The files of any plug-ins that the model needs.
    **read_options
        Options of `hybrid.load_dataset`, such as `coords`. By default the data is read as the
        model's own was.

    Returns
    -------
    Path
        The explanation's page, ``index.html``.
    """
    folder = Path(out)
    _check_arguments(folder, data, microns_per_pixel)
    for name in FIXED:
        check_output(folder / name, data, model, *paths_in(read_options))
    load_plugins(*plugins)
    estimator = loaded(model)
    dataset = load_for(estimator, data, data_dir, read_options, also=by)
    places = Places(dataset) if estimator.has_instances else None
    if (slides or by) and not places:
        raise InputError("this model takes no one bag of instances. Remove `slides` and `by`.")
    if slides and not pictures:
        raise InputError("`slides` is for the pictures. Remove it, or let them be drawn.")
    names = places.checked_slides() if places else []
    images, kinds = (
        Images(Path(slides), names) if slides else None,
        Kinds(dataset, by) if by else None,
    )
    screening = screened(estimator, dataset, read_options, "get no prediction")
    outputs, withheld = estimator.screened_outputs(dataset.samples, screening), screening.withheld
    entries = [
        page.Entry(name, in_words(estimator.read_out, of_bag, reason))
        for name, of_bag, reason in zip(dataset.bag_ids, outputs, withheld, strict=True)
    ]
    with Files(folder, names if pictures else (), images) as files:
        if places:
            instances = InstanceFile(files.path("instances.parquet"))
            bags = explained_bags(estimator, dataset, places, outputs, withheld)
            for number, (entry, bag) in enumerate(zip(entries, bags, strict=True)):
                if kinds:
                    kinds.add(number, bag)
                instances.add(bag.instances)
                entry.add_instances(bag, files.add(bag, microns_per_pixel) if pictures else [])
            instances.finish()
        if has_paths(estimator):
            _write_paths(files, entries, explained_paths(estimator, dataset, outputs, withheld))
        table = predictions(estimator, dataset.bag_ids, outputs, screening)
        write_csv(table, files.path("predictions.csv"))
        of_kinds = None
        if kinds:
            write_csv(table := kinds.table(estimator.read_out), files.path("by.csv"))
            of_kinds = kinds.listing(table)
        files.write("index.html", page.html(entries, estimator, of_kinds).encode())
    if images:
        images.notify_of_lacking()
    if files.lacks_scale:
        notify(
            "The coordinates are in µm, but QuPath needs pixels, so there is no GeoJSON. Give the "
            "slides' `microns_per_pixel`."
        )
    return folder / "index.html"


def _write_paths(files: Files, entries: list[page.Entry], every: Iterable[Paths]) -> None:
    tables, cut = [], []
    for entry, paths in zip(entries, every, strict=True):
        tables.append(paths.table)
        entry.add_paths(paths)
        if not paths.is_whole:
            cut.append(entry.name)
    files.write("paths.parquet", pd.concat(tables).to_parquet(index=False))
    if cut:
        notify(f"{listing(cut, 3)} have over {MOST_PARTS:,} parts, so only outer ones are scored.")


def _check_arguments(folder: Path, data: Any, microns_per_pixel: float | None) -> None:
    if microns_per_pixel is not None and not 0 < microns_per_pixel < float("inf"):
        raise InputError("`microns_per_pixel` must be a number above 0, such as 0.25.")
    if isinstance(data, str | Path) and Path(data).resolve() == folder.resolve():
        raise InputError(f"{folder} holds the bags. Choose another folder for `out`.")
