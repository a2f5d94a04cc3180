"""From a data set to a saved model, and from a saved model to predictions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hybrid.data.bags import Bags
from hybrid.data.dataset import Dataset
from hybrid.data.loading import is_built_in, load_dataset
from hybrid.errors import InputError, listing
from hybrid.estimator import BagClassifier
from hybrid.learners import registry
from hybrid.plugins import load_plugins
from hybrid.storage.atomic import check_writable, write_output
from hybrid.tasks.metrics import decide
from sweeps.console import Tell, silent
from sweeps.report.escape import spreadsheet_frame
from sweeps.report.results import load_results
from sweeps.report.summary import highest, summarise

PathLike = str | os.PathLike[str]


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
) -> BagClassifier:
    """Train on all of `data` and save the model.

    The settings are those of the best row of the finished study in `sweep`, with `settings` on top.
    With neither, the method is auto.
    """
    given = dict(settings or {})
    _check_output(out, data, read_options.get("labels"), *plugins)
    load_plugins(*plugins)
    dataset = load_dataset(data, data_dir, **read_options)
    dataset.require_classes()
    for notice in dataset.notices:
        tell(notice)
    base = _best_settings(sweep, dataset, tell) if sweep else {} if given else {"method": "auto"}
    registry.resolve(base | given)
    registry.check_keys_are_read(given, [base | given])
    for notice in registry.idle_notices([base | given]):
        tell(notice)
    classifier = BagClassifier(**base | given, random_state=seed, device=device)
    classifier.fit_dataset(dataset, saving=True).save(out)
    return classifier


def _best_settings(sweep: PathLike, dataset: Dataset, tell: Tell) -> dict[str, Any]:
    results = load_results(sweep)
    if results.missing:
        raise InputError(
            f"the study in {sweep} lacks {results.missing} trials. Run it to its end first."
        )
    names = [n for n, data in results.datasets.items() if data["checksum"] == dataset.fingerprint]
    if not names:
        if len(results.datasets) > 1:
            raise InputError(
                f"these bags are none of the study's data sets, {listing(results.datasets)}. "
                "Give one of those, read with the same options."
            )
        names = list(results.datasets)
        tell(f"These are not the bags that the study ran on, {names[0]!r}. Using its best setting.")
    table, metric = summarise(results), results.main_metric
    table = highest(table[(table["dataset"] == names[0]) & (table["diverged"] == 0)], metric)
    if table.empty:
        raise InputError(f"no setting in {sweep} has a score without diverging. See its report.")
    best = table.iloc[0]
    tell(
        f"Using {best['setting']}, whose mean {metric.title} was the best, "
        f"{metric.show(best[f'{metric.column}_mean'])}. "
        "That figure is optimistic, as it was picked on test scores."
    )
    return {**results.settings[best["settings"]].changed, "labelled_fraction": 1.0}


def predict(
    model: PathLike | BagClassifier,
    data: Any,
    out: PathLike | None = None,
    *,
    instance_scores: PathLike | None = None,
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    tell: Tell = silent,
    **read_options: Any,
) -> pd.DataFrame:
    """A row a bag: its id, its class, and each class's probability. Written to `out`, if given."""
    for path in filter(None, (out, instance_scores)):
        _check_output(path, data, model, *plugins, out if path is instance_scores else None)
    load_plugins(*plugins)
    classifier = model if isinstance(model, BagClassifier) else BagClassifier.load(model)
    dataset = _load_for(classifier, data, data_dir, read_options)
    bags = _matched_bags(classifier, dataset)
    for notice in dataset.notices:
        tell(notice)
    log_p, names = classifier.predict_log_proba(bags), classifier.classes_
    frame = pd.DataFrame(
        {
            "bag": dataset.bag_ids,
            "class": names[decide(log_p, classifier.model_.threshold)],
            **{f"p_{name}": np.exp(column) for name, column in zip(names, log_p.T, strict=True)},
        }
    )
    if out:
        _write_csv(frame, out)
    if instance_scores:
        scores = np.concatenate(classifier.instance_scores(bags))
        place = {
            "bag": np.array(dataset.bag_ids)[bags.owners],
            "instance": np.arange(len(scores)) - bags.offsets[bags.owners] + 1,
        }
        by_class = zip((f"score_{name}" for name in names), scores.T, strict=False)
        columns = {"score": scores} if scores.ndim == 1 else dict(by_class)
        _write_csv(pd.DataFrame(place | columns), instance_scores)
    return frame


def _load_for(
    classifier: BagClassifier, data: Any, data_dir: PathLike | None, options: dict[str, Any]
) -> Dataset:
    if isinstance(data, str) and is_built_in(data):
        return load_dataset(data, data_dir, **options)
    expected = {
        "features": classifier.feature_names_ or [],
        "bag": classifier.read_options_.get("bag_column"),
        "others": classifier.read_options_.get("other_columns", []),
    }
    return load_dataset(data, data_dir, expected=expected, **options)


def _matched_bags(classifier: BagClassifier, dataset: Dataset) -> Bags:
    bags, lacking = dataset.bags, classifier.n_features_in_ - dataset.bags.features
    if lacking > 0 and dataset.roles.get(
        "sparse"
    ):  # a sparse file needn't mention its last features
        return Bags(np.pad(bags.instances, ((0, 0), (0, lacking))), bags.sizes)
    return bags


def _check_output(out: PathLike, *inputs: Any) -> None:
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == Path(out).resolve():
            raise InputError(
                f"writing to {out} would overwrite a file in use. Choose another name."
            )
    check_writable(Path(out))


def _write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    write_output(Path(path), spreadsheet_frame(frame).to_csv(index=False).encode())
