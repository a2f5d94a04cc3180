"""A user's own splits, laid over a data set and checked."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hybrid.errors import InputError, inside, listing
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.reading.dataset import Dataset
from hybrid.reading.further_tests import settle_further_tests
from hybrid.reading.ids import find_ids
from hybrid.reading.options import SPLIT_OPTIONS, ReadOptions
from hybrid.reading.split_files import IdKind, Listed, from_column, from_columns, read_split_files
from hybrid.reading.tables import names
from hybrid.splits import GivenSplits, Split
from hybrid.types import Array

_NEARLY_AS_MANY = 0.8  # a reading that finds this share of the best one's ids may be the true one


def with_given_splits(data: Dataset) -> Dataset:
    options = data.recipe
    asked = [f"`{key}`" for key in SPLIT_OPTIONS if getattr(options, key)]
    if len(asked) > 1:
        raise InputError(f"{' and '.join(asked)} both give the splits. Keep one.")
    if not asked:
        return data
    listed, origin = _listed(data, options)
    stated = next(iter(listed.values())).ids_of if options.split_files and listed else "bags"
    folds, external = _matched(data, listed, settle_further_tests(listed), stated)
    matched = GivenSplits.of(folds, {}, origin).bags
    folds = _without_overlap(data, folds, listed)
    if any(len(split.validation) for split in folds.values()):
        sets = "set the threshold, and they " if data.classes else ""
        notify(
            f"The validation bags are never trained on. They {sets}serve early stopping where "
            "validation_fraction is above 0."
        )
    plan = GivenSplits.of(folds, {number: split.name for number, split in listed.items()}, origin)
    used = replace(data, splits=plan).known_targets
    if external and data.classes and (foreign := sorted(set(range(len(data.classes))) - set(used))):
        raise InputError(
            f"the classes {listing(data.classes[n] for n in foreign)} are in no split. Spell the "
            f"labels of {listing(external)} as the splits do, or keep only some with `classes`."
        )
    dropped = len(matched) - len(plan.bags)
    if not data.classes and 0 < len(used) < len(data.known_targets) - dropped:
        notify(f"The bags in the splits have {data.task.describe(used)}.")
    return replace(data, splits=plan, external_bags=external)


def _listed(data: Dataset, options: ReadOptions) -> tuple[dict[int, Listed], str]:
    if options.split_files:
        with inside("`split_files`"):
            return read_split_files(options.split_files), f"from {Path(options.split_files).name}"
    ids = np.array(data.bag_ids, dtype=object)
    if options.leave_out:
        folds = from_column(ids, data.column(options.leave_out), options.leave_out, as_groups=True)
        return folds, f"that each leave out one {options.leave_out}"
    name = str(options.split_column)
    columns = names.split_columns(name, list(data.columns)) or [name]
    folds = from_columns({column: (ids, data.column(column)) for column in columns})
    return folds, f"from the column {name}"


def _bags_of(data: Dataset, written: list[str], stated: IdKind | None) -> list[list[int]]:
    """Find the bags of each id. Ids may be the bags' own, their files' or their groups'."""
    numbers = range(len(data.bags))
    by_bag_id = find_ids(written, zip(data.bag_ids, numbers, strict=True))
    readings = {"bags": by_bag_id, "files": by_bag_id, "groups": by_bag_id}
    if data.files:
        readings["files"] = find_ids(written, zip(data.files.texts, data.files.owners, strict=True))
    if namings := list(filter(None, (data.group_names, data.patients))):
        by_naming = [find_ids(written, zip(texts, numbers, strict=True)) for texts in namings]
        readings["groups"] = max(by_naming, key=lambda reading: sum(map(bool, reading)))
    matches = {kind: sum(map(bool, reading)) for kind, reading in readings.items()}
    best = max(matches, key=matches.__getitem__)
    if not matches[best]:
        raise InputError(
            f"no id in the splits ({listing(written, 3)}) is that of a bag "
            f"({listing(data.bag_ids, 3)}) or of a group. Spell them alike. If they are patients, "
            "name that column with `group_column`."
        )
    if stated and matches[stated]:
        return readings[stated]
    for kind in (kind for kind in matches if matches[kind] >= _NEARLY_AS_MANY * matches[best]):
        if any(a and b and a != b for a, b in zip(readings[best], readings[kind], strict=True)):
            raise InputError(
                f"the ids in the splits ({listing(written, 3)}) could be slides or patients. Give "
                "the splits as a table with a column split, and one called slide_id or patient_id."
            )
    return readings[best]


def _matched(
    data: Dataset, listed: dict[int, Listed], further: dict[str, list[str]], stated: IdKind | None
) -> tuple[dict[int, Split], dict[str, Array]]:
    """Find the bags of each split, and of each external set among the `further` lists."""
    written = list(
        dict.fromkeys(i for split in listed.values() for ids in split.parts.values() for i in ids)
    )
    bags_of = dict(zip(written, _bags_of(data, written, stated), strict=True))
    if stated == "groups" and not (data.group_names or data.patients):
        notify("The splits list patients, and each of them is matched with the bag of that id.")
    if absent := [name for name in written if not bags_of[name]]:
        have = quantity(len(absent), "has", "have")
        notify(f"Of the {len(written):,} ids in the splits, {have} no bag: {listing(absent, 3)}.")
    named = {bag for bags in bags_of.values() for bag in bags}
    external = _external_bags(data, further, named, stated)
    named.update(*external.values())
    if unused := [name for bag, name in enumerate(data.bag_ids) if bag not in named]:
        are = quantity(len(unused), "bag is", "bags are")
        notify(f"{are} in no split, and so not used: {listing(unused, 3)}.")

    def bags(split: Listed, part: str) -> Array:
        ids = split.parts.get(part, ())
        rows = np.unique([bag for name in ids for bag in bags_of[name]]).astype(int)
        return rows if part == "train" else rows[data.task.known(data.labels[rows])]

    if not any(split.parts.get("test") for split in listed.values()):
        notify("The splits have no test part, so their validation part is tested on.")
        parts = ["train", "validation"]
    else:
        parts = ["train", "test", "validation"]
    return {n: Split(*(bags(s, part) for part in parts)) for n, s in listed.items()}, external


def _external_bags(
    data: Dataset, further: dict[str, list[str]], in_splits: set[int], stated: IdKind | None
) -> dict[str, Array]:
    external = {}
    for name, ids in further.items():
        try:
            rows = np.array(sorted(set[int]().union(*_bags_of(data, ids, stated)) - in_splits), int)
        except InputError:  # as where that cohort's features are in another folder
            rows = np.empty(0, int)
        if len(rows := rows[data.task.known(data.labels[rows])]):
            notify(f"The {quantity(len(rows), 'bag')} of the list {name} form an external set.")
            external[name] = rows
        else:
            notify(
                f"The list {name} names no labelled bag of this data. If its bags lie elsewhere, "
                "give them as `external`, with that list as their labels."
            )
    return external


def _without_overlap(
    data: Dataset, folds: dict[int, Split], listed: dict[int, Listed]
) -> dict[int, Split]:
    """A tested bag is never trained on. Its group's other bags are, unless they are dropped."""
    bags = np.arange(len(data.bags))
    groups = bags if data.groups is None else data.groups
    drop = data.recipe.drop_overlap or any(split.by_group for split in listed.values())

    def apart(split: Split, units: Array) -> Split:
        validation = split.validation[~np.isin(units[split.validation], units[split.test])]
        held_out = units[np.concatenate([split.test, validation])]
        return Split(split.train[~np.isin(units[split.train], held_out)], split.test, validation)

    def on_both_sides(units: Array) -> list[Array]:
        return [_shared(units, s.test, np.r_[s.train, s.validation]) for s in folds.values()]

    def in_training_and_validation(units: Array) -> list[Array]:
        return [_shared(units, s.train, s.validation) for s in folds.values()]

    if twice := _count(on_both_sides(bags)):
        notify(
            f"{quantity(twice, 'bag is', 'bags are')} listed for testing and for another part of "
            "the same split. Such bags are only tested on."
        )
    if twice := _count(in_training_and_validation(bags)):
        notify(
            f"{quantity(twice, 'bag is', 'bags are')} listed for both training and validation in "
            "the same split. Such bags are not trained on."
        )
    folds = {number: apart(split, bags) for number, split in folds.items()}
    if count := _count(in_training_and_validation(groups)):
        fate = "dropped from training" if drop else "used as given"
        notify(
            f"{quantity(count, 'group has', 'groups have')} bags in both the training and the "
            f"validation part of a split. Those are {fate}."
        )
    shared = on_both_sides(groups)
    if counts := list(filter(None, map(len, shared))):
        each = " to ".join(map(str, sorted({min(counts), max(counts)})))
        where = f"{len(counts)} of the {len(folds)} splits" if len(folds) > 1 else "the split"
        fact = (
            f"In {where}, {each} of the tested groups (such as patients) also "
            f"{'has' if each == '1' else 'have'} a bag outside the test part, "
            f"{_count(shared):,} in all."
        )
        if drop:
            notify(f"{fact} Those bags are dropped from training.")
        else:
            notify(
                f"{fact} Those bags are trained on, as you set `drop_overlap = false`, so the "
                "scores may be too good.",
                is_caution=True,
            )
    if not drop:
        return folds
    dropped = {number: apart(split, groups) for number, split in folds.items()}
    for number, split in dropped.items():
        if len(folds[number].train) and not len(split.train):
            raise InputError(
                f"every training bag of split {listed[number].name} shares its group with a bag "
                "that is held out. Name finer groups with `group_column`, or set "
                "`drop_overlap = false` to use the splits as given."
            )
    return dropped


def _shared(units: Array, some: Array, others: Array) -> Array:
    return np.intersect1d(units[some], units[others])


def _count(units_by_split: list[Array]) -> int:
    return len(np.unique(np.concatenate(units_by_split)))
