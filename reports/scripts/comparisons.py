"""The comparisons that the study files name, as rows of one table.

The intervals of one family and one data set hold together.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hybrid.tasks import Metric
from hybrid.tasks.classification import AUC, CROSS_ENTROPY
from hybrid.tasks.instances import OF_INSTANCES
from reports.scripts.shared import canonical
from sweeps.report.evidence import StoredScores, family_level, judged
from sweeps.report.loading import load_results
from sweeps.report.results import Results
from sweeps.statistics.estimates import Estimates, mean_over_data_sets

MEAN = "Mean"
WITHIN_BAGS = OF_INSTANCES[1]
NUS = [1.25e9 * 2**doublings for doublings in range(10)]  # those of the thesis's Table 4.5
Pair = tuple[str, str]
Rows = dict[str, list[Pair]]  # each row is the mean of its pairs' differences
# The four classic sets are two related pairs, which can at most double the variance of their mean.
_OF_RELATED_SETS = 2
_COLUMNS = ["splits", "difference", "low", "high", "verdict"]
_TERMS = {"HDGM": "hdgm", "hybrid VAE": "hybrid_vae"}
_THESIS = "thesis's network"


@dataclass(frozen=True)
class Family:
    name: str
    metric: Metric
    rows: Rows
    with_mean: bool = False  # over the data sets


def _against_d(method: str, own: dict[str, Any] | None = None, **shared: Any) -> Pair:
    first = canonical(method=method, **(own or {}), **shared)
    return first, canonical(method="discriminative", **shared)


def _terms(
    name: str,
    networks: dict[str, dict[str, Any]],
    metrics: tuple[Metric, ...] = (AUC, CROSS_ENTROPY),
) -> list[Family]:
    rows = {
        f"{term}, {network}": [_against_d(method, **settings)]
        for network, settings in networks.items()
        for term, method in _TERMS.items()
        if (method, network) != ("hybrid_vae", "hmil")  # a VAE needs flat instances
    }
    return [Family(name, metric, rows) for metric in metrics]


def _networks(*names: str) -> dict[str, dict[str, Any]]:
    return {name: {"network": name} for name in names}


def _regularisation() -> Iterator[Family]:
    tempered: dict[str, Any] = {"calibration": "temperature"}
    remedies: dict[str, dict[str, Any]] = {
        **{f"weight decay {d:g}": {"weight_decay": d} for d in (0.001, 0.01, 0.1)},
        "early stopping": {"validation_fraction": 0.2},
        "a temperature": tempered,
    }
    for scaling in ("none", "standard"):
        hdgm = canonical(method="hdgm", scaling=scaling)
        rows = {
            f"D with {name}": [(hdgm, canonical(method="discriminative", scaling=scaling, **own))]
            for name, own in remedies.items()
        }
        for metric in (CROSS_ENTROPY, AUC):
            yield Family(f"remedies, {scaling}", metric, rows, with_mean=True)
    rows = {
        f"{features} features, {name}": [_against_d("hdgm", scaling=scaling, **own)]
        for features, scaling in (("Raw", "none"), ("Standardised", "standard"))
        for name, own in (("no temperature", {}), ("each with a temperature", tempered))
    }
    yield Family("twins", CROSS_ENTROPY, rows, with_mean=True)


def _unlabelled(shares: list[float], controls: Rows, **shared: Any) -> list[Family]:
    each = {
        f"Semi-supervised, {share:.0%} of the labels": [
            _against_d("semi_supervised", labelled_fraction=share, **shared)
        ]
        for share in shares
    }
    main = {"Semi-supervised": [pair for (pair,) in each.values()]}
    return [Family("unlabelled", AUC, main), Family("shares", AUC, each | controls)]


def _controls(share: float, **shared: Any) -> Rows:
    shared |= {"labelled_fraction": share}
    return {
        f"Control with no unlabelled bags, {share:.0%}": [_against_d("hybrid_vae", **shared)],
        f"Control with next to no term, {share:.0%}": [
            _against_d("semi_supervised", {"nu": 1e15}, **shared)
        ],
    }


def _term_alone(shares: list[float], **shared: Any) -> Family:
    """The semi-supervised model against its control, which has the same bags and scaling."""
    each = [shared | {"method": "semi_supervised", "labelled_fraction": one} for one in shares]
    pairs = [(canonical(**own), canonical(nu=1e15, **own)) for own in each]
    return Family("term alone", AUC, {"Semi-supervised": pairs})


def _many_splits() -> list[Family]:
    rows = {
        "HDGM minus D, raw features": [_against_d("hdgm", scaling="none")],
        "HDGM minus D, standardised features": [_against_d("hdgm")],
        "D, standardised minus raw features": [
            (canonical(method="discriminative"), canonical(method="discriminative", scaling="none"))
        ],
    }
    return [Family("many splits", metric, rows) for metric in (AUC, CROSS_ENTROPY)]


def of_classic_sets() -> dict[str, list[Family]]:
    return {
        "many-splits": _many_splits(),
        "regularisation": list(_regularisation()),
        "few-labels": [
            *_unlabelled([0.1, 0.25], _controls(0.1) | _controls(0.25)),
            _term_alone([0.1, 0.25]),
        ],
    }


def of_cohorts() -> dict[str, list[Family]]:
    batches, abmil = {"batch_bags": 64}, {"network": "abmil", "heads": 1}
    return {
        "terms": _terms("terms", {_THESIS: batches, "abmil": abmil}),
        "full-batch": _terms("full batch", {_THESIS: {}}),
        "few-labels": [
            *_unlabelled([0.05, 0.1, 0.25], _controls(0.05, **batches), **batches),
            _term_alone([0.05], **batches),
        ],
        "networks": _terms("networks", _networks("clam", "transmil")),
        "nested": _terms("nested", _networks("hmil")),
        "hospitals": _terms("hospitals", {_THESIS: batches, **_networks("abmil")}),
        "explanations": _terms(
            "explanations", {_THESIS: {}, **_networks("abmil")}, (WITHIN_BAGS, AUC)
        ),
    }


def of_hybrid_vae() -> Family:
    pairs = [_against_d("hybrid_vae", {"nu": nu, "beta": 1000}, scaling="none") for nu in NUS]
    return Family("Table 4.5", AUC, {"Hybrid VAE": pairs})


def _judged(results: Results, family: Family, dataset: str, found: Estimates) -> pd.DataFrame:
    level = family_level(found, results.options.level)
    about = {"family": family.name, "metric": family.metric.key, "dataset": dataset}
    numbers = judged(results, family.metric, found, level, 0)[_COLUMNS]
    return pd.DataFrame(about | {"row": list(family.rows)}).join(numbers)


def compared(store: Path, families: list[Family]) -> pd.DataFrame:
    results, tables = load_results(store), []
    if results.missing:
        raise SystemExit(f"{store} lacks {results.missing} trials. Run its study to the end.")
    scores = {dataset: StoredScores(results, dataset) for dataset in results.datasets}
    for family in families:
        found = {
            dataset: stored.mean_differences(stored.evidence(family.metric), family.rows.values())
            for dataset, stored in scores.items()
        }
        if family.with_mean:
            ends = np.cumsum([len(stored.design.units) for stored in scores.values()])
            units = np.split(np.arange(ends[-1]), ends[:-1])
            mean = mean_over_data_sets(list(found.values()), units)
            found[MEAN] = replace(mean, influence=np.sqrt(_OF_RELATED_SETS) * mean.influence)
        tables += [_judged(results, family, *item) for item in found.items()]
    return pd.concat(tables, ignore_index=True)
