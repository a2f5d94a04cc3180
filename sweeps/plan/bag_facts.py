"""What a store keeps of each bag beside its predictions: its patient, subgroups and covariates."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError
from hybrid.reading.dataset import Dataset
from hybrid.reading.tables import names
from hybrid.reading.tables.table import is_number
from hybrid.spelling import key, spelling
from hybrid.types import Array

_MOST_LEVELS, _MOST_NUMERALS = 200, 10
_FEWEST_ALIKE = 4  # bags of an average level; a column with fewer could identify them
_FEWEST_PATIENTS = 5  # of a level that is kept without being asked for
_LONGEST_LEVEL = 60  # characters
_DATE = re.compile(r"\d{1,4}([-/. ])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}|\d{4}-\d\d")
_NO_DATE = re.compile(r"(un|in|non)?(vali|candi|consoli|se|exu|transu|cau)date[ds]?")
_MOST_CELLS = 10**6  # of columns that the study doesn't name
_OF_SITES = frozenset(
    word + suffix
    for word in ("site", "hospital", "center", "centre", "institution", "tissuesourcesite")
    for suffix in ("", "id", "name", "code")
)


def bag_facts(data: Dataset, by: Sequence[str]) -> dict[str, Any]:
    """Ids, free text and dates stay out. A number is only kept as its half, unless a covariate."""
    recipe, subgroups, numbers = data.recipe, {}, {}
    covariates = set(map(key, recipe.covariates))
    asked = {*map(key, by), *covariates, key(recipe.leave_out or "")}
    of_target = {key(name) for name in (recipe.label, *recipe.target_columns) if name}
    has_room = len(data.bags) * len(data.columns) <= _MOST_CELLS
    for name in data.columns:
        is_asked = key(name) in asked
        could_identify = names.is_like_an_id(name) or names.is_patient(name) or _is_a_date(name)
        is_of_use = has_room and key(name) not in of_target and not could_identify
        if not (is_asked or is_of_use or key(name) in _OF_SITES):
            continue
        try:
            texts = np.array(list(map(spelling, data.column(name))), dtype=object)
        except InputError:
            if key(name) in map(key, by):
                raise
            continue
        levels = set(texts) - {""}
        is_coded = key(name) in _OF_SITES or key(name) in map(key, recipe.categories)
        if levels and all(map(is_number, levels)) and not is_coded:
            values = pd.to_numeric(texts, errors="coerce").astype(float)
            if key(name) in covariates:
                numbers[name] = [value if np.isfinite(value) else None for value in values.tolist()]
            texts = _halves(values) if len(levels) > _MOST_NUMERALS else texts
        elif len(levels) > _MOST_LEVELS or not (is_asked or _are_categories(name, texts)):
            continue
        if not (is_asked or key(name) in _OF_SITES):
            texts = _without_rare_levels(texts, data.patients or data.group_names)
        if levels:
            subgroups[name] = texts.tolist()
    sites = [name for name in subgroups if key(name) in _OF_SITES]
    facts = {
        "patients": list(data.patients or data.group_names or ()),
        "subgroups": subgroups,
        "numbers": numbers,
        "covariates": [name for name in subgroups if key(name) in covariates],
        "site": next(iter(sites), None),
    }
    return {name: value for name, value in facts.items() if value}


def _is_a_date(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return any("date" in w and not _NO_DATE.fullmatch(w) for w in re.findall("[a-z]+", words))


def _are_categories(name: str, texts: Array) -> bool:
    levels = set(texts)
    is_prose = key(name) in names.REMARKS or max(map(len, levels)) > _LONGEST_LEVEL
    has_dates = any(map(_DATE.search, levels))
    return _FEWEST_ALIKE * len(levels) <= len(texts) and not (is_prose or has_dates)


def _without_rare_levels(texts: Array, patients: Sequence[str] | None) -> Array:
    owners = pd.Series([name or f" {n}" for n, name in enumerate(patients or [""] * len(texts))])
    is_rare = owners.groupby(texts).transform("nunique") < _FEWEST_PATIENTS
    return np.where(is_rare & (texts != ""), "(rare)", texts)


def _halves(values: Array) -> Array:
    """Cut at the median. Where that is also the largest value, cut just below it."""
    cut = np.nanmedian(values)
    if cut == np.nanmax(values):
        cut = values[values < cut].max(initial=np.nanmin(values))
    halves = np.where(values <= cut, f"up to {cut:.10g}", f"above {cut:.10g}")
    return np.where(np.isnan(values), "", halves)
