"""The settings that a finished study recommends for a model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.reading.dataset import Dataset
from hybrid.training.stored import StoredSettings
from sweeps.apply.study_data import check_differences, most_alike, question_of, same_in_study
from sweeps.apply.study_options import Inherited
from sweeps.report.evidence import StoredScores
from sweeps.report.groups import UnknownGroupsError
from sweeps.report.results import SPLIT, Results

_CHOICES = ("method", "network")


def settings_from(
    results: Results,
    dataset: Dataset,
    inherited: Inherited,
    names_target: bool,
    given: Mapping[str, Any],
) -> dict[str, Any]:
    """Take the study's best setting for this data. Its score is quoted only for the same data."""
    same = same_in_study(results, dataset)
    if inherited.guessed and not same:
        raise InputError(
            f"this data differs from the study's, and the study's `{inherited.guessed[0]}` could "
            "only be looked for in the current folder. Give that option here too."
        )
    results = question_of(results, name := same or inherited.dataset)
    if results.task.name != dataset.task.name:
        raise InputError(
            f"the study in {results.store.location} is for {results.task.name}, but the data is "
            f"read for {dataset.task.name}. Give the study's reading options here too, such as "
            "`task`."
        )
    dataset.require_targets()
    name = name if name in results.datasets else most_alike(results, dataset)
    if not same:
        check_differences(results, name, dataset, names_target)
    theirs = (results.datasets[name].get("splits") or {}).get("digest")
    has_other_splits = bool(theirs and dataset.splits and dataset.splits.digest != theirs)
    if same and has_other_splits:
        notify("The splits differ from the study's, so its score is not given for this model.")
    best, account = _best_settings(results, name, quotes_score=bool(same) and not has_other_splits)
    if changed := [k for k, v in given.items() if k != "keep_instances" and best.named.get(k) != v]:
        notify(f"The study points to {account} This model differs from it in {listing(changed)}.")
    else:
        notify(f"Using {account}")
    return _with_the_best(given, best)


def _with_the_best(given: Mapping[str, Any], best: StoredSettings) -> dict[str, Any]:
    """The model gets every label, and keeps instances only if that is asked for here."""
    is_other = any(given.get(key, best.named.get(key)) != best.named.get(key) for key in _CHOICES)
    values = dict(best.changed if is_other else best.named)  # another method has its own defaults
    values.pop("keep_instances", None)
    if "epochs" in given:
        values.pop("min_steps", None)
    return values | {"labelled_fraction": 1.0} | dict(given)


def _best_settings(results: Results, name: str, quotes_score: bool) -> tuple[StoredSettings, str]:
    """Return the best setting on a data set, and its name with what the study says of it."""
    sweep = results.store.location
    if results.missing:
        raise InputError(
            f"the study in {sweep} lacks {results.missing} trials. Run it to its end first."
        )
    trials, metric = results.trials[results.trials["dataset"] == name], results.main_metric
    trials = trials[~trials["settings"].isin(trials["settings"][trials["status"] != "ok"])]
    shares = trials["settings"].map(lambda text: results.values[text]["labelled_fraction"])
    trials = trials[shares == shares.max()]  # as in the report: the model will get every label
    # On the splits that all of them ran, as a mean over other splits is not comparable.
    by_trial = {"index": [*SPLIT, "init"], "columns": "settings"}
    scores = trials.pivot(**by_trial, values=metric.column).dropna()
    if scores.empty:
        raise InputError(f"no setting in {sweep} has a score without diverging. See its report.")
    # A split with no score still counts where the report decides how to weigh the splits.
    all_ran = trials.pivot(**by_trial, values="status").dropna().index
    is_shared = pd.MultiIndex.from_frame(trials[[*SPLIT, "init"]]).isin(all_ran)
    shared, rivals = trials[is_shared], list(trials["settings"].unique())
    try:
        stored = StoredScores(results, name, shared)
    except UnknownGroupsError:
        means = scores[rivals].mean()
        best = (metric.sign * means).idxmax()
        score = f"{metric.show(means[best])}, which is optimistic, as it was picked on test scores"
    else:
        winner = stored.evidence(metric).winner(stored.numbered([rivals])[0], metric.sign)
        best, score = stored.settings[winner.setting], metric.show(winner.corrected)
        if len(rivals) > 1:
            score += ", corrected for picking the best"
    picked = f", which scored best of {len(rivals):,} settings" if len(rivals) > 1 else ""
    over = f"Over the {quantity(len(scores), 'trial')} that all settings share"
    scored = f" {over}, its {metric.title} is {score}." if quotes_score else ""
    return results.settings[best], f"{results.names[best]}{picked}.{scored}"
