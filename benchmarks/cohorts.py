"""auto2 and the baselines on public cohorts of every task. reports/README.md names the sources.

Their licences don't let us publish each bag's scores, so only the summary goes into reports/.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

import sweeps
from benchmarks.standings import METHODS, standings

SUMMARY = Path(__file__).parents[1] / "reports/cohorts/standings.csv"
UNFIT = {"KIRC": ("bag_trees",)}


def data_sets(folder: Path) -> dict[str, dict[str, Any]]:
    def subtypes(cohort: str) -> dict[str, Any]:
        return {
            "path": folder / cohort / "pt_files",
            "labels": folder / cohort / f"{cohort}_subset.csv.zip",
            "label_column": "oncotree_code",
            "split_files": folder / cohort / "splits",
        }

    kidney = folder / "tcga_kidney"
    return {
        "BRCA": subtypes("tcga_brca") | {"classes": ["IDC", "ILC"]},
        "Kidney": subtypes("tcga_kidney"),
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
    tables = []
    for name, data in data_sets(arguments.folder).items():
        study = {
            "datasets": [data | {"name": name}],
            "splits": {"kind": "kfold", "folds": 5, "repeats": 1},  # unless the data has its own
            "grid": [
                {"method": [method for method in METHODS if method not in UNFIT.get(name, ())]}
            ],
        }
        sweeps.run(study, arguments.out / name, workers=arguments.workers, quiet=True)
        tables.append(standings(arguments.out / name))
        print(tables[-1].to_string(index=False), flush=True)
    pd.concat(tables).to_csv(SUMMARY, index=False)


if __name__ == "__main__":
    main()
