"""Scores against the swept settings: curves, heat maps and paired differences."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from sweeps.report import naming
from sweeps.report.canvas import COLOURS, file_names, picture, short
from sweeps.report.document import Gallery
from sweeps.report.results import Results
from sweeps.statistics.inference import BETTER, EQUIVALENT, WORSE

MOST_CURVES = 6
MOST_DIFFERENCES = 16
_FEWEST_SAMPLED = 5
_MOST_TICKS = 12
_LOGARITHMIC = ("nu", "beta", "learning_rate", "weight_decay", "cost")


def _families(
    results: Results, rows: pd.DataFrame, keys: tuple[str, ...]
) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """Groups of settings that differ in `keys` alone, the largest first."""
    groups = defaultdict(list)
    for index, text in rows["settings"].items():
        values = results.values[text]
        if "alpha" in keys and values["method"] == "discriminative":  # it is HDGM at α = 1
            values = values | {"method": "hdgm", "contrast_bags": 0}
        if all(key in values for key in keys):
            rest = frozenset(item for item in values.items() if item[0] not in keys)
            groups[rest].append((index, *(values[key] for key in keys)))
    largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:MOST_CURVES]
    found = []
    for rest, members in largest:
        places = pd.DataFrame(members, columns=["index", *keys]).set_index("index")
        found.append((dict(sorted(rest)), places.join(rows).sort_values(list(keys))))
    return [(rest, family) for rest, family in found if len(family) > 1]


def _title(results: Results, family: pd.DataFrame) -> str:
    """A family over α may end in D, but never starts with it."""
    return results.settings[family["settings"].iloc[0]].card.title


def _x_axis(axes: Axes, key: str, values: pd.Series) -> None:
    axes.set_xlabel(naming.symbol(key))
    if not pd.api.types.is_numeric_dtype(values):
        axes.tick_params(axis="x", labelrotation=30 if values.nunique() > 4 else 0)
    elif key in _LOGARITHMIC and values.max() > 0:
        if values.min() > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=values[values > 0].min())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: naming.show(float(f"{x:.3g}"))))
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif pd.api.types.is_integer_dtype(values):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_curves(axes: Axes, key: str, metric: str, curves: dict[str, pd.DataFrame]) -> None:
    scale = 100 if metric == "auc" else 1
    for (name, rows), colour in zip(curves.items(), COLOURS, strict=False):
        mean, std = (scale * rows[f"test_{metric}_{part}"] for part in ("mean", "std"))
        axes.plot(rows[key], mean, "o-", color=colour, markersize=3, label=short(name, 60))
        axes.fill_between(rows[key], mean - std, mean + std, color=colour, alpha=0.12, linewidth=0)
        if metric == "ce":
            axes.plot(rows[key], rows["train_ce_mean"], "--", color=colour, linewidth=1)
    axes.set_ylabel("test AUC, %" if metric == "auc" else "cross-entropy (dashed: train)")
    _x_axis(axes, key, pd.concat([rows[key] for rows in curves.values()]))


def _draw_samples(axes: Axes, key: str, values: pd.Series, rows: pd.DataFrame) -> None:
    axes.errorbar(
        values,
        100 * rows["test_auc_mean"],
        100 * rows["test_auc_std"].fillna(0),
        fmt="o",
        elinewidth=0.5,
    )
    axes.set_ylabel("test AUC, %")
    _x_axis(axes, key, values)


def curve_galleries(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs, varying = (
        file_names(list(results.datasets)),
        naming.varying_keys(results.settings.values()),
    )
    for key in varying:
        symbol, pictures, sampled = naming.symbol(key), [], []
        for dataset, rows in summary.dropna(subset="test_ce_mean").groupby("dataset", sort=False):
            families = _families(results, rows, (key,))
            # Beside a long curve, pairs of points only clutter.
            families = [f for f in families if 2 * len(f[1]) > min(len(families[0][1]), 5)]
            differing = [
                k for k in varying if len({rest.get(k) for rest, _ in families} - {None}) > 1
            ]
            curves = {
                naming.name_of(
                    _title(results, family), rest, dict.fromkeys(["alpha", *differing])
                ): family
                for rest, family in families
            }
            values = (
                rows["settings"].map(lambda text, key=key: results.values[text].get(key)).dropna()
            )
            for metric, title in (("auc", "AUC"), ("ce", "cross-entropy")) if curves else ():
                draw = partial(_draw_curves, key=key, metric=metric, curves=curves)
                pictures.append(
                    picture(
                        f"{metric}-{key}-{slugs[dataset]}",
                        f"{dataset}: {title} over {symbol}",
                        draw,
                    )
                )
            if not curves and values.nunique() >= _FEWEST_SAMPLED:
                draw = partial(_draw_samples, key=key, values=values, rows=rows.loc[values.index])
                sampled.append(
                    picture(f"auc-{key}-{slugs[dataset]}", f"{dataset}: AUC over {symbol}", draw)
                )
        if pictures:
            yield Gallery(
                f"Scores over {symbol}, with all else equal along a curve. A band is ± one "
                f"standard deviation over trials. At most {MOST_CURVES} curves are drawn, the "
                "longest first.",
                pictures,
            )
        if sampled:
            yield Gallery(
                f"Mean ± std over {symbol}. Other settings vary between the points too.", sampled
            )


def _draw_heat(axes: Axes, grid: pd.DataFrame) -> None:
    image = axes.imshow(grid, origin="lower", aspect="auto", cmap="viridis")
    axes.figure.colorbar(image, label="mean test AUC, %")
    for axis, index in ((axes.xaxis, grid.columns), (axes.yaxis, grid.index)):
        ticks = range(0, len(index), len(index) // _MOST_TICKS + 1)
        axis.set_ticks(ticks, [naming.show(index.tolist()[tick]) for tick in ticks])
        axis.set_label_text(naming.symbol(str(index.name)))
    if max(len(naming.show(value)) for value in grid.columns.tolist()) > 4:
        axes.tick_params(axis="x", labelrotation=45)


def heat_gallery(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs, pictures = file_names(list(results.datasets)), []
    varying = naming.varying_keys(results.settings.values())
    for dataset, rows in summary.dropna(subset="test_auc_mean").groupby("dataset", sort=False):
        crossed = [
            (pair, rest, family)
            for pair in itertools.combinations(varying, 2)
            for rest, family in _families(results, rows, pair)
            # Fewer points than this form a line or a cross, not a grid.
            if len(family) >= sum(family[key].nunique() for key in pair)
        ]
        if crossed:
            (down, across), rest, family = max(crossed, key=lambda found: len(found[2]))
            grid = 100 * family.pivot(index=down, columns=across, values="test_auc_mean")
            title = f"{dataset}: {naming.name_of(_title(results, family), rest, varying)}"
            pictures.append(
                picture(f"heat-{slugs[dataset]}", title, partial(_draw_heat, grid=grid))
            )
    if pictures:
        yield Gallery("The largest grid over two settings. White cells were not run.", pictures)


def _draw_differences(axes: Axes, rows: pd.DataFrame, margin: float) -> None:
    colours = {BETTER: COLOURS[2], WORSE: COLOURS[1], EQUIVALENT: COLOURS[0]}
    axes.axvspan(-margin, margin, color="#eef0f3", linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)
    for place, row in enumerate(rows.itertuples()):
        colour = colours.get(row.verdict, COLOURS[-1])
        axes.plot([100 * row.low, 100 * row.high], [place, place], color=colour)
        axes.plot(100 * row.difference, place, "o", color=colour, markersize=4)
    axes.set_yticks(np.arange(len(rows)), [short(name, 34) for name in rows["setting"]], fontsize=7)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("AUC points against the baseline")


def difference_gallery(results: Results, auc: pd.DataFrame) -> Iterator[Gallery]:
    slugs, pictures = file_names(list(results.datasets)), []
    for dataset, rows in auc.dropna(subset="low").groupby("dataset", sort=False):
        # Of many, an even spread from the best to the worst; the best alone would flatter.
        spread = np.unique(np.linspace(0, len(rows) - 1, MOST_DIFFERENCES).round().astype(int))
        shown = rows.sort_values("difference", ascending=False).iloc[spread]
        title = (
            dataset
            if len(shown) == len(rows)
            else f"{dataset}: {len(shown)} of {len(rows)}, from best to worst"
        )
        lines = len(shown) * max(short(name, 34).count("\n") + 1.6 for name in shown["setting"])
        draw = partial(_draw_differences, rows=shown, margin=results.options.margin)
        pictures.append(picture(f"differences-{slugs[dataset]}", title, draw, 1 + 0.11 * lines))
    if pictures:
        yield Gallery(
            "Differences with their intervals. Green is better, orange worse, blue equivalent and "
            "grey can't tell. The shaded strip is the margin of equivalence.",
            pictures,
        )
