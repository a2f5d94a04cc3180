"""How a model's training data was read, so that new data is read alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from hybrid.errors import listing
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.reading.options import Expected
from hybrid.tasks import Classification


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
        "patients": roles.get("patients"),
        "largest_patient": roles.get("largest_patient", 0),
        "task": data.task.name,
        "target": roles.get("target", {}),
        "kept_classes": roles.get("kept_classes"),
        "first_index": roles.get("first_index"),
        "has_origin": data.bags.numbers.origin is not None,
        "files_joined": data.files is not None,
        "cautions": list(data.cautions),
    }


def expected_from(
    reading: Mapping[str, Any],
    features: Sequence[str] | None,
    count: int,
    classes: Sequence[Any] = (),
    scored: bool = False,
) -> Expected:
    """With `scored`, the new data's targets are read. Its labels are then read as `classes`."""
    return Expected(
        features=list(features or ()),
        count=count,
        bag=reading.get("bag_column"),
        label=reading.get("label_column"),
        group=reading.get("group_column"),
        patients=reading.get("patients"),
        largest_patient=reading.get("largest_patient", 0),
        others=reading.get("other_columns", []),
        has_origin=reading.get("has_origin", False),
        first_index=reading.get("first_index"),
        classes=list(map(str, classes)) if scored else [],
        task=reading.get("task", Classification.name),
        target=reading.get("target", {}),
        scored=scored,
    )


def notify_of_other_units(reading: Mapping[str, Any], data: Dataset) -> None:
    """Where a model of whole patients meets single slides, or one of a subtype meets them all."""
    joined = data.files is not None
    if reading.get("files_joined", joined) != joined:
        here, there = ("several files", "one") if joined else ("one file", "several")
        notify(
            f"Here a bag is {here}, and in training it was {there}. The option `bag_column` says "
            "what a bag is.",
            is_caution=True,
        )
    if (kept := reading.get("kept_classes")) and not data.roles.get("kept_classes"):
        notify(
            f"Only bags of {listing(kept)} were trained on, and here all bags are used. The "
            "options `label_column` and `classes` choose among them.",
            is_caution=True,
        )
