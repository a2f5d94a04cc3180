"""From a data set to a saved model."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from hybrid.errors import InputError
from hybrid.estimators import BagEstimator
from hybrid.learners import registry
from hybrid.loading import load
from hybrid.notices import notify
from hybrid.plugins import load_plugins
from hybrid.plurals import quantity
from hybrid.reading.options import SPLIT_OPTIONS, paths_in
from hybrid.samples.inputs import ALL
from hybrid.trained import marks_path
from hybrid.training.stored import StoredSettings
from hybrid.types import PathLike
from sweeps.apply.outputs import check_output
from sweeps.apply.study_data import is_in_study, name_in_study, question_of
from sweeps.apply.study_options import COLUMN_OPTIONS, inherited_options, not_found
from sweeps.report.evidence import StoredScores
from sweeps.report.groups import UnknownGroupsError
from sweeps.report.loading import load_results
from sweeps.report.results import SPLIT, Results

_CHOICES = ("method", "network")


def fit(
    data: Any,
    out: PathLike,
    settings: Mapping[str, Any] | None = None,
    *,
    sweep: PathLike | None = None,
    folds: int = 1,
    seed: int = 0,
    device: str = "cpu",
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> BagEstimator:
    """Train one model on all of a data set, and save it.

    Parameters
    ----------
    data : str, path or DataFrame
        As for `hybrid.load_dataset`.
    out : path
        The model's file. The marks of its training bags go beside it.
    settings : dict, optional
        A study's grid keys, such as `method` and `xi`. With none, the method is auto2.
    sweep : path, optional
        The store of a finished study, whose best setting is taken, with `settings` on top. If the
        study names `data`, its reading options are taken too, with `read_options` on top.
    folds : int
        Above 1, the model averages this many, each of which lacks one fold of the bags.
    seed : int
        The seed of all random choices.
    device : "cpu", "cuda" or "mps"
        Where networks train.
    data_dir : path, optional
        A folder that holds the built-in sets.
    plugins : list of paths
        Python files that register plug-ins.
    **read_options
        The reading options, such as `bag_column`.

    Returns
    -------
    BagClassifier, BagRegressor or BagSurvival
        The fitted estimator for the data's task.
    """
    given = dict(settings or {})
    results = load_results(sweep) if sweep else None
    study_text = results.manifest.text if results and results.manifest else ""
    of_study, guessed = inherited_options(data, study_text, read_options)
    read_options = of_study | read_options
    for path in (out, marks_path(out)):
        check_output(path, data, *paths_in(read_options), *plugins)
    load_plugins(*plugins)
    uses = [given, *(results.values.values() if results else ())]
    picks_inputs = any(values.get("use", ALL) != ALL for values in uses)
    dataset = load(data, data_dir, read_options, parts_metadata=picks_inputs)
    if results and guessed and not is_in_study(results, dataset):
        raise not_found(guessed[0])
    results = results and question_of(results, dataset)
    if results and results.task.name != dataset.task.name:
        raise InputError(
            f"the study in {sweep} is for {results.task.name}, but the data is read for "
            f"{dataset.task.name}. Give the study's reading options here too, such as `task`."
        )
    dataset.require_targets()
    values = given
    if results:
        name = name_in_study(results, dataset, bool(COLUMN_OPTIONS & read_options.keys()))
        values = _with_the_best(given, _best_settings(results, name, is_in_study(results, dataset)))
    all_parts = bool(of_study.keys() & set(SPLIT_OPTIONS))  # the study's splits were for testing
    if all_parts:
        notify("The model is trained on all parts of the study's splits.")
    elif dataset.splits and len(dataset.splits.folds) == 1:
        notify("Training on the split's training part only.")
    elif dataset.splits:
        notify("There are several splits, so the model is trained on all of their bags.")
    values = values | {"method": registry.method_of(values)}
    registry.resolve(values)
    registry.check_keys_are_read(given, [values])
    registry.notify_of_idle_keys([{"method": values["method"], **given}] if not results else [])
    estimator = BagEstimator.for_task(dataset.task)(**values, random_state=seed, device=device)
    estimator.fit_dataset(dataset, will_save=True, folds=folds, all_parts=all_parts).save(out)
    return estimator


def _with_the_best(given: Mapping[str, Any], best: StoredSettings) -> dict[str, Any]:
    """The model gets every label, and keeps instances only if that is asked for here."""
    is_other = any(given.get(key, best.named.get(key)) != best.named.get(key) for key in _CHOICES)
    values = dict(best.changed if is_other else best.named)  # another method has its own defaults
    values.pop("keep_instances", None)
    if "epochs" in given:
        values.pop("min_steps", None)
    return values | {"labelled_fraction": 1.0} | dict(given)


def _best_settings(results: Results, name: str, is_same_data: bool) -> StoredSettings:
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
    scored = f" {over}, its {metric.title} is {score}." if is_same_data else ""
    notify(f"Using {results.names[best]}{picked}.{scored}")
    return results.settings[best]
