"""A study's data: each data set with its splits and its external test sets, loaded and checked."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hybrid.checks.excerpt import Excerpt
from hybrid.checks.screening import familiar_inputs, screen
from hybrid.checks.seen import Marks, unseen_rows
from hybrid.checks.shift import notify_of_withheld
from hybrid.checks.targets import check_errors_can_be_averaged
from hybrid.errors import InputError, inside, listing
from hybrid.learners.fusion import needs_coords
from hybrid.loading import load
from hybrid.notices import about, collected, notify
from hybrid.plurals import quantity
from hybrid.reading.dataset import Dataset
from hybrid.reading.places import with_coords
from hybrid.reading.recipe import Recipe
from hybrid.samples.inputs import Inputs, inputs_of, is_flat
from hybrid.samples.schema import matched_inputs, schema_of, unseen_levels
from hybrid.splits import Place, Split, SplitPlan, Splits, trial_seed
from hybrid.training.job import Job
from hybrid.training.settings import Settings
from hybrid.types import Array
from sweeps.plan.bag_facts import bag_facts
from sweeps.plan.sources import DataSource
from sweeps.store.manifest import BAG_FACTS

_NOT_NEW = "were of a patient or a bag that was trained on, or unlike any training bag"
_SPLITS_LOOKED_AT, _SPLITS_COUNTED = 100, 10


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
        distinct = {id(data.samples): data for data in self.sets.values()}
        return sum(
            bags.numbers.resident_bytes
            for data in distinct.values()
            for bags in data.inputs.values()
        )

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
        return f"{place.split_seed}, fold {place.fold}" if place.fold else f"{place.split_seed}"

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
            samples=data.tree,
        )

    def summaries(self, by: Sequence[str]) -> dict[str, dict[str, Any]]:
        """What a store keeps of each set. `by` are the columns of the study's subgroups."""
        summaries = {}
        for name, data in self.sets.items():
            summaries[name] = data.summary() | {"checksum": self.checksum(name)}
            summaries[name]["flow"] = [list(step) for step in data.steps()]
            if facts := bag_facts(data, by):
                summaries[name][BAG_FACTS] = facts
            if name != self.name:
                summaries[name]["external_to"] = self.name
        return summaries


def load_cohort(
    source: DataSource,
    drawn: Splits,
    data_dir: str | os.PathLike[str] | None,
    data: Dataset | None = None,
    settings: Sequence[Settings] = (),
) -> Cohort:
    """`data` saves reading it again. `settings` are those that will train on it."""
    picks_inputs = any(setting.picks_inputs for setting in settings)
    with about(source.name):
        data = data or load(source.source, data_dir, source.options, parts_metadata=picks_inputs)
        plan = replace(data.splits, inits=drawn.inits) if data.splits else drawn
        with inside(source.name), collected(pass_on=True) as notices:
            data.require_targets()
            if any(needs_coords(s, data.bags.features, data.task.outputs) for s in settings):
                data = with_coords(data)
            check_errors_can_be_averaged(data)
            data.check_plan(plan)
            splits = _checked_splits(Cohort(source.name, data, plan), drawn.repeats)
            (_notify_of_untested_classes if data.classes else _notify_of_lacking_labels)(
                data, splits
            )
            _notify_of_unseen_levels(data, splits)
    uses_unlabelled = any(setting.uses_unlabelled for setting in settings)
    rows = data.splits.bags if data.splits else np.arange(len(data.bags))
    rows = rows if uses_unlabelled else rows[data.task.known(data.labels[rows])]
    external = {
        other.name: _load_external(other, data, rows, data_dir) for other in source.external
    }
    for listed, bags in data.external_bags.items():
        with about(name := f"{source.name} {listed}"):
            external[name] = _listed_external(data, bags, rows)
    return Cohort(source.name, data.with_notices(notices), plan, external)


def _listed_external(trained: Dataset, bags: Array, rows: Array) -> Dataset:
    """The same samples, of which only `bags` keep their targets."""
    others = np.setdiff1d(np.arange(len(trained.bags)), bags)
    data = replace(trained, splits=None, notices=(), cautions=()).without_targets(
        others, "were in other lists"
    )
    with collected(pass_on=True) as notices:
        scored = _scored_rows(data, trained, rows)
    return data.without_targets(np.setdiff1d(bags, scored), _NOT_NEW).with_notices(notices)


def _load_external(
    source: DataSource, trained: Dataset, rows: Array, data_dir: str | os.PathLike[str] | None
) -> Dataset:
    """Bags that must not be scored lose their targets. `rows` are those of `trained` in use."""
    features = trained.bags.features
    like = Recipe.of_a_model(trained.recipe.for_a_model(), trained.samples, trained.output_names)
    with about(source.name):
        data = load(source.source, data_dir, source.options, like=like)
        with inside(source.name), collected(pass_on=True) as notices:
            if trained.tree is None and data.bags.features != features:
                raise InputError(
                    f"it has {data.bags.features} features, but the training data has {features}. "
                    "Give both the same features."
                )
            if not len(data.known_targets):
                raise InputError(
                    "no bag has a label. Give this set its own `labels` or `label_column`."
                )
            data = replace(data, samples=matched_inputs(schema_of(trained.samples), data.samples))
            if trained.coords is not None:
                data = with_coords(data)
            scored = _scored_rows(data, trained, rows)
    return data.without_targets(
        np.setdiff1d(np.arange(len(data.bags)), scored), _NOT_NEW
    ).with_notices(notices)


def _scored_rows(data: Dataset, trained: Dataset, rows: Array) -> Array:
    strata = trained.task.strata(trained.labels)
    excerpt, familiar = (
        Excerpt.of(trained.bags, strata, rows),
        familiar_inputs(trained.samples, rows, strata),
    )
    screening = screen(familiar, data.samples, data.recipe.allow_shift, data.lacking)
    notify_of_withheld(screening, data.bag_ids, "are not scored")
    scored = screening.rows_to_score(np.flatnonzero(data.task.known(data.labels)))
    marks = Marks.of(trained.bags, rows, excerpt, trained)
    return unseen_rows(marks, data, scored, "the data that is trained on", data.recipe.drop_overlap)


def _checked_splits(cohort: Cohort, repeats: int) -> list[Split]:
    """The first ones. Workers check the training sets of the others as they meet them."""
    places = [
        place for place in cohort.plan.places(min(repeats, _SPLITS_LOOKED_AT)) if not place.init
    ]
    splits = {place: cohort.split(place) for place in places[:_SPLITS_LOOKED_AT]}
    for place, split in splits.items():
        cohort.data.check_training(split.train, cohort.split_name(place))
    return list(splits.values())


def _notify_of_unseen_levels(data: Dataset, splits: list[Split]) -> None:
    trees = {name: node for name, node in inputs_of(data.samples).items() if not is_flat(node)}
    counts, samples = Counter[str](), Inputs(trees) if trees else None
    for split in splits[:_SPLITS_COUNTED] if samples else ():
        assert samples is not None
        for path, levels in unseen_levels(
            schema_of(samples, split.train), samples.take(split.test)
        ).items():
            counts[path] += levels.total()
    if counts:
        notify(
            f"In the first {quantity(len(splits[:_SPLITS_COUNTED]), 'test set')}, "
            f"{quantity(counts.total(), 'value')} of {listing(counts, 3)} had a level that the "
            "training bags lacked. Such a value counts as missing."
        )


def _notify_of_lacking_labels(data: Dataset, splits: list[Split]) -> None:
    if not (task := data.task).task_of_a_label:
        return
    for part, sets, effect in (
        ("training", [s.train for s in splits], "can't learn it, which lowers their mean AUC"),
        ("test", [s.test for s in splits], "average their AUC over the other labels only"),
    ):
        lacking = np.array(
            [(task.class_counts(data.labels[rows]) == 0).any(axis=1) for rows in sets]
        )
        if lacking.any():
            labels = listing(np.array(data.output_names)[lacking.any(axis=0)], 5)
            notify(
                f"{lacking.any(axis=1).sum()} of {len(sets)} {part} sets lack a positive or a "
                f"negative bag for some label ({labels}). Those splits {effect}.",
                is_caution=True,
            )


def _notify_of_untested_classes(data: Dataset, splits: list[Split]) -> None:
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
    for label in np.flatnonzero(lacking):
        sets = f"{lacking[label]} of {len(tests)} test sets"
        notify(
            f"The class {data.classes[label]!r} ({data.class_counts()[label]} bags) is missing "
            f"from {'every test set' if lacking[label] == len(tests) else sets}. Those splits "
            f"{effect}.{remedy}",
            is_caution=True,
        )
