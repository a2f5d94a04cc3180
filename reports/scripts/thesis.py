"""thesis.md: the thesis's tables and figures, beside ours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hybrid.tasks.classification import AUC
from reports.scripts.comparisons import NUS, compared, of_hybrid_vae
from reports.scripts.shared import FOLDER, PUBLISHED, canonical, table, verdict_table
from sweeps.report.document import Block, Document, Gallery, Heading, Picture, Text
from sweeps.report.loading import load_results
from sweeps.report.results import CELL
from sweeps.report.summary import mean_and_std, summarise
from sweeps.report.sweep_figures import curve_galleries

WIDTHS, ALPHAS = range(1, 21), [tenth / 10 for tenth in range(11)]
GRID, VAE = "thesis", "thesis-vae"  # both vary ν, and the second has more splits for it


class Thesis:
    """Tables 4.1 to 4.5, with the thesis's own figures in brackets."""

    def __init__(self) -> None:
        self.results = {name: load_results(FOLDER / name) for name in (GRID, VAE)}
        self.summary = {name: summarise(own).set_index(CELL) for name, own in self.results.items()}
        self.printed = PUBLISHED["thesis"]
        self.sets: list[str] = self.printed["sets"]

    def row(self, dataset: str, **settings: Any) -> pd.Series:
        study = VAE if "nu" in settings else GRID
        return self.summary[study].loc[dataset, canonical(scaling="none", **settings)]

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
        vae: dict[str, Any] = {"method": "hybrid_vae", "beta": 1000}
        rows = []
        for nu, printed in zip(NUS, self.printed["vae_auc"], strict=True):
            cells = [
                self.auc(name, own, nu=nu, **vae)
                for name, own in zip(self.sets, printed, strict=True)
            ]
            rows.append([f"{nu:.3g}", *cells])
        means = []
        for number, name in enumerate(self.sets):
            ours = np.mean([self.row(name, nu=nu, **vae)["test_auc_mean"] for nu in NUS])
            theirs = np.mean([printed[number][0] for printed in self.printed["vae_auc"]])
            means.append(f"{AUC.show(ours)} ({theirs:.1f})")
        return [*rows, ["Mean", *means]]

    def figures(self, caption: str, stem: str) -> Gallery:
        return Gallery(caption, [Picture(f"{stem}-{name}", name, b"", b"") for name in self.sets])

    def pictures(self) -> dict[str, bytes]:
        """The PNG files that the page shows, by name."""
        shown = {picture.name for picture in Document("", list(self.blocks())).pictures}

        def drawn(study: str) -> dict[str, bytes]:
            galleries = curve_galleries(self.results[study], self.summary[study].reset_index())
            pictures = Document("", list(galleries)).pictures
            return {picture.name: picture.png for picture in pictures if picture.name in shown}

        return drawn(GRID) | drawn(VAE)

    def blocks(self) -> Iterator[Block]:
        yield Text(
            "Each cell has our figure, then in brackets the one printed in Bureš (2022). "
            "Features are unscaled. Ours are means over 100 splits (50 for the hybrid VAE), each "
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
        caption = (
            "Our AUC minus that of D on the same splits, averaged over these values of ν, with its "
            "95% interval and the verdict."
        )
        yield verdict_table(caption, "Model", compared(FOLDER / VAE, [of_hybrid_vae()]), AUC)
        yield Heading("Figures")
        yield self.figures("Figures 4.3 and 4.5: cross-entropy over ξ.", "ce-xi")
        yield self.figures("Figure 4.4: cross-entropy over α.", "ce-alpha")
        yield self.figures("Figure 4.6: the hybrid VAE's AUC over ν, here down to ν=1.", "auc-nu")
