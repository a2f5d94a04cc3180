"""A study with its data: checked, and pinned down to the trials that it wants."""

import os
from typing import Any

from hybrid.data.dataset import Dataset
from hybrid.data.loading import load_dataset
from hybrid.errors import InputError, inside
from hybrid.splits import Place, Split, SplitPlan, trial_seed
from hybrid.training.job import Job
from hybrid.training.settings import Settings
from hybrid.types import Array
from sweeps.console import Tell
from sweeps.plan.study import Study
from sweeps.store.manifest import Manifest

_MOST_REHEARSED = 100  # of a plug-in's values; workers check a network's others as they meet them


def resolve(
    study: Study, datasets: dict[str, Dataset], data_dir: str | os.PathLike[str] | None, tell: Tell
) -> Manifest:
    """Load and check the data that `datasets` still lacks."""
    for notice in study.notices:
        tell(notice)
    names_by_checksum: dict[str, str] = {}
    for source in study.sources:
        if source.name not in datasets:
            datasets[source.name] = load_dataset(source.source, data_dir, **source.options)
        data = datasets[source.name]
        with inside(source.name):
            data.require_classes()
            study.splits.check(data.task.strata(data.labels), data.groups)
        if (twin := names_by_checksum.setdefault(data.fingerprint, source.name)) != source.name:
            raise InputError(f"{twin} and {source.name} hold the same bags. List only one of them.")
        for notice in data.notices:
            tell(f"{source.name}: {notice}")
    return Manifest(
        study.name,
        study.description,
        {name: _described(data) for name, data in datasets.items()},
        study.splits,
        study.cells,
        study.report,
        study.text,
        study.command(study.origin or "study.toml"),
    )


def _described(data: Dataset) -> dict[str, Any]:
    """With the groups, for rows of format 1, which lack them."""
    groups = {} if data.groups is None else {"group_of_bag": data.group_numbers.tolist()}
    return data.summary() | groups


def job_at(place: Place, settings: Settings, data: Dataset, train: Array) -> Job:
    seed = trial_seed(place.split_seed, place.fold)
    return Job(settings, data.bags, data.labels, train, data.task, seed, place.init, data.groups)


def split_at(place: Place, data: Dataset, splits: SplitPlan) -> Split:
    return splits.split(data.task.strata(data.labels), place.split_seed, place.fold, data.groups)


def rehearse_plugins(study: Study, datasets: dict[str, Dataset]) -> None:
    """Try each plug-in on each data set, with each of its values, before any trial."""
    tried: dict[object, set[object]] = {}
    for cell in study.cells:
        for settings in (s for s in (cell.settings, *cell.settings.candidates) if s.plugin):
            values = (
                *settings.plugin_arguments.items(),
                settings["class_weight"],
                settings.values.get("xi"),
            )
            seen = tried.setdefault((cell.dataset, settings.plugin), set())
            if values not in seen and len(seen) < _MOST_REHEARSED:
                seen.add(values)
                data, place = datasets[cell.dataset], study.splits.places(1)[0]
                train = split_at(place, data, study.splits).train
                settings.learner.rehearse(job_at(place, settings, data, train))
