"""A new metric, or a new task, is written in hybrid/tasks alone and works in every command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

from tests.catalogue import target_frame

ROOT = Path(__file__).parents[2]
COUNTS = """
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from hybrid.tasks import shares
from hybrid.tasks.metrics import Metric
from hybrid.tasks.task import UNLABELLED, Task


def _deviance_shares(tested):
    counts, log_rates = tested.targets, tested.scores[:, 0]
    gaps = xlogy(counts, counts) - counts * log_rates - counts + np.exp(log_rates)
    return shares.of_mean(tested, 2 * gaps)


DEVIANCE = Metric(
    "deviance", "deviance", _deviance_shares, higher_is_better=False, in_percent=False,
    bounds=(0, np.inf), decimals=2,
)


@dataclass(frozen=True)
class Counts(Task):
    name = "counts"
    metrics = (DEVIANCE,)
    main_metric = loss_metric = DEVIANCE
    default_loss = "poisson_count"

    def known(self, targets):
        return ~np.isnan(targets)

    def strata(self, targets):
        return np.where(self.known(targets), 0, UNLABELLED)

    def encoded(self, targets, trained):
        return np.nan_to_num(targets)

    def loss(self, outputs, targets, weights, name):
        return (weights * (outputs[:, 0].exp() - targets * outputs[:, 0])).sum()
"""
BIAS = """
BIAS = replace(
    RMSE, key="bias", title="bias", bounds=(-math.inf, math.inf),
    shares=lambda tested: shares.of_mean(tested, _errors(tested)),
)
"""
EVERY_COMMAND = """
import json, sys
import sweeps

task, metric = sys.argv[1:]
reading = {"task": task, "label_column": "count"}
network = {"method": "discriminative", "steps": 60}
grid = network | {"learning_rate": [0.02, 1e-9]}
study = {"datasets": [{"path": "bags.csv", **reading}], "splits": {"repeats": 3}, "grid": [grid]}
sweeps.run(study, "out", workers=0, quiet=True)
sweeps.write_report("out")
results = sweeps.read_results("out")
a, b = (results.predictions(learning_rate=rate) for rate in (0.02, 1e-9))
a.to_csv("tested.csv")
sweeps.fit("bags.csv", "model", network | {"learning_rate": 0.02}, **reading)
sweeps.predict("model", "new.csv", "predicted.csv")
sweeps.explain("model", "new.csv", "explained", pictures=False)
numbers = {
    "stored": results.trials.query("learning_rate == 0.02")[f"test_{metric}"].mean(),
    "compared": sweeps.compare(a, b, metric).score_a,
    "evaluated": sweeps.evaluate("model", "new.csv")[metric]["value"],
}
print(json.dumps(numbers))
"""


def replace_once(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1
    path.write_text(text.replace(old, new), encoding="utf-8")


def add_task(tasks):
    (tasks / "counts.py").write_text(COUNTS)
    replace_once(
        tasks / "__init__.py", "\nTASKS:", "\nfrom hybrid.tasks.counts import Counts\nTASKS:"
    )
    replace_once(tasks / "__init__.py", "Regression, Survival)", "Regression, Survival, Counts)")


def add_metric(tasks):
    replace_once(tasks / "regression.py", "\nMAE =", BIAS + "MAE =")
    replace_once(tasks / "regression.py", "metrics = (RMSE,", "metrics = (RMSE, BIAS,")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extend", "task", "metric", "score"),
    [
        (add_task, "counts", "deviance", lambda y, z: mean_poisson_deviance(y, np.exp(z))),
        (add_metric, "regression", "bias", lambda y, z: np.mean(z - y)),
    ],
)
def test_a_newcomer_is_stored_reported_compared_and_evaluated(
    extend, task, metric, score, tmp_path
):
    source = tmp_path / "source"
    for package in ("hybrid", "sweeps"):
        shutil.copytree(ROOT / package, source / package)
    extend(source / "hybrid/tasks")
    for name, seed in (("bags", 0), ("new", 1)):
        frame = target_frame("regression", 60, seed)[0]
        frame["count"] = (frame.pop("pki") - 495) // 8
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    done = subprocess.run(
        [sys.executable, "-c", EVERY_COMMAND, task, metric],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    numbers = json.loads(done.stdout.splitlines()[-1])

    splits = pd.read_csv(tmp_path / "tested.csv").groupby("split")
    on_splits = np.mean([score(rows["label"], rows["score"]) for _, rows in splits])
    reported = pd.read_csv(tmp_path / f"out/report/{metric}.csv")[f"test_{metric}_mean"][0]
    assert [numbers["stored"], numbers["compared"], reported] == pytest.approx(
        [on_splits] * 3, 1e-4
    )

    predicted = pd.read_csv(tmp_path / "predicted.csv", index_col="bag")["prediction"]
    counts = frame.groupby("bag")["count"].first()[predicted.index]
    assert numbers["evaluated"] == pytest.approx(score(counts, predicted), 1e-4)
    assert (
        f"<strong>{predicted.iloc[0]:.5g}</strong>"
        in (tmp_path / "explained/index.html").read_text()
    )
