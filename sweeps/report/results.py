"""A store's trials, loaded for a report or a notebook."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import InputError, listing, suggestion
from hybrid.tasks import (
    Classification,
    Metric,
    Multilabel,
    Regression,
    Survival,
    Task,
    task_named,
)
from hybrid.training.stored import StoredSettings
from hybrid.types import Array
from sweeps.report.groups import groups_of
from sweeps.report.naming import name_all, varying_keys
from sweeps.store.folder import Store
from sweeps.store.manifest import Manifest, ReportOptions

CELL = ["dataset", "settings"]
SPLIT = ["split_seed", "fold"]


@dataclass(frozen=True, eq=False)
class Results:
    store: Store
    manifest: Manifest | None  # None where only the Parquet files were kept
    trials: pd.DataFrame
    bag_columns: pa.Table  # a row for each of `trials`
    cells: pd.DataFrame  # dataset, settings and the trials wanted, in the study's order
    datasets: dict[str, dict[str, Any]]
    settings: dict[str, StoredSettings]  # by their text, which is the column `settings`
    damaged: list[str]

    @cached_property
    def task(self) -> type[Task]:
        """A study has one. Rows of format 1 name none."""
        names = (data.get("task", Classification.name) for data in self.datasets.values())
        return type(task_named(next(names), ()))

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.task.metrics

    @property
    def main_metric(self) -> Metric:
        return self.task.main_metric

    @property
    def loss_metric(self) -> Metric:
        return self.task.loss_metric

    def output_names(self, dataset: str) -> list[str]:
        """Of the classes or labels of a data set that has a finished trial, or else numbers."""
        data = self.datasets[dataset]
        if named := data.get("labels") or data.get("classes"):
            return list(named)
        first = self.finished[self.finished["dataset"] == dataset].head(1)
        return list(map(str, range(self.per_bag(first, "test_logits").shape[1])))

    def task_of(self, dataset: str) -> Task:
        return task_named(self.task.name, self.output_names(dataset))

    def __repr__(self) -> str:
        return f"<{len(self.trials):,} trials on {listing(self.datasets)}>"

    @cached_property
    def names(self) -> dict[str, str]:
        cells = reversed(self.manifest.cells) if self.manifest else ()
        return name_all(self.settings, {c.settings.text: c.name for c in cells if c.name})

    @cached_property
    def values(self) -> dict[str, dict[str, Any]]:
        return {text: one.values for text, one in self.settings.items()}

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.trials[self.trials["status"] == "ok"]

    @property
    def missing(self) -> int:
        return int(self.cells["wanted"].sum()) - len(self.trials)

    @cached_property
    def options(self) -> ReportOptions:
        if self.manifest:
            return self.manifest.report
        each = self.finished.groupby("dataset")
        margins = [self.task_of(name).default_margin(self.targets(own)) for name, own in each]
        return ReportOptions(margin=min(margins)) if margins else ReportOptions()

    @property
    def external(self) -> dict[str, str]:
        """The external test sets, each with the data set whose models it tests."""
        return {
            n: data["external_to"] for n, data in self.datasets.items() if "external_to" in data
        }

    def has_fixed_splits(self, dataset: str) -> bool:
        schemes = self.trials["split_scheme"][self.trials["dataset"] == dataset]
        return dataset in self.external or bool(schemes.head(1).str.startswith("given").any())

    def margin(self, metric: Metric) -> float:
        return self.options.margin_of(metric)

    def per_bag(self, trials: pd.DataFrame, column: str) -> Array:
        """A column's entries for these finished trials' test bags, end to end."""
        values = pc.list_flatten(self.bag_columns[column].take(trials.index.to_numpy()))
        if column not in ("test_logits", "test_targets"):
            return np.asarray(values.to_numpy())
        return pc.list_flatten(values).to_numpy().reshape(len(values), -1).astype(np.float64)

    def targets(self, trials: pd.DataFrame) -> Array:
        """Of these finished trials' test bags, as the task has them."""
        if self.task is Classification:
            return self.per_bag(trials, "test_labels")
        targets = self.per_bag(trials, "test_targets")
        return targets[:, 0] if self.task is Regression else targets

    def groups(self, dataset: str) -> Array | None:
        """The group of each bag, by its position. None if there are no groups."""
        trials = self.finished[self.finished["dataset"] == dataset]
        rows = self.bag_columns.take(trials.index.to_numpy())
        return groups_of(self.datasets[dataset], rows, trials.groupby(SPLIT).ngroup().to_numpy())

    def predictions(self, **chosen: Any) -> pd.DataFrame:
        """One setting's scores on one data set, with a row for each test bag of each trial.

        `chosen` are `dataset` and as many grid keys as single the setting out, or else `setting`,
        its name in the report. A score is the log-odds of the positive class. With more classes it
        is an array, of logits. Labels are class numbers, and `attrs["classes"]` has their names.

        In regression, `label` is the target and `score` its prediction. With several labels both
        are arrays. In survival, `time` and `event` replace `label`, and `score` is a risk.
        """
        dataset, text = self._cell(chosen)
        trials = self.finished[(self.finished[CELL] == [dataset, text]).all(axis=1)]
        if trials.empty:
            raise InputError(f"{self.names[text]} has no finished trial on {dataset}.")
        folds = self.trials["fold"].max() + 1
        of_trials = trials.assign(split=trials["split_seed"] * folds + trials["fold"])
        repeated = of_trials.loc[trials.index.repeat(trials["n_test"])].reset_index(drop=True)
        frame = repeated[["split"]].assign(
            bag=self.per_bag(trials, "test_bag_ids"), **self._labels_and_scores(trials)
        )
        if (groups := self.groups(dataset)) is not None:
            frame["group"] = groups[self.per_bag(trials, "test_bags")]
        for column in ("init", "threshold"):  # only where they say something
            if repeated[column].any():
                frame[column] = repeated[column]
        frame.attrs["task"] = self.task.name
        if self.task.has_classes:
            frame.attrs["classes"] = self.output_names(dataset)
        return frame

    def _labels_and_scores(self, trials: pd.DataFrame) -> dict[str, Any]:
        targets, outputs = self.targets(trials), self.per_bag(trials, "test_logits")
        if self.task is Survival:
            return {
                "time": targets[:, 0],
                "event": targets[:, 1].astype(int),
                "score": outputs[:, 0],
            }
        if self.task is Regression:
            return {"label": targets, "score": outputs[:, 0]}
        if self.task is Multilabel:
            return {"label": list(targets), "score": list(outputs)}
        score = outputs[:, 1] - outputs[:, 0] if outputs.shape[1] == 2 else list(outputs)
        return {"label": targets.astype(np.int64), "score": score}

    def _cell(self, chosen: dict[str, Any]) -> tuple[str, str]:
        known = {"dataset", "setting", "settings"}.union(*self.values.values())
        for key in chosen.keys() - known:
            raise InputError(f"no setting of the study has {key}.{suggestion(key, known)}")
        if chosen.get("method") == "hdgm" and chosen.get("alpha") == 1:  # which is stored as D
            chosen = chosen | {"method": "discriminative"}
        found = []
        for dataset, text in self.cells[CELL].itertuples(index=False):
            own = {"dataset": dataset, "setting": self.names[text], "settings": text}
            if chosen.items() <= (self.values[text] | own).items():
                found.append((dataset, text))
        if not found:
            raise InputError(
                f"no setting matches {chosen}. The data sets are {listing(self.datasets)}, and the "
                f"settings {listing(self.names.values())}."
            )
        if len(found) > 1:
            datasets, texts = map(set, zip(*found, strict=True))
            keys = ["dataset"] * (len(datasets) > 1)
            keys += ["method"] * (len({self.values[text]["method"] for text in texts}) > 1)
            keys += varying_keys(self.settings[text] for text in texts)
            raise InputError(
                f"{len(found)} settings match. Also give {', '.join(keys or ['setting'])}."
            )
        return found[0]
