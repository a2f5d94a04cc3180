"""From a saved model to predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.data.arrays import bags_like
from hybrid.data.dataset import Dataset
from hybrid.data.loading import load_dataset
from hybrid.data.read_options import PATH_OPTIONS
from hybrid.data.remembered import expected_from, unit_warnings
from hybrid.estimator import BagEstimator
from hybrid.plugins import load_plugins
from hybrid.types import Array
from sweeps.console import Tell, silent
from sweeps.outputs import PathLike, check_output, write_csv
from sweeps.readouts import read_out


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
    """Each bag's id and prediction, in the task's columns. Written to `out`, if given."""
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
