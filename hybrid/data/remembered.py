"""What a model keeps of its training data: how it was read, and enough to know its bags again."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hybrid.data.dataset import Dataset
from hybrid.data.read_options import Expected
from hybrid.errors import listing
from hybrid.tasks import Classification
from hybrid.types import Array


def reading_of(data: Dataset) -> dict[str, Any]:
    roles = data.roles
    return {
        "bag_column": roles.get("bag") if data.feature_names else None,
        "other_columns": [
            *filter(None, map(roles.get, ("label", "group"))),
            *roles.get("left_out", {}),
        ],
        **{
            f"{role}_column": roles.get(f"{role}_name", roles.get(role))
            for role in ("label", "group")
        },
        "task": data.task.name,
        "target": roles.get("target", {}),
        "kept_classes": roles.get("kept_classes"),
        "first_index": roles.get("first_index"),
        "files_joined": data.files is not None,
    }


def expected_from(
    reading: Mapping[str, Any],
    features: Sequence[str] | None,
    count: int,
    classes: Sequence[Any] = (),
    scored: bool = False,
) -> Expected:
    """With `scored`, the new data's targets are read. Its labels are then read as `classes`."""
    others = reading.get("other_columns", [])
    return Expected(
        features=list(features or ()),
        count=count,
        bag=reading.get("bag_column"),
        # A model of format 1 names its label only as the first of the other columns.
        label=reading.get("label_column", others[0].rsplit(" in ", 1)[0] if others else None),
        group=reading.get("group_column"),
        others=others,
        first_index=reading.get("first_index"),
        classes=list(map(str, classes)) if scored else [],
        task=reading.get("task", Classification.name),
        target=reading.get("target", {}),
        scored=scored,
    )


def unit_warnings(reading: Mapping[str, Any], data: Dataset) -> list[str]:
    """Where a model of whole patients meets single slides, or one of a subtype meets them all."""
    joined, warnings = data.files is not None, []
    if reading.get("files_joined", joined) != joined:
        here, there = ("several files", "one") if joined else ("one file", "several")
        warnings.append(
            f"Here a bag is {here}, but in training it was {there}, so the scores are of another "
            "unit. If that is not meant, read both with the same `bag_column`."
        )
    if (kept := reading.get("kept_classes")) and not data.roles.get("kept_classes"):
        warnings.append(
            f"Only bags of {listing(kept)} were trained on, but here all bags are used. If they "
            "include others, give `label_column` and `classes` again."
        )
    return warnings


def name_digests(texts: Sequence[str]) -> Array:
    """So that a shared model doesn't list its patients."""
    digests = (hashlib.sha256(name.encode()).digest()[:8] for name in texts)
    return np.frombuffer(b"".join(digests), dtype="<u8").astype(np.uint64)


def _patients(data: Dataset, rows: Array) -> list[str]:
    """The groups' names, or the bags' own where a bag is a whole patient."""
    of_bag = data.group_names or (data.bag_ids if data.bags_are_patients else ())
    return sorted({of_bag[row] for row in rows} - {""}) if of_bag else []


def marks_of(data: Dataset, rows: Array) -> dict[str, Array]:
    groups = _patients(data, rows)
    return {"bags": np.unique(data.bags.digests()[rows]), "groups": name_digests(groups)}


def overlap_warnings(
    marks: Mapping[str, Array], data: Dataset, rows: Array, trained: str
) -> list[str]:
    """`trained` completes "were in …"."""
    same = np.isin(data.bags.digests()[rows], marks["bags"]) & (data.bags.sizes[rows] > 0)
    warnings = []
    if same.any():
        warnings.append(
            f"{same.sum():,} of these {len(rows):,} bags were in {trained}, so the scores are too "
            "good."
        )
    if count := np.isin(name_digests(_patients(data, rows[~same])), marks.get("groups", [])).sum():
        warnings.append(
            f"{count:,} groups have the name of one in {trained}. If they are the same "
            "patients, the scores are too good."
        )
    return warnings
