"""From a data set to a saved model."""

from collections.abc import Mapping, Sequence
from typing import Any

from hybrid.estimators import BagEstimator
from hybrid.learners import registry
from hybrid.loading import load
from hybrid.notices import notify
from hybrid.plugins import load_plugins
from hybrid.reading.options import SPLIT_OPTIONS, paths_in
from hybrid.samples.inputs import ALL
from hybrid.trained import marks_path
from hybrid.types import PathLike
from sweeps.apply.outputs import check_output
from sweeps.apply.study_options import COLUMN_OPTIONS, inherited_options
from sweeps.apply.study_settings import settings_from
from sweeps.report.loading import load_results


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
    inherited = inherited_options(data, study_text, read_options)
    read_options = {
        option: value
        for option, value in (inherited.options | read_options).items()
        if not (results and option in SPLIT_OPTIONS and value == "none")
    }
    for path in (out, marks_path(out)):
        check_output(path, data, *paths_in(read_options), *plugins)
    load_plugins(*plugins)
    uses = [given, *(results.values.values() if results else ())]
    picks_inputs = any(values.get("use", ALL) != ALL for values in uses)
    dataset = load(data, data_dir, read_options, parts_metadata=picks_inputs)
    if results:
        names_target = bool(COLUMN_OPTIONS & read_options.keys())
        values = settings_from(results, dataset, inherited, names_target, given)
    else:
        dataset.require_targets()
        values = given
    all_parts = bool(inherited.options.keys() & set(SPLIT_OPTIONS))  # those were for testing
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
