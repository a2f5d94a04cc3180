"""Covariates, nested JSON and single cells: scores, false verdicts, and growth with size.

The part `scores` writes reports/cohorts/inputs.csv. reports/README.md names its data's sources.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import sweeps
from benchmarks.cohorts import data_sets
from benchmarks.measure import ROOT, print_header, print_row
from sweeps.report.analysis import Analysis
from sweeps.report.wording import with_interval
from tests.cohorts import noise_bags, table
from tests.patients import inner_lists, write_json

SUMMARY = ROOT / "reports/cohorts/inputs.csv"
_FOLDS = {"kind": "kfold", "folds": 5, "repeats": 2}
_USES = ["bags", "covariates", "bags+covariates"]


def studies(cohorts: Path, out: Path) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Give each problem's data set and grid."""
    kirc = data_sets(cohorts)["KIRC"]
    kirc |= {"labels": [kirc["labels"], cohorts / "tcga_clinical.csv"]}
    cells = {"path": cohorts / "cells/Kidney_IgAN_G.h5ad", "label_column": "status"}
    nested = {"method": ["auto2", "hmil", "bag_linear"]}
    with_covariates = {"method": ["auto2", "bag_linear"], "use": _USES}
    return {
        "KIRC": (kirc | {"covariates": ["age", "ajcc_pathologic_tumor_stage"]}, with_covariates),
        "Glomeruli": (cells | {"covariates": ["Age", "sex"]}, with_covariates),
        "Mutagenesis": (
            {"path": cohorts / "nested/mutagenesis.json", "label_column": "mutagenic"},
            nested,
        ),
        "Hepatitis": ({"path": cohorts / "nested/hepatitis.json"}, nested),
        "Inner lists": (
            {"path": write_json(out / "lists.json", inner_lists(400))},
            {"method": ["hmil", "discriminative"]},
        ),
    }


def scores(arguments: argparse.Namespace) -> None:
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, (data, grid) in studies(arguments.cohorts.absolute(), arguments.out).items():
        study = {"datasets": [data | {"name": name}], "splits": _FOLDS, "grid": [grid]}
        sweeps.run(study, arguments.out / name, workers=arguments.workers, quiet=True)
        results = sweeps.read_results(arguments.out / name)
        analysis, metric = Analysis(results, [results.main_metric]), results.main_metric
        about = {"dataset": name, "metric": metric.heading}
        for text, trials in results.trials.groupby("settings", sort=False):
            values, score = results.values[str(text)], metric.show(trials[metric.column].mean())
            rows.append(about | {"method": values["method"], "use": values["use"], "score": score})
        for row in analysis.inputs.itertuples():
            gain = with_interval(metric, row.difference, row.low, row.high, "+")
            rows.append(
                about | {"use": row.use, "against": row.against, "score": f"{gain}, {row.verdict}"}
            )
    pd.DataFrame(rows).to_csv(SUMMARY, index=False)
    print(SUMMARY.read_text())


def _verdict_on_noise(seed: int) -> str:
    warnings.simplefilter("ignore")
    labels = np.arange(100) % 2
    telling = noise_bags(100, seed=2 * seed) + 0.2 * labels[:, None, None]
    with tempfile.TemporaryDirectory() as folder:
        table(telling, label=labels).to_csv(main := Path(folder, "main.csv"), index=False)
        table(noise_bags(100, seed=2 * seed + 1)).to_csv(
            noise := Path(folder, "noise.csv"), index=False
        )
        study = {
            "datasets": [{"path": main, "inputs": {"noise": noise}}],
            "splits": _FOLDS,
            "grid": [
                {"method": "bag_linear", "use": ["bags", "bags+noise"]},
                {"method": "discriminative", "steps": 100, "use": ["bags", "bags+noise"]},
            ],
        }
        sweeps.run(study, Path(folder, "out"), workers=0, quiet=True)
        results = sweeps.read_results(Path(folder, "out"))
        return str(Analysis(results, [results.main_metric]).inputs["verdict"].item())


def noise(arguments: argparse.Namespace) -> None:
    with ProcessPoolExecutor() as pool:
        verdicts = pd.Series(list(pool.map(_verdict_on_noise, range(arguments.runs))))
    print_header("With a second input of noise", "Runs")
    for verdict in ("better", "equivalent", "can't tell", "worse"):
        print_row([verdict, (verdicts == verdict).sum()])


def _write_objects(folder: Path, count: int) -> Path:
    return write_json(folder / "samples.jsonl", inner_lists(count))


@pd.option_context("future.infer_string", False)  # which anndata 0.12 can't write
def _write_cells(folder: Path, count: int) -> Path:
    import anndata

    samples = np.arange(count) % 100
    obs = pd.DataFrame({"sample": samples, "label": samples % 2}, list(map(str, range(count))))
    counts = sparse.random_array((count, 2000), density=0.05, format="csr", dtype="float32", rng=0)
    anndata.AnnData(counts, obs).write_h5ad(path := folder / "cells.h5ad")
    return path


def _fit(path: Path, method: str) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of the command fit."""
    words = ["fit", str(path), "--method", method, "--out", str(path.with_suffix(".model"))]
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "sweeps", *words], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    assert not status
    return time.perf_counter() - started, used.ru_maxrss / 1024


def growth(arguments: argparse.Namespace) -> None:
    print_header("`fit` on", "Seconds", "Peak MB", "Ten times as many: seconds", "Peak MB")
    for title, write, count, method in (
        ("5,000 objects, hmil", _write_objects, 5000, "hmil"),
        ("5,000 objects, bag_linear", _write_objects, 5000, "bag_linear"),
        ("20,000 cells × 2,000 genes, bag_linear", _write_cells, 20_000, "bag_linear"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            each = [_fit(write(Path(folder), size), method) for size in (count, 10 * count)]
        print_row([title, *(f"{figure:,.0f}" for figures in each for figure in figures)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    (of_scores := parts.add_parser("scores")).set_defaults(run=scores)
    of_scores.add_argument("cohorts", type=Path, help="with the data, laid out as in `studies`")
    of_scores.add_argument("--out", type=Path, required=True, help="for the stores, which resume")
    of_scores.add_argument("--workers", type=int, default=0)
    (of_noise := parts.add_parser("noise")).set_defaults(run=noise)
    of_noise.add_argument("--runs", type=int, default=200)
    parts.add_parser("growth").set_defaults(run=growth)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
