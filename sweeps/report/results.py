"""A store's trials, loaded for a report or a notebook."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import InputError, listing, suggestion
from hybrid.tasks import DEFAULT_TASK, Metric, Task, task_named
from hybrid.tasks.shares import Tested
from hybrid.training.stored import StoredSettings
from hybrid.types import Array
from sweeps.report.groups import groups_of
from sweeps.report.naming import name_all, varying_keys
from sweeps.report.uneven import are_uneven
from sweeps.store.folder import Store
from sweeps.store.manifest import BAG_FACTS, Manifest, ReportOptions

CELL = ["dataset", "settings"]
SPLIT = ["split_seed", "fold"]


@dataclass(frozen=True, eq=False)
class Results:
    """The trials of one study.

    Attributes
    ----------
    trials : DataFrame of shape (n_trials, n_columns)
        A row for each stored trial, with its settings, its status and its scores.
    datasets : dict
        Each data set's summary, by its name.
    names : dict
        Each setting's name in the report, by its text in the column ``settings``.
    missing : int
        How many of the study's trials are not stored yet.
    """

    store: Store
    manifest: Manifest | None  # None where only the Parquet files were kept
    trials: pd.DataFrame
    bag_columns: pa.Table  # a row for each of `trials`
    cells: pd.DataFrame  # dataset, settings and the trials wanted, in the study's order
    datasets: dict[str, dict[str, Any]]
    settings: dict[str, StoredSettings]  # by their text, which is the column `settings`
    damaged: list[str]

    @cached_property
    def task(self) -> Task:
        """The task of one of `questions`, without any classes. Rows of format 1 name none."""
        return task_named(next(iter(self.datasets.values())).get("task", DEFAULT_TASK.name), ())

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
        """The names, or else the numbers, of the outputs on a data set with a finished trial."""
        data = self.datasets[dataset]
        if named := data.get("labels") or data.get("classes"):
            return list(named)
        first = self.finished_on(dataset).head(1)
        return list(map(str, range(self.per_bag(first, "test_logits").shape[1])))

    def task_of(self, dataset: str) -> Task:
        name = self.datasets[dataset].get("task", DEFAULT_TASK.name)
        return task_named(name, self.output_names(dataset))

    @cached_property
    def questions(self) -> dict[str, "Results"]:
        """The results for each target or task, whose intervals are widened to hold together."""
        asked = defaultdict(list)
        for name, data in self.datasets.items():
            asked[data.get("question"), data.get("task")].append(name)
        if len(asked) == 1 or self.manifest is None:
            return {"": self}
        targets = [target for target, _ in asked]
        return {
            target
            if target and targets.count(target) == 1
            else " ".join(filter(None, (target, task))): self._part(
                names, self.options.level / len(asked)
            )
            for (target, task), names in asked.items()
        }

    def _part(self, names: list[str], level: float) -> "Results":
        assert self.manifest is not None
        datasets = {name: self.datasets[name] for name in names}
        margin = min(data["margin"] for data in datasets.values())
        manifest = replace(
            self.manifest,
            datasets=datasets,
            cells=tuple(cell for cell in self.manifest.cells if cell.dataset in datasets),
            report=self.options.model_copy(update={"margin": margin, "level": level}),
        )
        trials, cells = (rows[rows["dataset"].isin(names)] for rows in (self.trials, self.cells))
        return Results(
            self.store,
            manifest,
            trials.reset_index(drop=True),
            self.bag_columns.take(trials.index.to_numpy()),
            cells.reset_index(drop=True),
            datasets,
            {text: self.settings[text] for text in cells["settings"]},
            self.damaged,
        )

    def __repr__(self) -> str:
        return f"<{len(self.trials):,} trials on {listing(self.datasets)}>"

    @cached_property
    def given_names(self) -> dict[str, str]:
        """The `name` of each setting's grid, where it has one."""
        cells = reversed(self.manifest.cells) if self.manifest else ()
        return {cell.settings.text: cell.name for cell in cells if cell.name}

    @cached_property
    def names(self) -> dict[str, str]:
        return name_all(self.settings, self.given_names)

    @cached_property
    def values(self) -> dict[str, dict[str, Any]]:
        return {text: settings.values for text, settings in self.settings.items()}

    @cached_property
    def varying_keys(self) -> list[str]:
        return varying_keys(self.settings.values())

    def settings_on(self, dataset: str) -> list[str]:
        return list(self.cells["settings"][self.cells["dataset"] == dataset])

    def labelled_fraction(self, settings: str) -> float:
        return self.values[settings]["labelled_fraction"]

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.trials[self.trials["status"] == "ok"]

    def finished_on(self, dataset: str) -> pd.DataFrame:
        return self.finished[self.finished["dataset"] == dataset]

    @property
    def missing(self) -> int:
        return int(self.cells["wanted"].sum()) - len(self.trials)

    @cached_property
    def options(self) -> ReportOptions:
        if self.manifest:
            return self.manifest.report
        margins = [
            self.task_of(dataset).default_margin(self.targets(trials))
            for dataset, trials in self.finished.groupby("dataset")
        ]
        return ReportOptions(margin=min(margins)) if margins else ReportOptions()

    @property
    def external(self) -> dict[str, str]:
        """The external test sets, each with the data set whose models it tests."""
        return {
            n: data["external_to"] for n, data in self.datasets.items() if "external_to" in data
        }

    @property
    def trained_sets(self) -> int:
        """How many of the data sets are not external."""
        return len(self.datasets) - len(self.external)

    def has_fixed_splits(self, dataset: str) -> bool:
        schemes = self.trials["split_scheme"][self.trials["dataset"] == dataset]
        return dataset in self.external or bool(schemes.head(1).str.startswith("given").any())

    @property
    def records_shared_bags(self) -> bool:
        """Whether the study linked the bags that its data sets share, as older ones did not."""
        return any("shared" in data for data in self.datasets.values())

    @cached_property
    def uneven(self) -> list[str]:
        """The data sets whose splits differ so much in size that scores are over all bags."""
        return [
            str(dataset)
            for dataset, trials in self.finished.groupby("dataset", sort=False)
            if are_uneven(trials["n_test"].to_numpy())
        ]

    def trained_ratio(self, dataset: str) -> float:
        """How many bags an external set's models were trained on, for each that they left out.

        It is NaN for any other set, and where the models' own splits all tested the same bags.
        """
        trials = self.finished_on(self.external.get(dataset, ""))
        trials = trials.sort_values("n_train", ascending=False).drop_duplicates(SPLIT)
        if trials.empty or len(set(self.per_bag(trials, "test_bags"))) == trials["n_test"].min():
            return math.nan
        return float(trials["n_train"].mean() / trials["n_test"].mean())

    def margin(self, metric: Metric) -> float:
        return self.options.margin_of(metric)

    def per_bag(self, trials: pd.DataFrame, column: str) -> Array:
        """A column's entries for these finished trials' test bags, end to end."""
        values = pc.list_flatten(self.bag_columns[column].take(trials.index.to_numpy()))
        if column not in ("test_logits", "test_targets", "test_instance_shares"):
            return np.asarray(values.to_numpy())
        return pc.list_flatten(values).to_numpy().reshape(len(values), -1).astype(np.float64)

    def targets(self, trials: pd.DataFrame) -> Array:
        """The targets of these finished trials' test bags, as the task has them."""
        if self.bag_columns["test_labels"][trials.index[0]].is_valid:
            return self.per_bag(trials, "test_labels")
        task = self.task_of(trials["dataset"].iloc[0])
        return task.targets_from(self.per_bag(trials, "test_targets"))

    def tested(self, trials: pd.DataFrame) -> Tested:
        """The test bags of these finished trials, which are all on one data set."""
        trial = np.repeat(np.arange(len(trials)), trials["n_test"].to_numpy())
        return self.task_of(trials["dataset"].iloc[0]).tested(
            trial,
            self.targets(trials),
            self.per_bag(trials, "test_logits"),
            trials["threshold"].to_numpy()[trial],
        )

    def groups(self, dataset: str) -> Array | None:
        """The group of each bag by its position, or None if there are no groups."""
        trials = self.finished_on(dataset)
        rows = self.bag_columns.take(trials.index.to_numpy())
        return groups_of(self.datasets[dataset], rows, trials.groupby(SPLIT).ngroup().to_numpy())

    def bag_facts(self, dataset: str) -> dict[str, Any]:
        """What the store has of each bag. Stores of earlier releases have nothing."""
        return dict(self.datasets[dataset].get(BAG_FACTS, {}))

    def predictions(self, **chosen: Any) -> pd.DataFrame:
        """Give one setting's predictions on one data set, as `sweeps.compare` takes them.

        Parameters
        ----------
        **chosen
            ``dataset``, and as many grid keys as single the setting out, or else ``setting``, its
            name in the report.

        Returns
        -------
        DataFrame
            A row for each test bag of each trial, with the columns ``split``, ``bag``, ``label``
            and ``score``, and ``group``, ``init`` and ``threshold`` where they say something.

            For classes, a label is a number, and ``attrs["classes"]`` has the names. A score is the
            positive class's log-odds or, with more classes, logits of shape (n_classes,). In
            regression they are the target and its prediction. With several labels both have the
            shape (n_labels,). In survival, ``time`` and ``event`` replace ``label``, and the score
            is a risk.
        """
        dataset, text = self._cell(chosen)
        trials = self.finished[(self.finished[CELL] == [dataset, text]).all(axis=1)]
        if trials.empty:
            raise InputError(f"{self.names[text]} has no finished trial on {dataset}.")
        folds = self.trials["fold"].max() + 1
        of_trials = trials.assign(split=trials["split_seed"] * folds + trials["fold"])
        repeated = of_trials.loc[trials.index.repeat(trials["n_test"])].reset_index(drop=True)
        outputs = self.per_bag(trials, "test_logits")
        frame = repeated[["split"]].assign(
            bag=self.per_bag(trials, "test_bag_ids"),
            **self.task_of(dataset).prediction_columns(self.targets(trials), outputs),
        )
        if (groups := self.groups(dataset)) is not None:
            frame["group"] = groups[self.per_bag(trials, "test_bags")]
        for column in ("init", "threshold"):  # only where they say something
            if repeated[column].any():
                frame[column] = repeated[column]
        frame.attrs["task"] = self.task_of(dataset).name
        if not math.isnan(ratio := self.trained_ratio(dataset)):
            frame.attrs["trained_ratio"] = ratio
        if self.task_of(dataset).has_classes:
            frame.attrs["classes"] = self.output_names(dataset)
        return frame

    def _cell(self, chosen: dict[str, Any]) -> tuple[str, str]:
        known = {"dataset", "setting", "settings"}.union(*self.values.values())
        for key in chosen.keys() - known:
            raise InputError(f"no setting of the study has {key}.{suggestion(key, known)}")
        if chosen.get("method") == "hdgm" and chosen.get("alpha") == 1:  # which is stored as D
            chosen = chosen | {"method": "discriminative"}
        matches = []
        for dataset, text in self.cells[CELL].itertuples(index=False):
            place = {"dataset": dataset, "setting": self.names[text], "settings": text}
            if chosen.items() <= (self.values[text] | place).items():
                matches.append((dataset, text))
        if not matches:
            raise InputError(
                f"no setting matches {chosen}. The data sets are {listing(self.datasets)}, and the "
                f"settings {listing(self.names.values())}."
            )
        if len(matches) > 1:
            datasets, texts = map(set, zip(*matches, strict=True))
            methods = {self.settings[text].method for text in texts}
            keys = [
                key for key, seen in (("dataset", datasets), ("method", methods)) if len(seen) > 1
            ]
            keys += varying_keys(self.settings[text] for text in texts)
            raise InputError(
                f"{len(matches)} settings match. Also give {', '.join(keys or ['setting'])}."
            )
        return matches[0]
