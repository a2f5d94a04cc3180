"""Bags of one patient, which must stay on one side of every split.

A source of patients is a column, or a part of the bags' ids. Some are known by their name or
their form. Any other is known by its structure: it makes many small sets of bags, and the bags of a
set share their target or look alike, far beyond chance.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hybrid.checks.copies import merged
from hybrid.checks.patient_evidence import Units, are_small
from hybrid.checks.trust import to_leave_out
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.reading.dataset import Dataset
from hybrid.reading.ids import tcga_patients
from hybrid.reading.tables import names
from hybrid.spelling import MISSING, key
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array

Sources = dict[str, Array]  # each bag's text, by the name of the column or the source in words
_BARCODES = "the TCGA barcodes in the ids"
_PART = r"[\W_]*(?:\d++|[^\W\d_]++)"  # digits or letters, with what comes before them
_SEPARATOR = re.compile(r"[\W_]+")
# An InChI, or a SMILES with at least four carbon atoms.
_MOLECULE = re.compile(
    r"InChI=.*|(?=(?:[^Cc]*+[Cc]){4})(?:Cl|Br|[BCNOPSFIbcnops]|\[[^]]+]|[-=#:/\\().%\d])++"
)
_MOST_PARTS = 8
_LEAST_DIGITS = 4  # of a number that joins a patient's and a slide's
_MOST_ENDINGS = {2: 20, 1: 6}  # by their digits; running numbers have more
_FEWEST_PATIENTS = 5
_GROWTH = 3  # times as many bags as any patient had in training
_REASON = "like a patient's id"


def with_patients_grouped(data: Dataset, sketches: Array | None) -> Dataset:
    """Find the patients and group their bags. Bags whose values are unread have no `sketches`."""
    sources = sources_of(data)
    accepted = _known(sources, data)
    accepted |= _by_structure(data, sketches, sources, accepted)
    if not accepted:
        patients = data.bag_ids if data.bags_are_patients else _groups_as_patients(data)
        return replace(data, patients=patients)
    features = [name for name in data.column_names if name in accepted and not data.recipe.like]
    main = min(accepted, key=lambda name: _numbers(accepted[name]).max())
    recipe = data.recipe.amended(patients=main, largest_patient=_largest(accepted[main]))
    data = replace(data, recipe=recipe, patients=tuple(accepted[main]))
    if not _wants_no_groups(data):
        data = data.without_features(to_leave_out(features, _REASON, data.recipe), _REASON)
    for name in [main] if _wants_no_groups(data) else accepted:
        data = _grouped(data, name, accepted[name])
    return data


def sources_of(data: Dataset) -> Sources:
    """Find where a patient's name may be: in a column, or in a part of the bags' ids."""
    sources = dict(_columns(data)) | dict(_parts_of_ids(data.bag_ids))
    return {name: np.array(texts, dtype=object) for name, texts in sources.items()}


def _columns(data: Dataset) -> Iterator[tuple[str, Array]]:
    """Yield the columns that have at most one value a bag, and are no part of the target."""
    of_target = {key(name) for name in (data.recipe.label, *data.recipe.target_columns) if name}
    for name, column in data.columns.items():
        if key(name) not in of_target and np.bincount(column.owners, minlength=1).max() == 1:
            # p12 and P12 are one patient.
            spellings, texts = dict.fromkeys(MISSING, ""), np.full(len(data.bags), "", dtype=object)
            texts[column.owners] = [spellings.setdefault(t.casefold(), t) for t in column.texts]
            yield name, texts


def _parts_of_ids(ids: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    # A barcode's other parts are the hospital and the kind of sample.
    if any(barcodes := tcga_patients(ids)):
        yield _BARCODES, barcodes
        return
    if 2 * sum(bool(_MOLECULE.fullmatch(name)) for name in ids) > len(ids):
        return  # molecules that start alike are alike, and still no patient's
    for count in range(1, _MOST_PARTS + 1):
        start = re.compile(f"(?:{_PART}){{{count}}}+(?={_PART})")
        if not any(map(start.match, ids)):
            break
        starts = [match[0] if (match := start.match(name)) else name for name in ids]
        yield f"the first {count} parts of the ids", starts
    if _SEPARATOR.search("".join(ids)):
        fields = [_SEPARATOR.split(name) for name in ids]
        for place in range(1, min(*map(len, fields), _MOST_PARTS)):
            yield f"field {place + 1} of the ids", [parts[place] for parts in fields]
    if all(len(name) >= _LEAST_DIGITS and name[-_LEAST_DIGITS:].isdecimal() for name in ids):
        for digits, most in _MOST_ENDINGS.items():
            if len({name[-digits:] for name in ids}) <= most:
                yield f"the ids but for {digits} digits", [name[:-digits] for name in ids]
                return


def _groups_as_patients(data: Dataset) -> tuple[str, ...] | None:
    """Take the groups for patients, unless they are large and of mixed targets, like hospitals."""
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
    if source not in (*data.columns, _BARCODES) and not _wants_no_groups(data):
        bag = int(np.argmax(texts != np.array(data.bag_ids, dtype=object)))
        shown = f"a part of their ids, such as {texts[bag]!r} in {data.bag_ids[bag]!r}"
    patients = quantity(_numbers(texts).max() + 1, "patient")
    fact = f"By {shown}, the {len(texts):,} bags come from {patients}."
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
    """Number the texts from 0. Each bag without a text gets a number of its own."""
    codes = pd.factorize(texts)[0]
    return np.asarray(pd.factorize(np.where(texts == "", -1 - np.arange(len(texts)), codes))[0])


def _joined(groups: Array, texts: Array) -> Array:
    numbers = _numbers(texts)
    firsts = np.unique(numbers, return_index=True)[1]
    return merged(groups, np.arange(len(texts)), firsts[numbers])


def _known(sources: Sources, data: Dataset) -> Sources:
    certain = [_BARCODES, data.recipe.joined_on]
    if (like := data.recipe.like) and like.patients in sources:
        # Another cohort's ids may start with its hospital, or with the word "slide".
        is_as_before = _largest(sources[like.patients]) <= _GROWTH * like.largest_patient
        if is_as_before or like.patients in data.columns:
            certain.append(like.patients)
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
    """Accept the most convincing source. Any other must then convince with patients as units."""
    strata, accepted = data.task.strata(data.labels), Sources()
    left = {
        name: texts
        for name, texts in sources.items()
        if name not in known and not _spell_a_kind_and_its_class(texts, data)
    }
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
            accepted[best] = left.pop(best)
            patients, has_patients = _joined(patients, accepted[best]), True
    return accepted


def _spell_a_kind_and_its_class(texts: Array, data: Dataset) -> bool:
    """As books_neg and books_pos do. Their bags share a class, but not for being one patient's."""
    classes = {key(str(name)) for name in data.classes}
    classes_of_kinds = defaultdict[frozenset[str], set[str]](set)
    for text in set(texts):
        words = set(map(key, _SEPARATOR.split(text)))
        kind = frozenset(words - classes)
        # A number or a letter may count each class's patients anew.
        if kind == words or not all(word.isalpha() and len(word) > 2 for word in kind):
            return False
        classes_of_kinds[kind] |= words & classes
    return all(len(named) > 1 for named in classes_of_kinds.values())
