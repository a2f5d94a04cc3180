"""From a saved model to predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hybrid.checks.shift import Screening, notify_of_withheld
from hybrid.loading import load
from hybrid.notices import notify
from hybrid.plugins import load_plugins
from hybrid.reading.dataset import Dataset
from hybrid.reading.options import paths_in
from hybrid.reading.places import with_coords
from hybrid.trained import TrainedModel
from hybrid.types import Array, PathLike
from sweeps.apply.outputs import check_output, write_csv


def predict(
    model: PathLike | TrainedModel,
    data: Any,
    out: PathLike | None = None,
    *,
    instance_scores: PathLike | None = None,
    times: Sequence[float] = (),
    data_dir: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    **read_options: Any,
) -> pd.DataFrame:
    """Predict each bag with a saved model.

    Parameters
    ----------
    model : path or fitted estimator
    data : str, path or DataFrame
        As for `hybrid.load_dataset`. It is read as the model's training data was.
    out : path, optional
        A CSV file for the result.
    instance_scores : path, optional
        A CSV file for a score of each instance.
    times : sequence of float, optional
        In survival, add each bag's chance of no event up to each of these times.
    data_dir : path, optional
        A folder that holds the built-in sets.
    plugins : list of paths
        Python files that register the model's plug-in.
    **read_options
        The reading options, such as `bag_column`.

    Returns
    -------
    DataFrame
        A row for each bag: its id, the task's columns, `novelty` and `withheld`. A model that
        averages folds also gives their `disagreement`.
    """
    for path in filter(None, (out, instance_scores)):
        check_output(
            path,
            data,
            model,
            *paths_in(read_options),
            *plugins,
            out if path is instance_scores else None,
        )
    load_plugins(*plugins)
    estimator = loaded(model)
    dataset = load_for(estimator, data, data_dir, read_options)
    screening = screened(estimator, dataset, read_options, "get no prediction")
    outputs = estimator.screened_outputs(dataset.samples, screening)
    frame = predictions(estimator, dataset.bag_ids, outputs, screening)
    if (spread := estimator.disagreement(dataset.samples)) is not None:
        frame["disagreement"] = np.where(screening.withheld == "", spread, np.nan)
    if len(times):
        chances = estimator.chances_of_no_event(outputs, times)
        chances[screening.withheld != ""] = np.nan
        frame[[f"survival_{time:g}" for time in times]] = chances
    if instance_scores:
        write_csv(_instance_scores(estimator, dataset, screening), instance_scores)
    if out:
        write_csv(frame, out)
    return frame


def screened(
    estimator: TrainedModel, data: Dataset, options: Mapping[str, Any], effect: str
) -> Screening:
    """`effect` is what happens to the bags that are withheld."""
    if estimator.familiar_ is None:
        notify(
            "This model is from a release that kept no summary of its training bags, so new bags "
            "are not checked against them. Fit it again to have that."
        )
    screening = estimator.screening_of(
        data.samples, options.get("allow_shift", False), data.lacking
    )
    notify_of_withheld(screening, data.bag_ids, effect)
    return screening


def predictions(
    estimator: TrainedModel, bag_ids: Sequence[str], outputs: Array, screening: Screening
) -> pd.DataFrame:
    frame = pd.DataFrame(estimator.read_out.columns(outputs))
    if (is_withheld := screening.withheld != "").any():
        whole = frame.select_dtypes(exclude="float")  # a class 1 must not become 1.0
        frame = frame.astype(dict.fromkeys(whole, object)).mask(pd.Series(is_withheld), axis=0)
    frame.insert(0, "bag", list(bag_ids))
    return frame.assign(novelty=screening.novelty.round(3), withheld=screening.withheld)


def _instance_scores(estimator: TrainedModel, data: Dataset, screening: Screening) -> pd.DataFrame:
    scores, owners = estimator.screened_instance_scores(data.samples, screening), data.bags.owners
    place = {
        "bag": np.array(data.bag_ids, dtype=object)[owners],
        "instance": np.arange(len(scores)) - data.bags.offsets[owners] + 1,
    }
    by_class = zip((f"score_{n}" for n in estimator.read_out.names), scores.T, strict=False)
    columns = {"score": scores} if scores.ndim == 1 else dict(by_class)
    return with_user_columns(pd.DataFrame(place | columns), data.user_columns)


def with_user_columns(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """One of the user's that has the name of one of ours gets `own_` in front."""
    for name in {*ours, "attention"} & set(theirs):
        new = f"own_{name}"
        while new in theirs:
            new = f"own_{new}"
        theirs = theirs.rename(columns={name: new})
    return ours.join(theirs)


def loaded(model: PathLike | TrainedModel) -> TrainedModel:
    return model if isinstance(model, TrainedModel) else TrainedModel.load(model)


def load_for(
    estimator: TrainedModel,
    data: Any,
    data_dir: PathLike | None,
    options: Mapping[str, Any],
    classes: Sequence[str] | None = None,
    also: str | None = None,
) -> Dataset:
    """Read as the model's own data was.

    `classes` asks for the targets, and is empty for a task without any. `also` asks for a column.
    """
    like = estimator.recipe(classes or ())
    if also:
        like = like.amended(left_out=like.left_out | {also: "asked for"})
    dataset = load(data, data_dir, options, like=like, has_target=classes is not None)
    for caution in estimator.cautions_:
        notify(f"In the model's training: {caution}", is_caution=True)
    dataset = replace(dataset, samples=estimator.matched(dataset.samples))
    return with_coords(dataset) if estimator.needs_coords else dataset
