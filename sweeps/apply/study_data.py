"""Which of a study's data sets a model is about to be trained on, and whether it is the same."""

from collections.abc import Mapping
from typing import Any

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.spelling import key
from sweeps.report.results import Results

_SIZES = ("instances", "features", "classes", "bag_sizes")


def is_in_study(results: Results, dataset: Dataset) -> bool:
    return any(data["checksum"] == dataset.fingerprint for data in _trained_on(results).values())


def question_of(results: Results, dataset: Dataset) -> Results:
    """Of a study with several targets, take the part that has these bags with this target."""
    if len(results.questions) == 1:
        return results
    for part in results.questions.values():
        if is_in_study(part, dataset):
            return part
    raise InputError(
        f"the study asks about {listing(results.questions)}, and this data is none of those. Give "
        "the study's own file, or all of one target's reading options, with its `positive_class`. "
        "In a table, list the other targets in `ignore_columns`."
    )


def name_in_study(results: Results, dataset: Dataset, names_its_target: bool) -> str:
    """Find the data set that has these bags, or else the one that is most like them."""
    summary, trained = dataset.summary(), _trained_on(results)
    for name, data in trained.items():
        if data["checksum"] == dataset.fingerprint:
            return name
    alike = [n for n, data in trained.items() if all(data.get(k) == summary[k] for k in _SIZES)]
    if not alike and len(trained) > 1:
        raise InputError(
            f"these bags are none of the study's data sets, {listing(trained)}. "
            "Give one of those, read with the same options."
        )
    name = min(alike or trained, key=lambda name: _has_another_target(trained[name], summary))
    if _has_another_target(trained[name], summary) and not names_its_target:
        theirs, ours = _target(trained[name]), _target(summary)
        raise InputError(
            f"the study's target is {listing(theirs)}, but here it would be {listing(ours)}. Name "
            "the one that you want, as with `label_column`, and give the study's other options."
        )
    _notify_of_differences(name, trained[name], summary)
    return name


def _trained_on(results: Results) -> dict[str, dict[str, Any]]:
    return {name: data for name, data in results.datasets.items() if "external_to" not in data}


def _target(summary: Mapping[str, Any]) -> list[str]:
    """The target's columns, without the name of their table."""
    columns = summary.get("columns", {})
    named = list(columns.get("target", {}).values()) or [columns.get("label")]
    names = [name for one in named for name in (one if isinstance(one, list) else [one]) if name]
    return [name.rsplit(" in ", 1)[0] for name in names]


def _has_another_target(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Some formats have no name for their target."""
    first, second = ({*map(key, _target(summary))} for summary in (one, other))
    return bool(first and second) and first != second


def _notify_of_differences(name: str, theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> None:
    classes = list(ours["classes"])
    if len(classes) == 2 and theirs.get("positive_class") == classes[0]:
        notify(
            f"The study's positive class is {classes[0]!r}, but this model's will be "
            f"{classes[1]!r}. Set `positive_class` to keep the study's."
        )
    before, now = (data.get("columns", {}).get("features", ()) for data in (theirs, ours))
    new = [feature for feature in now if before and feature not in before]
    notify(
        f"These bags, with their features, targets and groups, are not known to be those of the "
        f"study's {name!r}, so its score is not given for this model."
        + (f" The study did not train on {listing(new)}." if new else ""),
        is_caution=True,
    )
