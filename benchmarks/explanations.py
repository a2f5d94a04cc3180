"""How well each method's instance scores find true labels, by 2-fold cross-validation."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sweeps
from benchmarks.measure import print_header, print_row
from hybrid import Dataset, load_dataset

METHODS = ["auto2", "abmil", "clam", "discriminative", "bag_linear", "bag_trees"]


def as_table(data: Dataset, truth: Any, path: Path) -> dict[str, Any]:
    owners = data.bags.owners
    table = pd.DataFrame(data.bags.instances).add_prefix("f")
    table.assign(bag=owners, label=data.labels[owners], truth=truth).to_parquet(path)
    return {"path": path, "instance_label_column": "truth"}


def entries(truth: Path, folder: Path) -> dict[str, dict[str, Any]]:
    birds = load_dataset("browncreeper")
    species = pd.read_csv(truth / "hja_birdsong_instance_labels.txt").iloc[:, 1].to_numpy()
    return {
        "sentences": {
            "path": truth / "sentences.parquet",
            "classes": ["neg", "pos"],
            "ignore_columns": ["domain", "text"],
            "instance_label_column": "sentence_label",
        },
        "birdsong": as_table(birds, np.where(species < 0, -1, species == 1), folder / "b.parquet"),
        "digits": {"path": "digits", "instance_label_column": "truth"},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "truth", type=Path, help="the folder of the sentences and the birds' labels"
    )
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sets = entries(arguments.truth, Path(folder))
        study = {
            "datasets": [{"name": name, **entry} for name, entry in sets.items()],
            "splits": {"kind": "kfold", "folds": 2, "repeats": arguments.repeats},
            "grid": [{"method": arguments.methods}],
        }
        sweeps.run(study, out := Path(folder, "out"), workers=0, quiet=True)
        trials = sweeps.read_results(out).trials
    means = (
        100
        * trials.groupby(["method", "dataset"])[["test_instance_auc", "test_within_bag_auc"]].mean()
    )
    print_header("Method", *(f"{name}: pooled, within bags" for name in sets))
    for method in arguments.methods:
        print_row([method, *("{:.1f}, {:.1f}".format(*means.loc[method, name]) for name in sets)])


if __name__ == "__main__":
    main()
