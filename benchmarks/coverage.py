"""Do the intervals hold for real networks? Checked on cohorts drawn from a larger one.

Each cohort has 100 patients. Settings are compared on it by cross-validation, as in a study. The
same trained models then score all the other patients, and their difference there is the truth.

    python -m benchmarks.coverage FOLDER LABELS.csv --label-column oncotree_code --classes IDC,ILC
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd

import sweeps
from benchmarks.measure import print_header, print_row
from hybrid import Dataset, Splits, load_dataset
from hybrid.learners.registry import resolve
from hybrid.tasks.metrics import log_odds, roc_auc
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.training.parallel import one_thread
from sweeps.comparison import Comparison

PATIENTS, SPLITS = 100, Splits(kind="kfold", folds=5, repeats=2)
TRAINING = {"steps": 200, "learning_rate": 0.005}
SETTINGS: dict[str, dict[str, Any]] = {
    "D": {"method": "discriminative"},
    "HDGM": {"method": "hdgm"},
    "D on raw features": {"method": "discriminative", "scaling": "none"},
}


def one_cohort(data: Dataset, seed: int) -> dict[str, tuple[Comparison, float]]:
    """Each setting against D: the comparison inside the cohort, and the truth outside it."""
    groups, labelled = data.group_numbers, data.task.known(data.labels)
    patients = np.random.default_rng(seed).choice(np.unique(groups[labelled]), PATIENTS, False)
    inside = np.isin(groups, patients)
    cohort, others = np.flatnonzero(inside & labelled), np.flatnonzero(~inside & labelled)
    frames: dict[str, list[pd.DataFrame]] = {name: [] for name in SETTINGS}
    truths: dict[str, list[float]] = {name: [] for name in SETTINGS}
    for number, place in enumerate(SPLITS.places(SPLITS.repeats)):
        split = SPLITS.split(data.labels[cohort], place.split_seed, place.fold, groups[cohort])
        train, test = cohort[split.train], cohort[split.test]
        known = {"split": number, "bag": test, "label": data.labels[test], "group": groups[test]}
        for name, values in SETTINGS.items():
            settings = resolve(values | TRAINING)
            (model,) = fit_pack(
                [Job(settings, data.bags, data.labels, train, data.task, seed, number)]
            )
            scores = log_odds(model.logits(data.bags))[:, 1]
            frames[name].append(pd.DataFrame(known | {"score": scores[test]}))
            truths[name].append(roc_auc(scores[others], data.labels[others] == 1))
    return {
        name: (
            sweeps.compare(pd.concat(frames[name]), pd.concat(frames["D"])),
            float(np.mean(truths[name]) - np.mean(truths["D"])),
        )
        for name in list(SETTINGS)[1:]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("labels")
    parser.add_argument("--label-column", required=True)
    parser.add_argument("--classes", required=True, help="two, separated by a comma")
    parser.add_argument("--cohorts", type=int, default=200)
    arguments = parser.parse_args()
    options = {"labels": arguments.labels, "label_column": arguments.label_column}
    options["classes"] = arguments.classes.split(",")
    data = load_dataset(arguments.folder, **options)
    with one_thread():
        cohorts = [one_cohort(data, seed) for seed in range(arguments.cohorts)]
    print_header("Against D", "Mean true difference", "Mean half-width", "Coverage")
    for name in cohorts[0]:
        comparisons, truth = zip(*(cohort[name] for cohort in cohorts), strict=True)
        low, high = np.array([(compared.low, compared.high) for compared in comparisons]).T
        covered = ((low <= truth) & (truth <= high)).mean()
        print_row(
            [
                name,
                f"{100 * np.mean(truth):+.1f}",
                f"{50 * np.mean(high - low):.1f}",
                f"{covered:.1%}",
            ]
        )


if __name__ == "__main__":
    main()
