"""From a data set to a saved model, and from a saved model to predictions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hybrid.data.arrays import bags_like
from hybrid.data.dataset import Dataset
from hybrid.data.loading import load_dataset
from hybrid.data.raw import PATH_OPTIONS
from hybrid.data.remembered import expected_from, unit_warnings
from hybrid.errors import InputError, listing
from hybrid.estimator import BagEstimator
from hybrid.learners import registry
from hybrid.plugins import load_plugins
from hybrid.storage.atomic import check_writable, write_output
from hybrid.types import Array
from sweeps.console import Tell, silent
from sweeps.readouts import read_out
from sweeps.report.escape import spreadsheet_frame
from sweeps.report.results import SPLIT, Results, load_results

PathLike = str | os.PathLike[str]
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


def predict(
    model: PathLike | BagEstimator,
    data: Any,
    out: PathLike | None = None,
    *,
    instance_scores: PathLike | None = None,
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    tell: Tell = silent,
    **read_options: Any,
) -> pd.DataFrame:
    """A row a bag: its id and its prediction, in the task's columns. Written to `out`, if given."""
    for path in filter(None, (out, instance_scores)):
        check_output(
            path,
            data,
            model,
            *map(read_options.get, PATH_OPTIONS),
            *plugins,
            out if path is instance_scores else None,
        )
    load_plugins(*plugins)
    estimator = loaded(model)
    dataset = load_for(estimator, data, data_dir, read_options)
    for notice in (*dataset.notices, *unit_warnings(estimator.read_options_, dataset)):
        tell(notice)
    frame = predictions(estimator, dataset.bag_ids, estimator.outputs(dataset.bags))
    if out:
        write_csv(frame, out)
    if instance_scores:
        write_csv(_instance_scores(estimator, dataset), instance_scores)
    return frame


def predictions(estimator: BagEstimator, bag_ids: Sequence[str], outputs: Array) -> pd.DataFrame:
    return pd.DataFrame({"bag": bag_ids, **read_out(estimator).columns(outputs)})


def _instance_scores(estimator: BagEstimator, data: Dataset) -> pd.DataFrame:
    scores, owners = np.concatenate(estimator.instance_scores(data.bags)), data.bags.owners
    place = {
        "bag": np.array(data.bag_ids, dtype=object)[owners],
        "instance": np.arange(len(scores)) - data.bags.offsets[owners] + 1,
    }
    by_class = zip((f"score_{n}" for n in read_out(estimator).names), scores.T, strict=False)
    columns = {"score": scores} if scores.ndim == 1 else dict(by_class)
    return with_own_columns(pd.DataFrame(place | columns), own_instance_columns(data))


def own_instance_columns(data: Dataset) -> pd.DataFrame:
    """The user's columns that are no features, such as ids. Plain whole numbers become such."""
    if data.instance_columns is None:
        return pd.DataFrame(index=range(data.bags.sizes.sum()))
    own = data.instance_columns
    texts = own.select_dtypes(exclude="float").astype(str)
    whole = [name for name in texts if texts[name].str.fullmatch("0|-?[1-9][0-9]{0,17}").all()]
    own = own.assign(**texts)
    return own.astype(dict.fromkeys(whole, "int64"))


def with_own_columns(ours: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """One of the user's that has the name of one of ours gets `own_` in front."""
    for name in {*ours, "attention"} & set(own):
        new = f"own_{name}"
        while new in own:
            new = f"own_{new}"
        own = own.rename(columns={name: new})
    return ours.join(own)


def loaded(model: PathLike | BagEstimator) -> BagEstimator:
    return model if isinstance(model, BagEstimator) else BagEstimator.load(model)


def load_for(
    estimator: BagEstimator,
    data: Any,
    data_dir: PathLike | None,
    options: Mapping[str, Any],
    classes: Sequence[str] | None = None,
    also: str | None = None,
) -> Dataset:
    """Read as the model's own data was.

    `classes` asks for the targets, and is empty for a task without any. `also` asks for a column.
    """
    features, count = estimator.feature_names_, estimator.n_features_in_
    expected = expected_from(
        estimator.read_options_, features, count, classes or (), classes is not None
    )
    if also:
        expected = expected.model_copy(update={"others": [*expected.others, also]})
    dataset = load_dataset(data, data_dir, expected=expected, **options)
    bags_like(dataset.bags, features, count, dataset.task.name)
    return dataset


def check_output(out: PathLike, *inputs: Any) -> None:
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == Path(out).resolve():
            raise InputError(
                f"writing to {out} would overwrite a file in use. Choose another name."
            )
    check_writable(Path(out))


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    write_output(Path(path), spreadsheet_frame(frame).to_csv(index=False).encode())
