"""A study with its data, pinned down to the trials that it wants."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hybrid.errors import InputError, inside
from hybrid.learners.fusion import flat_jobs, takes_coords
from hybrid.notices import about, collected, notify
from hybrid.reading.dataset import Dataset
from hybrid.reading.reuse import reusing
from hybrid.training.settings import Settings
from hybrid.types import PathLike
from sweeps.plan.cohorts import Cohort, load_cohort
from sweeps.plan.sharing import SharedBags
from sweeps.plan.study import Study
from sweeps.store.manifest import Cell, Manifest, ReportOptions, check_subgroups

_MOST_REHEARSED = 100  # of a plug-in's values; workers check a network's others as they meet them


class Resolved(NamedTuple):
    manifest: Manifest
    cells: tuple[Cell[Settings], ...]  # the manifest's, with their code
    cohorts: dict[str, Cohort]


def resolve(
    study: Study,
    loaded: Mapping[str, Dataset],
    data_dir: PathLike | None,
) -> Resolved:
    """Read the data that is not `loaded` yet, check it against the study, and list the trials."""
    cohorts: dict[str, Cohort] = {}
    names_by_checksum: dict[str, str] = {}
    shared: dict[tuple[str | None, str], SharedBags] = defaultdict(SharedBags)  # by the question
    already_read: dict[Hashable, Any] = {}
    for source in study.sources:
        every = [cell.settings for cell in study.cells if cell.dataset == source.name]
        with reusing(already_read) if source.target else nullcontext():
            cohort = load_cohort(source, study.splits, data_dir, loaded.get(source.name), every)
        with about(source.name), collected(pass_on=True) as notices:
            shared[source.target, cohort.data.task.name].add(source.name, cohort.data)
            _check_methods(cohort, every)
        cohort = cohorts[source.name] = replace(cohort, data=cohort.data.with_notices(notices))
        for name in cohort.sets:
            if (twin := names_by_checksum.setdefault(cohort.checksum(name), name)) != name:
                raise InputError(f"{twin} and {name} hold the same bags. List only one of them.")
    if study.splits.model_fields_set - {"inits"} and all(c.data.splits for c in cohorts.values()):
        notify("[splits]: the data has its own splits, so only inits has an effect.")
    _notify_of_one_run(study, cohorts)
    # An external set has a cell for each of its data set's, whose models it shares.
    cells = tuple(_with_any_limit(cell, cohorts[cell.dataset].data) for cell in study.cells)
    cells = tuple(_with_any_coords(cell, cohorts[cell.dataset]) for cell in cells)
    cells = tuple(_with_any_truth(cell, cohorts[cell.dataset]) for cell in cells)
    cells += tuple(
        replace(cell, dataset=name) for cell in cells for name in cohorts[cell.dataset].external
    )
    summaries: dict[str, dict[str, Any]] = {}
    for cohort in cohorts.values():
        summaries |= cohort.summaries(study.report.subgroups)
    with inside("[report]"):
        check_subgroups(study.report.subgroups, summaries.values())
    for of_question in shared.values():
        for name, links in of_question.links.items():
            summaries[name]["shared"] = links
    margins = _margins(study, cohorts)
    for source in study.sources if len(shared) > 1 else ():
        for name in cohorts[source.name].sets:
            summaries[name] |= {"question": source.target, "margin": margins[source.name]}
    manifest = Manifest(
        study.name,
        study.description,
        summaries,
        study.splits,
        cells,
        study.report.model_copy(update={"margin": min(margins.values())}),
        study.text,
        study.command(study.origin or "study.toml"),
    )
    return Resolved(manifest, cells, cohorts)


def _notify_of_one_run(study: Study, cohorts: Mapping[str, Cohort]) -> None:
    """A study of one setting compares nothing, and so loses no verdict."""
    drawn = [cell for cell in study.cells if not cohorts[cell.dataset].data.splits]
    compares = len({cell.settings for cell in drawn}) > 1
    if study.splits.kind == "kfold" and compares and any(cell.repeats == 1 for cell in drawn):
        folds = study.splits.folds
        same_cost = f" With folds = {folds // 2}, that takes no more fits." if folds >= 6 else ""
        notify(
            f"[splits]: one run of {folds} folds can decide little. Two repeats give intervals "
            "that are up to 59% narrower, and find a true gain several times as often. Set "
            f"repeats = 2.{same_cost}"
        )


def _with_any_limit(cell: Cell[Settings], data: Dataset) -> Cell[Settings]:
    """A method that must sample or divide the data to fit in memory trains another model.

    Its trials get other ids, so that they never stand in for those on the same data held whole.
    """
    limits = [
        limit
        for bags in data.inputs.values()
        if (limit := min(bags.numbers.footprint.most_copied, bags.numbers.footprint.most_dense))
        < len(bags.child) * bags.features
    ]
    is_limited = limits and any(
        settings.needs_dense_bags or "sampled_instances" in settings.learner.diagnostics
        for settings in (cell.settings, *cell.settings.candidates)
    )
    return replace(cell, identity=f"{cell.settings.identity}<{min(limits)}") if is_limited else cell


def _with_any_coords(cell: Cell[Settings], cohort: Cohort) -> Cell[Settings]:
    """Coordinates are no part of a data set's checksum, so they go into the ids of their users."""
    data = cohort.data
    if data.coords is None or not takes_coords(
        cell.settings, data.bags.features, data.task.outputs
    ):
        return cell
    digest = hashlib.sha256(b"".join(np.asarray(d.coords).tobytes() for d in cohort.sets.values()))
    return replace(cell, identity=f"{cell.identity or cell.settings.identity}@{digest.hexdigest()}")


def _with_any_truth(cell: Cell[Settings], cohort: Cohort) -> Cell[Settings]:
    """The instances' labels change what a trial stores, so they go into its id."""
    labels = [d.instance_labels for d in cohort.sets.values() if d.recipe.instance_label_column]
    if not labels:
        return cell
    digest = hashlib.sha256(b"".join(np.asarray(each, "<i8").tobytes() for each in labels))
    return replace(cell, identity=f"{cell.identity or cell.settings.identity}#{digest.hexdigest()}")


def _margins(study: Study, cohorts: Mapping[str, Cohort]) -> dict[str, float]:
    """Give each data set its target's margin, or the study's, or else its task's default."""
    margins, is_given = {}, "margin" in study.report.model_fields_set
    if is_given and len({cohort.data.task.name for cohort in cohorts.values()}) > 1:
        raise InputError(
            "[report]: margin has another unit in each task. Set it in each of the `targets`."
        )
    for source in study.sources:
        data = cohorts[source.name].data
        if source.margin is None and not is_given:
            margins[source.name] = data.task.default_margin(data.known_targets)
            continue
        options = study.report if source.margin is None else ReportOptions(margin=source.margin)
        with inside("[report]" if source.margin is None else source.name):
            options.check_margin(data.task.main_metric)
        margins[source.name] = options.margin
    return margins


def _check_methods(cohort: Cohort, every: Sequence[Settings]) -> None:
    """Check that each setting suits the task, and the training bags of the first split."""
    place, jobs = cohort.plan.places(1)[0], {}
    split = cohort.split(place)
    for settings in every:
        sees = settings["labelled_fraction"], settings.uses_unlabelled
        if sees not in jobs:
            jobs[sees] = cohort.job(settings, place, split).visible()
        with inside(cohort.name):
            settings.learner.check_task(settings, cohort.data.task)
            for flat in flat_jobs(replace(jobs[sees], settings=settings)):
                flat.settings.learner.check_job(flat)


def rehearse_plugins(study: Study, cohorts: Mapping[str, Cohort]) -> None:
    """Try each plug-in on each data set, with each of its values, before any trial."""
    tried: dict[object, set[object]] = {}
    for cell in study.cells:
        for settings in (
            s for s in (cell.settings, *cell.settings.candidates) if s.plugin or s.term
        ):
            around = (
                settings.values.get(key) for key in ("class_weight", "xi", "activation", "scaling")
            )
            values = (*settings.plugin_arguments.items(), *around, settings.values.get("network"))
            seen = tried.setdefault((cell.dataset, settings.plugin, settings.term), set())
            if values not in seen and len(seen) < _MOST_REHEARSED:
                seen.add(values)
                cohort = cohorts[cell.dataset]
                place = cohort.plan.places(1)[0]
                for flat in flat_jobs(cohort.job(settings, place, cohort.split(place))):
                    flat.settings.learner.rehearse(flat)
