"""leaderboard.md: auto2 against the baselines and against published results."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from benchmarks.standings import LEADER, METHODS, standings
from hybrid.learners.auto2.members import NETWORK
from hybrid.tasks.classification import AUC
from reports.scripts.shared import COHORTS, FOLDER, PUBLISHED, canonical, table
from sweeps.report.analysis import Analysis
from sweeps.report.document import Block, Heading, Table, Text
from sweeps.report.loading import load_results
from sweeps.report.results import CELL
from sweeps.report.summary import pooled_scores, summarise
from sweeps.report.wording import with_interval


def standings_blocks() -> Iterator[Block]:
    sets, cohorts = (
        standings(FOLDER / "leaderboard"),
        pd.read_csv(COHORTS / "standings.csv", dtype=str),
    )
    rows = pd.concat([sets, cohorts]).assign(
        lead=lambda own: own["difference"] + ", " + own["verdict"]
    )

    def by_method(caption: str, column: str, methods: Sequence[str]) -> Table:
        wide = rows.pivot(index=["dataset", "metric"], columns="method", values=column)
        order = pd.MultiIndex.from_frame(rows[["dataset", "metric"]].drop_duplicates())
        shown = wide.loc[order, list(methods)].fillna("–").reset_index()
        return table(caption, ["Data", "Metric", *methods], shown.to_numpy().tolist())

    yield Text(
        "The first nine sets come from one run of the study leaderboard. It has 10 repeats of "
        "10-fold cross-validation on the five classic sets, and 3 repeats on the next four. The "
        "other six rows come from one run of python -m benchmarks.cohorts, on the published splits "
        "of BRCA, Kidney, pKi and KIRC, and on five folds of Birds and Scene. The last column is "
        "the thesis's network without a generative term, on standardised features."
    )
    yield Text(
        "These figures are somewhat optimistic for auto2, which was developed on every set here "
        "except Kidney. Development saw the same bags, though on the first nine sets it used other "
        "split seeds."
    )
    yield by_method("The mean test score. Only for the RMSE is lower better.", "score", METHODS)
    yield Heading("Verdicts")
    caption = (
        f"{LEADER} minus each other method, with a 95% interval and the verdict on {LEADER}. Each "
        "interval stands alone, with no allowance for the number of comparisons."
    )
    yield by_method(caption, "lead", METHODS[1:])
    yield Heading("CPU time")
    caption = "The median CPU seconds to train on one split, on one core of a busy AMD EPYC."
    yield by_method(caption, "cpu_seconds", METHODS)


def inputs_blocks() -> Iterator[Block]:
    rows = pd.read_csv(COHORTS / "inputs.csv", dtype=str).replace({"use": {"all": "bags"}})
    scores, verdicts = rows[rows["against"].isna()], rows.dropna(subset="against")
    yield Heading("Covariates, single cells and nested JSON")
    yield Text(
        "These rows come from one run of python -m benchmarks.inputs scores, on the published "
        "folds of KIRC and on two repeats of five folds of the others. The covariates are age and "
        "stage for KIRC, and age and sex for the glomeruli. The inner lists are made up. The "
        "defaults of hmil were chosen by cross-validation inside one training set each of "
        "Mutagenesis and Hepatitis. Those bags are tested here too, so its figures on these two "
        "are somewhat optimistic."
    )
    methods = [m for m in (LEADER, "hmil", *METHODS[1:]) if m in set(scores["method"])]
    keys = ["dataset", "metric", "use"]
    wide = scores.pivot(index=keys, columns="method", values="score")
    order = list(scores["dataset"].unique())
    wide = (
        wide[methods]
        .fillna("–")
        .reset_index()
        .sort_values("dataset", key=lambda names: names.map(order.index), kind="stable")
    )
    yield table(
        "The mean test score.", ["Data", "Metric", "Inputs", *methods], wide.to_numpy().tolist()
    )
    caption = "The better method with both inputs against the better one with only one of them."
    shown = verdicts[["dataset", "against", "score"]].to_numpy().tolist()
    yield table(caption, ["Data", "Against", "Difference, with its 95% interval"], shown)


def blocks() -> Iterator[Block]:
    results, survey = load_results(FOLDER / "leaderboard"), PUBLISHED["survey"]
    sets = survey["sets"]
    network = NETWORK.changed
    entries = {
        LEADER: canonical(method=LEADER),
        **{
            name: canonical(method=name, scaling="clipped")
            for name in ("miles", "mind", "set_kernel")
        },
        "auto2's network": canonical(**network),
    }

    def row(name: str, values: list[float]) -> list[str]:
        return [name, *(f"{value:.1f}" for value in [*values, np.mean(values)])]

    def ours(scores: pd.Series) -> list[list[str]]:
        return [row(name, [100 * scores[s, key] for s in sets]) for name, key in entries.items()]

    theirs = [row(f"published: {name}", values) for name, values in survey["auc"].items()]
    theirs.append(
        row("published: best of each", np.max(list(survey["auc"].values()), axis=0).tolist())
    )
    columns = ["Method", *sets, "Mean"]
    yield from standings_blocks()
    yield from inputs_blocks()
    yield Heading("Beside published results")
    yield Text(
        "These are AUCs in % by 10×10-fold cross-validation. miles, mind and set_kernel keep "
        "training instances. Published figures are from the supplement of Carbonneau, "
        "Cheplygina, Granger and Gagnon, Multiple Instance Learning: A Survey of Problem "
        "Characteristics and Applications (Table 4, 16 methods). They come from other splits, so "
        "a gap of about a point says little."
    )
    means = summarise(results).set_index(CELL)["test_auc_mean"]
    yield table("The mean of the folds' AUC.", columns, ours(means) + theirs)
    yield table("The AUC of each repeat's folds pooled.", columns, ours(pooled_scores(results)))
    yield Heading("What the generative terms add to the strongest network")
    differences, rows = Analysis(results, [AUC]).differences(AUC).set_index(CELL), []
    for name, method in (("HDGM, α=0.5", "hdgm"), ("hybrid VAE, ν=1e5", "hybrid_vae")):
        found = [differences.loc[s, canonical(**network | {"method": method})] for s in sets]
        cells = [
            f"{with_interval(AUC, d.difference, d.low, d.high, '+')}, {d.verdict}" for d in found
        ]
        rows.append([name, *cells])
    yield table("AUC points against auto2's network, with 95% intervals.", ["Term", *sets], rows)
