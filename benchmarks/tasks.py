"""The default methods on public data of each further task. docs/tasks.md names the sources."""

import argparse
from pathlib import Path
from typing import Any

import sweeps
from benchmarks.measure import print_header, print_row

METHODS = ("discriminative", "bag_trees", "auto2")


def data_sets(folder: Path) -> dict[str, dict[str, Any]]:
    kidney = folder / "tcga_kidney"
    return {
        "pKi": {
            "path": folder / "molecules/chembl1862_atoms.parquet",
            "task": "regression",
            "label_column": "pki",
            "split_column": "split",
        },
        "KIRC": {
            "path": kidney / "pt_files",
            "labels": kidney / "tcga_kidney_subset.csv.zip",
            "bag_column": "case_id",
            "time_column": "survival_months",
            "censored_column": "censorship",
            "split_files": kidney / "survival_splits_kirc",
        },
        "Birds": {"path": folder / "multilabel/miml_birds.arff"},
        "Scene": {"path": folder / "multilabel/miml_scene.arff"},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the data, laid out as in `data_sets`")
    parser.add_argument("--out", type=Path, required=True, help="for the stores, which resume")
    parser.add_argument("--workers", type=int, default=0)
    arguments = parser.parse_args()
    print_header("Data", "Metric", *(f"`{method}`" for method in METHODS))
    for name, data in data_sets(arguments.folder).items():
        methods = [one for one in METHODS if one != "bag_trees" or "time_column" not in data]
        study = {
            "datasets": [data | {"name": name}],
            "splits": {"kind": "kfold", "folds": 5, "repeats": 1},  # unless the data has its own
            "grid": [{"method": methods}],
        }
        sweeps.run(study, arguments.out / name, workers=arguments.workers, quiet=True)
        results = sweeps.read_results(arguments.out / name)
        metric = results.main_metric
        means = results.trials.groupby("method")[metric.column].mean().reindex(METHODS)
        print_row([name, metric.heading, *map(metric.show, means)])


if __name__ == "__main__":
    main()
