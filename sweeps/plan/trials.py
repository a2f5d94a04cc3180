"""A study with its data, pinned down to the trials that it wants."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from hybrid.data.dataset import Dataset
from hybrid.data.limits import RESIDENT_VALUES
from hybrid.errors import InputError, inside
from hybrid.training.settings import Settings
from sweeps.console import Tell
from sweeps.plan.cohorts import Cohort, load_cohort, with_shared_bags_noted
from sweeps.plan.study import Study
from sweeps.store.manifest import Cell, Manifest, ReportOptions

_MOST_REHEARSED = 100  # of a plug-in's values; workers check a network's others as they meet them


class Resolved(NamedTuple):
    manifest: Manifest
    cells: tuple[Cell[Settings], ...]  # the manifest's, with their code
    cohorts: dict[str, Cohort]


def resolve(
    study: Study,
    loaded: Mapping[str, Dataset],
    data_dir: str | os.PathLike[str] | None,
    tell: Tell,
    earlier: Manifest | None = None,
) -> Resolved:
    """Load and check the data that is not `loaded` yet."""
    for notice in study.notices:
        tell(notice)
    cohorts: dict[str, Cohort] = {}
    names_by_checksum: dict[str, str] = {}
    for source in study.sources:
        begun = as_begun(earlier, source.name)
        resumed = begun.keys() - source.options.keys()
        source = replace(source, options=begun | source.options)
        cohort = load_cohort(source, study.splits, data_dir, loaded.get(source.name))
        if resumed and cohort.data.stored is not None:
            tell(
                f"{source.name}: The folder is read into memory, as it was for the stored trials. "
                "To read it on demand, and train them anew, choose another `out`."
            )
        cohort = with_shared_bags_noted(cohort, cohorts.values())
        cohort = cohorts[source.name] = _with_methods_cautions(cohort, study.cells)
        for name, data in cohort.sets.items():
            if (twin := names_by_checksum.setdefault(cohort.checksum(name), name)) != name:
                raise InputError(f"{twin} and {name} hold the same bags. List only one of them.")
            for notice in data.notices:
                tell(f"{name}: {notice}")
    if study.splits.model_fields_set - {"inits"} and all(c.data.splits for c in cohorts.values()):
        tell("[splits]: the data has its own splits, so only inits has an effect.")
    # An external set has a cell for each of its data set's, whose models it shares.
    cells = study.cells + tuple(
        Cell(name, cell.settings, cell.repeats, cell.name)
        for cell in study.cells
        for name in cohorts[cell.dataset].external
    )
    manifest = Manifest(
        study.name,
        study.description,
        {name: own for cohort in cohorts.values() for name, own in cohort.summaries().items()},
        study.splits,
        cells,
        _with_the_task_s_margin(study.report, cohorts),
        study.text,
        study.command(study.origin or "study.toml"),
    )
    return Resolved(manifest, cells, cohorts)


def _with_the_task_s_margin(report: ReportOptions, cohorts: Mapping[str, Cohort]) -> ReportOptions:
    """A study has one margin, so with several data sets the default is the narrowest of theirs."""
    tasks = {cohort.data.task.name: cohort for cohort in cohorts.values()}
    if len(tasks) > 1:
        each = " and ".join(f"{cohort.name} is {task}" for task, cohort in tasks.items())
        raise InputError(f"a study has one task, but {each}. Make a study for each task.")
    sets = [cohort.data for cohort in cohorts.values()]
    if "margin" in report.model_fields_set:
        with inside("[report]"):
            report.check_margin(sets[0].task.main_metric)
        return report
    margin = min(data.task.default_margin(data.known_targets) for data in sets)
    return report.model_copy(update={"margin": margin})


def as_begun(earlier: Manifest | None, name: str) -> dict[str, bool]:
    """Version 0.1.0 held any data dense and in memory, and its trials' ids rest on that."""
    stored = earlier.datasets.get(name) if earlier else None
    if stored and stored["instances"] * stored["features"] > RESIDENT_VALUES:
        return {} if stored.get("on_disk") or stored.get("nonzeros") else {"in_memory": True}
    return {}


def _with_methods_cautions(cohort: Cohort, cells: Sequence[Cell[Settings]]) -> Cohort:
    """As the first split shows them."""
    own = [cell.settings for cell in cells if cell.dataset == cohort.name]
    place, cautions, jobs = cohort.plan.places(1)[0], [], {}
    split = cohort.split(place)
    for settings in own:
        sees = settings["labelled_fraction"], settings.learner.uses_unlabelled
        if sees not in jobs:
            jobs[sees] = cohort.job(settings, place, split).visible()
        with inside(cohort.name):
            settings.learner.check_task(settings, cohort.data.task)
            cautions += settings.learner.cautions(replace(jobs[sees], settings=settings))
    return replace(cohort, data=cohort.data.with_cautions(*dict.fromkeys(cautions)))


def rehearse_plugins(study: Study, cohorts: Mapping[str, Cohort]) -> None:
    """Try each plug-in on each data set, with each of its values, before any trial."""
    tried: dict[object, set[object]] = {}
    for cell in study.cells:
        for settings in (s for s in (cell.settings, *cell.settings.candidates) if s.plugin):
            around = (
                settings.values.get(key) for key in ("class_weight", "xi", "activation", "scaling")
            )
            values = (*settings.plugin_arguments.items(), *around)
            seen = tried.setdefault((cell.dataset, settings.plugin), set())
            if values not in seen and len(seen) < _MOST_REHEARSED:
                seen.add(values)
                cohort = cohorts[cell.dataset]
                place = cohort.plan.places(1)[0]
                settings.learner.rehearse(cohort.job(settings, place, cohort.split(place)))
