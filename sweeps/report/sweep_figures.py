"""Scores against the swept settings: curves and heat maps."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from hybrid.tasks import Metric
from sweeps.report import naming
from sweeps.report.canvas import COLOURS, picture
from sweeps.report.document import Gallery
from sweeps.report.escape import file_names
from sweeps.report.results import Results

MOST_CURVES = 6
_FEWEST_SAMPLED = 5
_MOST_TICKS = 12
_LOGARITHMIC = ("nu", "beta", "learning_rate", "weight_decay", "cost")


class _Family(NamedTuple):
    """Settings that differ in a few keys alone."""

    shared: dict[str, Any]
    rows: pd.DataFrame  # of the summary, with a column for each of those keys

    def name(self, results: Results, keys: Container[str]) -> str:
        # A family over α may end in D, but never starts with it.
        first = results.settings[self.rows["settings"].iloc[0]]
        title = first.info.title
        if all(self.shared.get(key) == first.values.get(key) for key in ("network", "pooling")):
            title = naming.title_of(first)
        shared = {k: v for k, v in self.shared.items() if v not in first.info.plugins}
        return naming.name_of(title, shared, keys, first.info.parameters)


def _families(results: Results, rows: pd.DataFrame, keys: tuple[str, ...]) -> list[_Family]:
    """The families that differ in `keys`, the largest first."""
    groups = defaultdict(list)
    for index, text in rows["settings"].items():
        values = results.values[text]
        if "alpha" in keys and values["method"] == "discriminative":  # it is HDGM at α = 1
            values = values | {"method": "hdgm", "contrast_bags": 0}
        if all(key in values for key in keys):
            shared = frozenset(item for item in values.items() if item[0] not in keys)
            groups[shared].append((index, *(values[key] for key in keys)))
    families = []
    for shared, members in sorted(groups.items(), key=lambda group: -len(group[1]))[:MOST_CURVES]:
        if len(members) > 1:
            places = pd.DataFrame(members, columns=["index", *keys]).set_index("index")
            ordered = places.join(rows).sort_values(list(keys))
            families.append(_Family(dict(sorted(shared)), ordered))
    return families


def _curves(results: Results, rows: pd.DataFrame, key: str) -> dict[str, pd.DataFrame]:
    """The rows along each curve over `key`, by a name that tells it from the others."""
    families = _families(results, rows, (key,))
    # Beside a long curve, pairs of points only clutter.
    families = [f for f in families if 2 * len(f.rows) > min(len(families[0].rows), 5)]
    differing = [
        other
        for other in results.varying_keys
        if len({family.shared.get(other) for family in families} - {None}) > 1
    ]
    return {family.name(results, ["alpha", *differing]): family.rows for family in families}


def curve_galleries(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs, main, loss = file_names(results.datasets), results.main_metric, results.loss_metric
    scored = summary.dropna(subset=f"{loss.column}_mean")
    for key in results.varying_keys:
        symbol, curved, sampled = naming.symbol(key), [], []
        value_of = {text: values.get(key) for text, values in results.values.items()}
        for dataset, rows in scored.groupby("dataset", sort=False):
            values = rows["settings"].map(value_of.get).dropna()
            if curves := _curves(results, rows, key):
                for metric in dict.fromkeys((main, loss)):
                    draw = partial(_draw_curves, curves, key, metric, metric == loss)
                    title = f"{dataset}: {metric.title} over {symbol}"
                    curved.append(picture(f"{metric.key}-{key}-{slugs[dataset]}", title, draw))
            elif values.nunique() >= _FEWEST_SAMPLED:
                draw = partial(_draw_samples, rows.loc[values.index], values, key, main)
                title = f"{dataset}: {main.title} over {symbol}"
                sampled.append(picture(f"{main.key}-{key}-{slugs[dataset]}", title, draw))
        if curved:
            yield Gallery(
                f"Scores over {symbol}, with all else equal along a curve. A band is ± one "
                f"standard deviation over trials. At most {MOST_CURVES} curves are drawn, the "
                "longest first.",
                curved,
            )
        if sampled:
            yield Gallery(
                f"Mean ± std over {symbol}. Other settings vary between the points too.", sampled
            )


def _draw_curves(
    curves: dict[str, pd.DataFrame], key: str, metric: Metric, with_training: bool, axes: Axes
) -> None:
    for (name, rows), colour, marker in zip(curves.items(), COLOURS, "os^vDPX*", strict=False):
        mean, std = _mean_and_std(rows, metric)
        axes.plot(rows[key], mean, f"{marker}-", color=colour, markersize=4, label=name)
        axes.fill_between(rows[key], mean - std, mean + std, color=colour, alpha=0.12, linewidth=0)
        if with_training:
            in_training = metric.scale * rows[f"train_{metric.key}_mean"]
            axes.plot(rows[key], in_training, "--", color=colour, linewidth=1)
    axes.set_ylabel(
        f"{metric.heading} (dashed: train)" if with_training else f"test {metric.heading}"
    )
    _x_axis(axes, key, pd.concat([rows[key] for rows in curves.values()]))


def _draw_samples(
    rows: pd.DataFrame, values: pd.Series, key: str, metric: Metric, axes: Axes
) -> None:
    mean, std = _mean_and_std(rows, metric)
    axes.errorbar(values, mean, std.fillna(0), fmt="o", elinewidth=0.5)
    axes.set_ylabel(f"test {metric.heading}")
    _x_axis(axes, key, values)


def _mean_and_std(rows: pd.DataFrame, metric: Metric) -> list[pd.Series]:
    return [metric.scale * rows[f"{metric.column}_{moment}"] for moment in ("mean", "std")]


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


def heat_gallery(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs, pictures = file_names(results.datasets), []
    metric, mean = results.main_metric, f"{results.main_metric.column}_mean"
    for dataset, rows in summary.dropna(subset=mean).groupby("dataset", sort=False):
        crossed = [
            (pair, family)
            for pair in itertools.combinations(results.varying_keys, 2)
            for family in _families(results, rows, pair)
            # Fewer points than this form a line or a cross, not a grid.
            if len(family.rows) >= sum(family.rows[key].nunique() for key in pair)
        ]
        if crossed:
            (down, across), family = max(crossed, key=lambda crossing: len(crossing[1].rows))
            grid = metric.scale * family.rows.pivot(index=down, columns=across, values=mean)
            title = f"{dataset}: {family.name(results, results.varying_keys)}"
            draw = partial(_draw_heat, grid, metric)
            pictures.append(picture(f"heat-{slugs[dataset]}", title, draw))
    if pictures:
        yield Gallery("The largest grid over two settings. White cells were not run.", pictures)


def _draw_heat(grid: pd.DataFrame, metric: Metric, axes: Axes) -> None:
    image = axes.imshow(grid, origin="lower", aspect="auto", cmap="viridis")
    axes.figure.colorbar(image, label=f"mean test {metric.heading}")
    for axis, index in ((axes.xaxis, grid.columns), (axes.yaxis, grid.index)):
        ticks = range(0, len(index), len(index) // _MOST_TICKS + 1)
        axis.set_ticks(ticks, [naming.show(index.tolist()[tick]) for tick in ticks])
        axis.set_label_text(naming.symbol(str(index.name)))
    if max(len(naming.show(value)) for value in grid.columns.tolist()) > 4:
        axes.tick_params(axis="x", labelrotation=45)
