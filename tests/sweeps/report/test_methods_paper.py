"""The diagram of ranks, the marks in LaTeX tables, and each method's size."""

import numpy as np
import pandas as pd
import pytest

import sweeps
from sweeps.report.rank_figure import cliques, critical_difference
from tests.stores import fill


@pytest.mark.parametrize(("methods", "q"), [(2, 1.960), (4, 2.569), (10, 3.164)])
def test_the_critical_difference_is_that_of_demsar_s_table(methods, q):
    expected = q * np.sqrt(methods * (methods + 1) / (6 * 14))
    assert critical_difference(methods, 14, 0.05) == pytest.approx(expected, abs=2e-3)


def test_a_bar_joins_each_longest_run_of_close_ranks():
    assert cliques(np.array([1.0, 1.5, 2.0, 2.4, 5.0]), 1.0) == [(0, 2), (1, 3)]


@pytest.mark.slow
def test_a_report_marks_the_best_and_counts_the_weights(tmp_path):
    study = {
        "datasets": ["digits-1", "digits-5", "digits-9"],
        "splits": {"kind": "kfold", "folds": 5, "repeats": 2},
        "grid": [
            {"name": "untrained", "steps": 1, "xi": 3},
            {"steps": [100, 101], "learning_rate": 0.02},
        ],
    }
    folder = sweeps.write_report(fill(study, tmp_path / "out")).parent
    lines = [line for line in (folder / "paper.tex").read_text().splitlines() if "&" in line]
    untrained, *trained = sorted(lines[1:], key=lambda line: "untrained" not in line)
    assert "textbf" not in untrained and "underline" not in untrained
    assert ["".join(trained).count(mark) for mark in ("textbf", "underline")] == [3, 3]
    costs = pd.read_csv(folder / "costs.csv").groupby("setting").max()
    # A layer of the instances, the pooled empty bag, a layer of it and its size, and the output.
    assert costs.loc["untrained", "n_parameters"] == 65 * 3 + 6 + 8 * 3 + 4 * 2
    assert (costs["training_seconds"] > 0).all()
    assert any(folder.rglob("critical-difference.*"))
