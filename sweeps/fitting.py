"""From a data set to a saved model."""

from collections.abc import Mapping, Sequence
from typing import Any

from hybrid.data.dataset import Dataset
from hybrid.data.loading import load_dataset
from hybrid.data.read_options import PATH_OPTIONS
from hybrid.errors import InputError, listing
from hybrid.estimator import BagEstimator
from hybrid.learners import registry
from hybrid.plugins import load_plugins
from sweeps.console import Tell, silent
from sweeps.outputs import PathLike, check_output
from sweeps.report.loading import load_results
from sweeps.report.results import SPLIT, Results

DEFAULT_RECIPE = "auto2"


def fit(
    data: Any,
    out: PathLike,
    settings: Mapping[str, Any] | None = None,
    *,
    sweep: PathLike | None = None,
    seed: int = 0,
    device: str = "cpu",
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    tell: Tell = silent,
    **read_options: Any,
) -> BagEstimator:
    """Train on all of `data` and save the model.

    The settings are those of the best row of the finished study in `sweep`, with `settings` on top.
    With neither, the method is auto2.
    """
    given = dict(settings or {})
    check_output(out, data, *map(read_options.get, PATH_OPTIONS), *plugins)
    load_plugins(*plugins)
    dataset = load_dataset(data, data_dir, **read_options)
    results = load_results(sweep) if sweep else None
    if results and results.task.name != dataset.task.name:
        raise InputError(
            f"the study in {sweep} is for {results.task.name}, but the data is read for "
            f"{dataset.task.name}. Give the study's reading options here too, such as `task`."
        )
    dataset.require_targets()
    for notice in dataset.notices:
        tell(notice)
    if dataset.splits:
        one = "Training on the split's training part only."
        tell(
            one
            if len(dataset.splits.folds) == 1
            else "There are several splits, so the model is trained on all of their bags."
        )
    kind = BagEstimator.for_task(dataset.task)
    base = (
        _best_settings(results, dataset, tell)
        if results
        else {"method": _default_method(given, kind)}
    )
    registry.resolve(base | given)
    registry.check_keys_are_read(given, [base | given])
    for notice in registry.idle_notices([base | given]):
        tell(notice)
    estimator = kind(**base | given, random_state=seed, device=device)
    estimator.fit_dataset(dataset, saving=True).save(out)
    if estimator.model_.reveals_instances():
        tell(
            f"{out} holds training instances, so sharing it shares data. The method auto2 with the "
            "setting keep_instances=false makes a model without any."
        )
    return estimator


def _default_method(given: Mapping[str, Any], kind: type[BagEstimator]) -> str:
    """Settings that the recipe doesn't read ask for a network."""
    read = registry.built_in()[DEFAULT_RECIPE].defaults()
    return DEFAULT_RECIPE if given.keys() <= read.keys() else str(kind().method)


def _best_settings(results: Results, dataset: Dataset, tell: Tell) -> dict[str, Any]:
    sweep = results.store.location
    if results.missing:
        raise InputError(
            f"the study in {sweep} lacks {results.missing} trials. Run it to its end first."
        )
    own = {name: data for name, data in results.datasets.items() if "external_to" not in data}
    names = [name for name, data in own.items() if data["checksum"] == dataset.fingerprint]
    names = names or [name for name, data in own.items() if _same_but_for_groups(data, dataset)]
    if not names:
        names = [name for name, data in own.items() if _same_but_flipped(data, dataset)]
        if names:
            tell(
                f"The study's positive class is {dataset.classes[0]!r}, but this model's will be "
                f"{dataset.classes[1]!r}. Set `positive_class` to keep the study's."
            )
    if not names:
        if len(own) > 1:
            raise InputError(
                f"these bags are none of the study's data sets, {listing(own)}. "
                "Give one of those, read with the same options."
            )
        names = list(own)
        tell(f"These are not the bags that the study ran on, {names[0]!r}. Using its best setting.")
    trials, metric = results.trials[results.trials["dataset"] == names[0]], results.main_metric
    trials = trials[~trials["settings"].isin(trials["settings"][trials["status"] != "ok"])]
    shares = trials["settings"].map(lambda text: results.values[text]["labelled_fraction"])
    trials = trials[shares == shares.max()]  # as in the report: the model will get every label
    # On the splits that all of them ran, as a mean over other splits is not comparable.
    scores = trials.pivot(index=[*SPLIT, "init"], columns="settings", values=metric.column).dropna()
    if scores.empty:
        raise InputError(f"no setting in {sweep} has a score without diverging. See its report.")
    means = scores[trials["settings"].unique()].mean()
    best = (metric.sign * means).idxmax()
    tell(
        f"Using {results.names[best]}, whose mean {metric.title} was the best, "
        f"{metric.show(means[best])}, over the {len(scores):,} trials that all settings share. "
        "That figure is optimistic, as it was picked on test scores."
    )
    return {**results.settings[best].changed, "labelled_fraction": 1.0}


def _same_but_for_groups(stored: Mapping[str, Any], dataset: Dataset) -> bool:
    # A store of format 1 has no such checksum, and a folder has another on disk than in memory.
    held = stored.get("on_disk", False), bool(stored.get("nonzeros"))
    if "checksum_without_groups" in stored and held == (
        dataset.bags.on_disk,
        dataset.bags.is_sparse,
    ):
        return bool(stored["checksum_without_groups"] == dataset.fingerprint_without_groups)
    return _same_sizes(stored, dataset)


def _same_but_flipped(stored: Mapping[str, Any], dataset: Dataset) -> bool:
    return stored.get("positive_class") in dataset.classes[:1] and _same_sizes(stored, dataset)


def _same_sizes(stored: Mapping[str, Any], dataset: Dataset) -> bool:
    now = dataset.summary()
    return all(
        stored.get(key) == now[key] for key in ("instances", "features", "classes", "bag_sizes")
    )
