"""A study's data: each data set with its splits and its external test sets, loaded and checked."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hybrid.data.dataset import Dataset
from hybrid.data.loading import load_dataset
from hybrid.data.remembered import (
    expected_from,
    marks_of,
    overlap_warnings,
    reading_of,
    unit_warnings,
)
from hybrid.errors import InputError, inside, listing
from hybrid.splits import Place, Split, SplitPlan, Splits, trial_seed
from hybrid.tasks import Multilabel
from hybrid.training.job import Job
from hybrid.training.settings import Settings
from hybrid.types import Array
from sweeps.plan.sources import DataSource

_SPLITS_LOOKED_AT = 100


@dataclass(frozen=True, eq=False)
class Cohort:
    """All that a worker needs of one data set."""

    name: str
    data: Dataset
    plan: SplitPlan
    external: dict[str, Dataset] = field(default_factory=dict)  # never trained on

    @property
    def sets(self) -> dict[str, Dataset]:
        return {self.name: self.data, **self.external}

    @property
    def resident_bytes(self) -> int:
        return sum(data.bags.resident_bytes for data in self.sets.values())

    def checksum(self, name: str) -> str:
        """An external set's scores also depend on the data that was trained on."""
        if name == self.name:
            return self.data.fingerprint
        both = self.data.fingerprint + self.external[name].fingerprint
        return hashlib.sha256(both.encode()).hexdigest()

    def split(self, place: Place) -> Split:
        strata = self.data.task.strata(self.data.labels)
        return self.plan.split(strata, place.split_seed, place.fold, self.data.groups)

    def split_name(self, place: Place) -> str:
        if self.data.splits:
            return self.data.splits.names[place.fold]
        return f"{place.split_seed}" + f", fold {place.fold}" * bool(place.fold)

    def job(self, settings: Settings, place: Place, split: Split) -> Job:
        data, seed = self.data, trial_seed(place.split_seed, place.fold)
        return Job(
            settings,
            data.bags,
            data.labels,
            split.train,
            data.task,
            seed,
            place.init,
            data.groups,
            validation=split.validation,
        )

    def summaries(self) -> dict[str, dict[str, Any]]:
        """What a store keeps of each set. The groups are for rows of format 1, which lack them."""
        found = {}
        for name, data in self.sets.items():
            found[name] = data.summary() | {"checksum": self.checksum(name)}
            if data.groups is not None:
                found[name]["group_of_bag"] = data.group_numbers.tolist()
            if name != self.name:
                found[name]["external_to"] = self.name
        return found


def load_cohort(
    source: DataSource,
    drawn: Splits,
    data_dir: str | os.PathLike[str] | None,
    data: Dataset | None = None,
) -> Cohort:
    """`data` saves reading it again."""
    data = data or load_dataset(source.source, data_dir, **source.options)
    plan = replace(data.splits, inits=drawn.inits) if data.splits else drawn
    with inside(source.name):
        data.require_targets()
        data.check_plan(plan)
        splits = _checked_splits(Cohort(source.name, data, plan), drawn.repeats)
    untested = (_untested_classes if data.classes else _lacking_labels)(data, splits)
    marks = marks_of(data, np.arange(len(data.bags))) if source.external else {}
    external = {one.name: _load_external(one, data, marks, data_dir) for one in source.external}
    return Cohort(source.name, data.with_cautions(*untested), plan, external)


def with_shared_bags_noted(cohort: Cohort, others: Iterable[Cohort]) -> Cohort:
    bags, shared = cohort.data.bags, []
    for other in others:
        if count := (np.isin(bags.digests(), other.data.bags.digests()) & (bags.sizes > 0)).sum():
            shared.append(f"{count:,} are also in {other.name}")
    if not shared:
        return cohort
    caution = (
        f"Of its {len(bags):,} bags, {' and '.join(shared)}. A mean over data sets takes them to "
        "be unrelated, so its interval can be too narrow. Each data set's own interval holds."
    )
    return replace(cohort, data=cohort.data.with_cautions(caution))


def _load_external(
    source: DataSource,
    trained: Dataset,
    marks: dict[str, Array],
    data_dir: str | os.PathLike[str] | None,
) -> Dataset:
    features = trained.bags.features
    expected = expected_from(
        reading_of(trained), trained.feature_names, features, trained.classes, scored=True
    )
    data = load_dataset(source.source, data_dir, **source.options, expected=expected)
    rows = np.flatnonzero(data.task.known(data.labels))
    with inside(source.name):
        if data.bags.features != features:
            raise InputError(
                f"it has {data.bags.features} features, but the training data has {features}. Give "
                "both the same features."
            )
        if not len(rows):
            raise InputError(
                "no bag has a label. Give this set its own `labels` or `label_column`."
            )
    overlap = overlap_warnings(marks, data, rows, "the data that is trained on")
    return data.with_cautions(*unit_warnings(reading_of(trained), data), *overlap)


def _checked_splits(cohort: Cohort, repeats: int) -> list[Split]:
    """The first ones. Workers check the training sets of the others as they meet them."""
    places = [
        place for place in cohort.plan.places(min(repeats, _SPLITS_LOOKED_AT)) if not place.init
    ]
    splits = {place: cohort.split(place) for place in places[:_SPLITS_LOOKED_AT]}
    for place, split in splits.items():
        cohort.data.check_training(split.train, cohort.split_name(place))
    return list(splits.values())


def _lacking_labels(data: Dataset, splits: list[Split]) -> list[str]:
    if not isinstance(task := data.task, Multilabel):
        return []
    cautions = []
    for part, sets, effect in (
        ("training", [s.train for s in splits], "can't learn it, which lowers their mean AUC"),
        ("test", [s.test for s in splits], "average their AUC over the other labels only"),
    ):
        lacking = np.array([(task.class_counts(data.labels[own]) == 0).any(axis=1) for own in sets])
        if lacking.any():
            cautions.append(
                f"{lacking.any(axis=1).sum()} of {len(sets)} {part} sets lack a positive or a "
                f"negative bag for some label ({listing(np.array(task.labels)[lacking.any(0)], 5)})"
                f". Those splits {effect}."
            )
    return cautions


def _untested_classes(data: Dataset, splits: list[Split]) -> list[str]:
    tests = [split.test for split in splits]
    lacking = np.sum(
        [np.bincount(data.labels[t], minlength=len(data.classes)) == 0 for t in tests], axis=0
    )
    effect = (
        "have no AUC" if len(data.classes) == 2 else "average their AUC over the other classes only"
    )
    remedy = (
        ""
        if data.splits
        else ' To test every class, set kind = "kfold" and stratify = true, with no more folds '
        "than the class has bags or groups."
    )
    return [
        f"The class {data.classes[c]!r} ({data.class_counts()[c]} bags) is missing from "
        + (
            "every test set"
            if lacking[c] == len(tests)
            else f"{lacking[c]} of {len(tests)} test sets"
        )
        + f". Those splits {effect}.{remedy}"
        for c in np.flatnonzero(lacking)
    ]
