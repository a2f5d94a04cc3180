"""Which of a study's data sets a model is about to be trained on, and whether it is the same."""

from collections.abc import Mapping
from typing import Any

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.spelling import key
from sweeps.report.results import Results

_SIZES = ("instances", "features", "classes", "bag_sizes")
_CHECKSUMS_SINCE = 2  # the algorithm version that brought today's checksums


def same_in_study(results: Results, dataset: Dataset) -> str | None:
    """Return the name of the study's data set that is exactly this one, if there is one."""
    checksums = {data["checksum"]: name for name, data in _trained_on(results).items()}
    return checksums.get(dataset.fingerprint)


def question_of(results: Results, name: str | None) -> Results:
    """Of a study with several targets, take the part that has the data set of this name."""
    if len(results.questions) == 1:
        return results
    for part in results.questions.values():
        if name in part.datasets:
            return part
    raise InputError(
        f"the study asks about {listing(results.questions)}, and this data is none of those. Give "
        "a file with the name that it has in the study, and name one target's column."
    )


def most_alike(results: Results, dataset: Dataset) -> str:
    """Find the study's data set for data that neither its path nor its checksum identifies."""
    summary, trained = dataset.summary(), _trained_on(results)
    alike = [n for n, data in trained.items() if all(data.get(k) == summary[k] for k in _SIZES)]
    alike = [name for name in alike if not _has_another_target(trained[name], summary)]
    if len(candidates := alike or list(trained)) > 1:
        raise InputError(
            f"these bags are not known to be one of the study's data sets, {listing(trained)}. "
            "Give one of those, under the name that its file has in the study."
        )
    return candidates[0]


def check_differences(results: Results, name: str, dataset: Dataset, names_target: bool) -> None:
    """Say how data differs from the study's, and refuse another target that is only a guess."""
    theirs, ours = results.datasets[name], dataset.summary()
    if _has_another_target(theirs, ours):
        theirs_named, ours_named = listing(_target(theirs)), listing(_target(ours))
        change = f"study's target is {theirs_named}, but here it is {ours_named}."
        if not names_target:
            raise InputError(
                f"the {change} Name the one that you want, as with `label_column`, and give the "
                "study's other options."
            )
        notify(f"The {change}", is_caution=True)
    if len(dataset.classes) == 2 and theirs.get("positive_class") == dataset.classes[0]:
        notify(
            f"The study's positive class is {dataset.classes[0]!r}, but this model's will be "
            f"{dataset.classes[1]!r}. Set `positive_class` to keep the study's."
        )
    before, now = (data.get("columns", {}).get("features", ()) for data in (theirs, ours))
    if new := [feature for feature in now if before and feature not in before]:
        notify(f"The study did not train on {listing(new)}.", is_caution=True)
    if results.manifest and results.manifest.algorithm < _CHECKSUMS_SINCE:
        notify(
            "The store is from an earlier release, whose checksums can't show that these are the "
            f"bags of its {name!r}. So its score is not given for this model."
        )
    else:
        notify(
            f"These bags, their features, targets or groups differ from the study's {name!r}, so "
            "its score is not given for this model.",
            is_caution=True,
        )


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
