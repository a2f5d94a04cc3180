"""Bags of one patient, which must stay on one side of every split.

A source of patients is a column, or a part of the bags' ids. Some are known by their name or
their form. Any other is known by its structure: it makes many small sets of bags, and the bags of a
set share their target or look alike, far beyond chance.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from hybrid.checks.copies import merged
from hybrid.checks.sets import Units, are_small
from hybrid.checks.sources import BARCODES, Sources, sources_of
from hybrid.checks.trust import to_leave_out
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.reading.tables import names
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array

_FEWEST_PATIENTS = 5
_GROWTH = 3  # times as many bags as any patient had in training
_REASON = "like a patient's id"


def with_patients_grouped(data: Dataset, sketches: Array | None) -> Dataset:
    """`sketches` are None where the bags' values have not been read."""
    sources = sources_of(data)
    found = _known(sources, data)
    found |= _by_structure(data, sketches, sources, found)
    for name, error in data.unread.items():
        if name not in found:
            raise error
    if not found:
        return replace(data, patients=data.bag_ids if data.bags_are_patients else _groups(data))
    features = [name for name in data.column_names if name in found and not data.recipe.like]
    main = min(found, key=lambda name: _numbers(found[name]).max())
    left_out = data.recipe.left_out | dict.fromkeys(data.unread, _REASON)
    recipe = data.recipe.amended(
        patients=main, largest_patient=_largest(found[main]), left_out=left_out
    )
    data = replace(data, recipe=recipe, patients=tuple(found[main]), unread={})
    if not _wants_no_groups(data):
        data = data.without_features(to_leave_out(features, _REASON, data.recipe), _REASON)
    for name in [main] if _wants_no_groups(data) else found:
        data = _grouped(data, name, found[name])
    return data


def _groups(data: Dataset) -> tuple[str, ...] | None:
    """Their names, unless they are like hospitals: large, and with bags of several targets."""
    if data.group_names is None:
        return None
    groups = _numbers(np.array(data.group_names, dtype=object))
    units = Units.of(groups, data.task.strata(data.labels), None)
    is_mixed = (units.strata == UNLABELLED)[groups].mean() > 0.5
    return None if is_mixed and not are_small(np.bincount(groups)) else data.group_names


def _largest(texts: Array) -> int:
    return int(np.bincount(_numbers(texts)).max())


def _wants_no_groups(data: Dataset) -> bool:
    return (data.recipe.group_column or "").casefold() == "none"


def _grouped(data: Dataset, source: str, texts: Array) -> Dataset:
    before = np.arange(len(texts)) if data.groups is None else data.group_numbers
    after = _joined(before, texts)
    if after.max() == before.max():
        return data
    shown = repr(source) if source in data.columns else source
    if source not in (*data.columns, BARCODES) and not _wants_no_groups(data):
        bag = int(np.argmax(texts != np.array(data.bag_ids, dtype=object)))
        shown = f"a part of their ids, such as {texts[bag]!r} in {data.bag_ids[bag]!r}"
    fact = f"By {shown}, the {len(texts):,} bags come from {_numbers(texts).max() + 1:,} patients."
    if _wants_no_groups(data):
        notify(
            f"{fact} Splits may part a patient's bags, as `group_column` is none, so the scores "
            "may be too good.",
            is_caution=True,
        )
        return data
    notify(f"{fact} No split cuts a patient. If they are no patients, set `group_column` to none.")
    return replace(data, groups=after)


def _numbers(texts: Array) -> Array:
    """From 0. Each bag without a text has a number of its own."""
    codes = pd.factorize(texts)[0]
    return np.asarray(pd.factorize(np.where(texts == "", -1 - np.arange(len(texts)), codes))[0])


def _joined(groups: Array, texts: Array) -> Array:
    numbers = _numbers(texts)
    firsts = np.unique(numbers, return_index=True)[1]
    return merged(groups, np.arange(len(texts)), firsts[numbers])


def _known(sources: Sources, data: Dataset) -> Sources:
    certain = [BARCODES, data.recipe.joined_on]
    if (like := data.recipe.like) and like.patients in sources:
        # Another cohort's ids may start with its hospital, or with the word "slide".
        is_as_before = _largest(sources[like.patients]) <= _GROWTH * like.largest_patient
        certain += [like.patients] if is_as_before or like.patients in data.columns else []
    return {
        name: texts
        for name, texts in sources.items()
        if name in certain
        # A column called `case` may also tell cases from controls.
        or (names.is_patient(name) and len(set(texts)) >= min(_FEWEST_PATIENTS, len(texts) / 2))
    }


def _by_structure(
    data: Dataset, sketches: Array | None, sources: Sources, known: Sources
) -> Sources:
    """The most convincing source first. Any other must convince with the patients as its units."""
    strata, found = data.task.strata(data.labels), Sources()
    left = {name: texts for name, texts in sources.items() if name not in known}
    needed, patients = math.log(100 * max(len(left), 1)), np.arange(len(strata))
    for texts in known.values():
        patients = _joined(patients, texts)
    has_patients = bool(known) or data.bags_are_patients
    while left:
        units = Units.of(patients, strata, sketches)
        evidence = {name: units.evidence(texts, has_patients) for name, texts in left.items()}
        left = {name: texts for name, texts in left.items() if evidence[name] > needed}
        if left:
            best = max(left, key=evidence.__getitem__)
            found[best] = left.pop(best)
            patients, has_patients = _joined(patients, found[best]), True
    return found
