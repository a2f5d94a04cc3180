"""Scores against the swept settings: curves and heat maps."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from hybrid.tasks import Metric
from sweeps.report import naming
from sweeps.report.canvas import COLOURS, file_names, picture
from sweeps.report.document import Gallery
from sweeps.report.results import Results

MOST_CURVES = 6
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


def _draw_curves(
    axes: Axes, key: str, metric: Metric, with_training: bool, curves: dict[str, pd.DataFrame]
) -> None:
    for (name, rows), colour in zip(curves.items(), COLOURS, strict=False):
        mean, std = (metric.scale * rows[f"{metric.column}_{part}"] for part in ("mean", "std"))
        axes.plot(rows[key], mean, "o-", color=colour, markersize=3, label=name)
        axes.fill_between(rows[key], mean - std, mean + std, color=colour, alpha=0.12, linewidth=0)
        if with_training:
            axes.plot(
                rows[key],
                metric.scale * rows[f"train_{metric.key}_mean"],
                "--",
                color=colour,
                linewidth=1,
            )
    axes.set_ylabel(
        f"{metric.heading} (dashed: train)" if with_training else f"test {metric.heading}"
    )
    _x_axis(axes, key, pd.concat([rows[key] for rows in curves.values()]))


def _draw_samples(
    axes: Axes, key: str, values: pd.Series, rows: pd.DataFrame, metric: Metric
) -> None:
    axes.errorbar(
        values,
        metric.scale * rows[f"{metric.column}_mean"],
        metric.scale * rows[f"{metric.column}_std"].fillna(0),
        fmt="o",
        elinewidth=0.5,
    )
    axes.set_ylabel(f"test {metric.heading}")
    _x_axis(axes, key, values)


def curve_galleries(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs, varying = (
        file_names(list(results.datasets)),
        naming.varying_keys(results.settings.values()),
    )
    main, loss = results.main_metric, results.loss_metric
    for key in varying:
        symbol, pictures, sampled = naming.symbol(key), [], []
        for dataset, rows in summary.dropna(subset=f"{loss.column}_mean").groupby(
            "dataset", sort=False
        ):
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
            for metric in dict.fromkeys((main, loss)) if curves else ():
                draw = partial(
                    _draw_curves,
                    key=key,
                    metric=metric,
                    with_training=metric == loss,
                    curves=curves,
                )
                pictures.append(
                    picture(
                        f"{metric.key}-{key}-{slugs[dataset]}",
                        f"{dataset}: {metric.title} over {symbol}",
                        draw,
                    )
                )
            if not curves and values.nunique() >= _FEWEST_SAMPLED:
                draw = partial(
                    _draw_samples, key=key, values=values, rows=rows.loc[values.index], metric=main
                )
                sampled.append(
                    picture(
                        f"{main.key}-{key}-{slugs[dataset]}",
                        f"{dataset}: {main.title} over {symbol}",
                        draw,
                    )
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


def _draw_heat(axes: Axes, grid: pd.DataFrame, metric: Metric) -> None:
    image = axes.imshow(grid, origin="lower", aspect="auto", cmap="viridis")
    axes.figure.colorbar(image, label=f"mean test {metric.heading}")
    for axis, index in ((axes.xaxis, grid.columns), (axes.yaxis, grid.index)):
        ticks = range(0, len(index), len(index) // _MOST_TICKS + 1)
        axis.set_ticks(ticks, [naming.show(index.tolist()[tick]) for tick in ticks])
        axis.set_label_text(naming.symbol(str(index.name)))
    if max(len(naming.show(value)) for value in grid.columns.tolist()) > 4:
        axes.tick_params(axis="x", labelrotation=45)


def heat_gallery(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs, pictures = file_names(list(results.datasets)), []
    varying = naming.varying_keys(results.settings.values())
    metric, mean = results.main_metric, f"{results.main_metric.column}_mean"
    for dataset, rows in summary.dropna(subset=mean).groupby("dataset", sort=False):
        crossed = [
            (pair, rest, family)
            for pair in itertools.combinations(varying, 2)
            for rest, family in _families(results, rows, pair)
            # Fewer points than this form a line or a cross, not a grid.
            if len(family) >= sum(family[key].nunique() for key in pair)
        ]
        if crossed:
            (down, across), rest, family = max(crossed, key=lambda found: len(found[2]))
            grid = metric.scale * family.pivot(index=down, columns=across, values=mean)
            title = f"{dataset}: {naming.name_of(_title(results, family), rest, varying)}"
            pictures.append(
                picture(
                    f"heat-{slugs[dataset]}", title, partial(_draw_heat, grid=grid, metric=metric)
                )
            )
    if pictures:
        yield Gallery("The largest grid over two settings. White cells were not run.", pictures)
