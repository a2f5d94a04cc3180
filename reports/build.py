"""Make everything in this folder but the demos, cohorts.csv and README.md again.

python reports/build.py
"""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.standings import LEADER, METHODS, standings
from hybrid.learners import auto, registry
from hybrid.tasks.classification import AUC
from sweeps.report import render, write_report
from sweeps.report.analysis import Analysis
from sweeps.report.document import Block, Document, Gallery, Heading, Picture, Table, Text
from sweeps.report.loading import load_results
from sweeps.report.results import CELL
from sweeps.report.summary import mean_and_std, pooled_auc, summarise

FOLDER = Path(__file__).parent
PUBLISHED = tomllib.loads((FOLDER / "published.toml").read_text(encoding="utf-8"))
WIDTHS, ALPHAS = range(1, 21), [tenth / 10 for tenth in range(11)]


def canonical(**settings: Any) -> str:
    return registry.resolve(settings).text


def table(caption: str, columns: list[str], rows: list[list[Any]]) -> Table:
    return Table("", caption, pd.DataFrame(rows, columns=columns))


class Thesis:
    """Tables 4.1 to 4.5, with the thesis's own figures in brackets."""

    def __init__(self) -> None:
        self.summary = summarise(load_results(FOLDER / "thesis")).set_index(CELL)
        self.printed = PUBLISHED["thesis"]
        self.sets: list[str] = self.printed["sets"]

    def row(self, dataset: str, **settings: Any) -> pd.Series:
        return self.summary.loc[dataset, canonical(scaling="none", **settings)]

    def auc(self, dataset: str, printed: list[float], **settings: Any) -> str:
        row = self.row(dataset, **settings)
        ours = mean_and_std(row["test_auc_mean"], row["test_auc_std"], AUC)
        return f"{ours} ({printed[0]:.2f} ± {printed[1]:.2f})"

    def by_width(self, alpha: float, key: str) -> list[list[str]]:
        rows = []
        for dataset, (width, least, at_ten) in zip(self.sets, self.printed[key], strict=True):
            errors = {xi: self.row(dataset, alpha=alpha, xi=xi)["test_ce_mean"] for xi in WIDTHS}
            best = min(errors, key=errors.__getitem__)
            rows.append(
                [
                    dataset,
                    f"{best} ({width})",
                    f"{errors[best]:.2f} ({least:.2f})",
                    f"{errors[10]:.2f} ({at_ten:.2f})",
                ]
            )
        return rows

    def by_alpha(self) -> list[list[str]]:
        rows = []
        for dataset, (alpha, least) in zip(self.sets, self.printed["alpha"], strict=True):
            errors = {a: self.row(dataset, alpha=a)["test_ce_mean"] for a in ALPHAS}
            best = min(errors, key=errors.__getitem__)
            rows.append([dataset, f"{best:g} ({alpha:g})", f"{errors[best]:.2f} ({least:.2f})"])
        return rows

    def at_best_widths(self) -> list[list[str]]:
        def cell(number: int, alpha: float, key: str) -> str:
            printed, width = self.printed[f"{key}_auc"][number], self.printed[key][number][0]
            return self.auc(self.sets[number], printed, alpha=alpha, xi=width)

        return [
            [name, cell(n, 1.0, "discriminative"), cell(n, 0.5, "hdgm")]
            for n, name in enumerate(self.sets)
        ]

    def by_nu(self) -> list[list[str]]:
        rows = []
        for doublings, printed in enumerate(self.printed["vae_auc"]):
            settings = {"method": "hybrid_vae", "nu": 1.25e9 * 2**doublings, "beta": 1000}
            cells = [
                self.auc(name, own, **settings)
                for name, own in zip(self.sets, printed, strict=True)
            ]
            rows.append([f"{settings['nu']:.3g}", *cells])
        return rows

    def figures(self, caption: str, stem: str) -> Gallery:
        return Gallery(caption, [Picture(f"{stem}-{name}", name, b"", b"") for name in self.sets])

    def blocks(self) -> Iterator[Block]:
        yield Text(
            "Each cell has our figure, then in brackets the one printed in Bureš (2022). "
            "Features are unscaled. Ours are means over 100 splits (10 for the hybrid VAE), each "
            "with a fresh initialisation. Every 'best' is picked on test error, so is optimistic."
        )
        columns = ["Data", "Best ξ", "Its test cross-entropy", "At ξ=10"]
        yield Heading("Table 4.1")
        yield table("The discriminative model, D.", columns, self.by_width(1.0, "discriminative"))
        yield Heading("Table 4.2")
        yield table("HDGM at ξ=10.", ["Data", "Best α", "Its test cross-entropy"], self.by_alpha())
        yield Heading("Table 4.3")
        yield table(
            "HDGM at α=0.5. The other half of the table is Table 4.1.",
            columns,
            self.by_width(0.5, "hdgm"),
        )
        yield Heading("Table 4.4")
        caption = (
            "AUC in %, at the thesis's best widths. "
            "Its own figures are 50 initialisations on one split."
        )
        yield table(caption, ["Data", "D", "HDGM, α=0.5"], self.at_best_widths())
        yield Heading("Table 4.5")
        caption = (
            "The hybrid VAE's AUC in %. The thesis's figures are 10 initialisations on one split."
        )
        yield table(caption, ["ν", *self.sets], self.by_nu())
        yield Heading("Figures")
        yield self.figures("Figures 4.3 and 4.5: cross-entropy over ξ.", "ce-xi")
        yield self.figures("Figure 4.4: cross-entropy over α.", "ce-alpha")
        yield self.figures("Figure 4.6: the hybrid VAE's AUC over ν.", "auc-nu")


def standings_blocks() -> Iterator[Block]:
    sets, cohorts = (
        standings(FOLDER / "leaderboard"),
        pd.read_csv(FOLDER / "cohorts.csv", dtype=str),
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
        "These figures are somewhat optimistic for both recipes. auto was developed on the five "
        "classic sets, and auto2 on every set here except Kidney. Development saw the same bags, "
        "though on the first nine sets it used other split seeds."
    )
    yield by_method("The mean test score. Only for the RMSE is lower better.", "score", METHODS)
    yield Heading("Verdicts")
    caption = (
        f"{LEADER} minus each other method, with a 95% interval and the verdict on {LEADER}. Each "
        "interval stands alone, with no allowance for the number of comparisons."
    )
    yield by_method(caption, "lead", METHODS[1:])
    yield Heading("CPU time")
    caption = "CPU seconds to train and score one split, on one core of an AMD EPYC (Zen 4)."
    yield by_method(caption, "cpu_seconds", METHODS)


def leaderboard_blocks() -> Iterator[Block]:
    results, survey = load_results(FOLDER / "leaderboard"), PUBLISHED["survey"]
    sets = survey["sets"]
    network = auto.NETWORK.changed
    entries = {
        **{name: canonical(method=name) for name in (LEADER, "auto")},
        **{
            name: canonical(method=name, scaling="clipped")
            for name in ("miles", "mind", "set_kernel")
        },
        "auto's network": canonical(**network),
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
    yield Heading("Beside published results")
    yield Text(
        "These are AUCs in % by 10×10-fold cross-validation. miles, mind and set_kernel are "
        "parts of auto. Published figures are from the supplement of Carbonneau, "
        "Cheplygina, Granger and Gagnon, Multiple Instance Learning: A Survey of Problem "
        "Characteristics and Applications (Table 4, 16 methods). They come from other splits, so "
        "a gap of about a point says little."
    )
    means = summarise(results).set_index(CELL)["test_auc_mean"]
    yield table("The mean of the folds' AUC.", columns, ours(means) + theirs)
    yield table("The AUC of each repeat's folds pooled.", columns, ours(pooled_auc(results)))
    yield Heading("What the generative terms add to the strongest network")
    differences, rows = Analysis(results, [AUC]).differences(AUC).set_index(CELL), []
    for name, method in (("HDGM, α=0.5", "hdgm"), ("hybrid VAE, ν=1e5", "hybrid_vae")):
        found = [differences.loc[s, canonical(**network | {"method": method})] for s in sets]
        cells = [
            f"{100 * d.difference:+.1f} ({100 * d.low:+.1f} to {100 * d.high:+.1f}), {d.verdict}"
            for d in found
        ]
        rows.append([name, *cells])
    yield table("AUC points against auto's network, with 95% intervals.", ["Term", *sets], rows)


def pages() -> dict[str, str]:
    thesis = render.markdown(Document("The thesis's tables, reproduced", list(Thesis().blocks())))
    return {
        "thesis.md": thesis.replace("](figures/", "](thesis/report/figures/"),
        "leaderboard.md": render.markdown(Document("Leaderboard", list(leaderboard_blocks()))),
    }


if __name__ == "__main__":
    for manifest in sorted(FOLDER.glob("*/study.json")):
        print(write_report(manifest.parent))
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
