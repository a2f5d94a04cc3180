"""A slide's attention and scores in colour: as a picture, and as tiles that QuPath imports."""

import io
import json
import math
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from hybrid.reading.coordinates import Coordinates
from hybrid.types import Array
from sweeps.apply.explanation.instances import Explained, Slide
from sweeps.apply.explanation.tissue import Tissue
from sweeps.report.canvas import short, styled_figure

_SPAN = 10.0  # attention is coloured from a tenth of an equal share to ten times it, or more
_MOST_STEMS = 100
_MOST_CELLS = 450  # along a heat map's side, which has about as many pixels


class Layer(NamedTuple):
    title: str
    values: Array
    colours: ScalarMappable
    neutral: float = 0.0


def _layers(bag: Explained, slide: Slide) -> list[Layer]:
    """The attention, if any, and then the scores. Small differences never get strong colours."""
    layers = []
    if "attention" in slide.instances:
        shares = slide.instances["attention"].to_numpy() * len(bag.instances)
        scale = LogNorm(1 / _SPAN, max(float(np.nanmax(shares, initial=0)), _SPAN), clip=True)
        colours = ScalarMappable(scale, colormaps["viridis"])
        layers.append(Layer("Attention (1 is an equal share)", shares, colours))
    scores, neutral = slide.instances["score"].to_numpy(), bag.read_out.neutral
    reach = float(np.abs(scores[np.isfinite(scores)] - neutral).max(initial=bag.read_out.spread))
    colours = ScalarMappable(Normalize(neutral - reach, neutral + reach), colormaps["coolwarm"])
    title = f"Score (high: {bag.read_out.favoured(bag.outputs)})"
    return [*layers, Layer(title, scores, colours, neutral)]


def picture(bag: Explained, slide: Slide, tissue: Tissue | None = None) -> bytes:
    """A PNG of the slide as a heat map or, with no coordinates, as its instances in order."""
    layers = _layers(bag, slide)
    with styled_figure(4.8 * len(layers), 4.6 if slide.coordinates else 2.6) as figure:
        panels = figure.subplots(1, len(layers), squeeze=False)[0]
        for axes, layer in zip(panels, layers, strict=True):
            if slide.coordinates:
                _heat_map(axes, layer, slide.coordinates, tissue)
            else:
                _in_order(axes, layer, slide)
            axes.set_title(short(layer.title), fontsize=9)
        figure.suptitle(short(f"{slide.name}: {bag.prediction}", 52 * len(layers)), fontsize=10)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=130)
    return png.getvalue()


def mean_map(corners: Array, side: float, values: Array) -> tuple[Array, Array, Array]:
    """Cut the slide into cells, and give each the mean value of the patches that cover it.

    The result is the cells' edges in x and in y, and the means [y, x], with NaN for no patch.
    """
    (x, left, right), (y, top, bottom) = (_cells(starts, side) for starts in corners.T)

    def summed(weights: Array) -> Array:
        # A patch's weight starts and ends at its corners, and the running sums fill it in.
        steps = np.zeros((len(y), len(x)))
        for corner, sign in (
            ((top, left), 1),
            ((top, right), -1),
            ((bottom, left), -1),
            ((bottom, right), 1),
        ):
            np.add.at(steps, corner, sign * weights)
        return steps.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]

    counts = summed(np.ones(len(values)))
    return x, y, summed(values) / np.where(counts > 0, counts, np.nan)


def _cells(starts: Array, side: float) -> tuple[Array, Array, Array]:
    """The cells' edges along one axis, and the edges at which each patch starts and ends."""
    edges = np.union1d(starts, starts + side)
    if len(edges) > _MOST_CELLS:
        edges = np.linspace(edges[0], edges[-1], _MOST_CELLS + 1)
    first, last = np.rint(np.interp([starts, starts + side], edges, np.arange(len(edges))))
    first = np.minimum(first, len(edges) - 2).astype(int)
    return edges, first, np.maximum(last, first + 1).astype(int)


def _heat_map(axes: Axes, layer: Layer, coordinates: Coordinates, tissue: Tissue | None) -> None:
    if tissue:
        left, top, right, bottom = tissue.box
        # In grey, so that the stain's colours aren't taken for the map's.
        grey = np.asarray(tissue.thumbnail.convert("L"))
        axes.imshow(grey, "gray", vmin=0, vmax=255, extent=(left, right, bottom, top))
    placed = np.isfinite(coordinates.corners).all(axis=1) & np.isfinite(layer.values)
    if placed.any():
        x, y, means = mean_map(coordinates.corners[placed], coordinates.side, layer.values[placed])
        mesh = axes.pcolormesh(x, y, means, cmap=layer.colours.cmap, alpha=0.55 if tissue else 1)
        mesh.set_norm(layer.colours.norm)
    axes.use_sticky_edges = False
    axes.set_aspect("equal")
    axes.yaxis.set_inverted(True)  # as in an image
    axes.locator_params(nbins=5)
    unit = " in µm" if coordinates.in_microns else ""
    axes.set(xlabel=f"x{unit}", ylabel=f"y{unit}")
    axes.figure.colorbar(layer.colours, ax=axes, shrink=0.8, format="{x:g}")


def _in_order(axes: Axes, layer: Layer, slide: Slide) -> None:
    rows = slide.instances["row"].to_numpy()
    size, edge = 4, 0.0
    if len(rows) <= _MOST_STEMS:
        size, edge = 24, 0.4
        axes.vlines(rows, layer.neutral, layer.values, color="#bbbbbb", lw=1, zorder=0)
    colours = layer.colours.to_rgba(layer.values)
    axes.scatter(rows, layer.values, s=size, c=colours, ec="#444444", lw=edge)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set_xlabel("row in the bag")


def geojson(bag: Explained, slide: Slide, pixels_per_unit: float, origin: Array) -> bytes:
    """The slide's patches as tiles in the first layer's colours, with scores as measurements."""
    assert slide.coordinates is not None
    layer = _layers(bag, slide)[0]
    corners = np.round(slide.coordinates.corners * pixels_per_unit - origin, 2)
    side = round(slide.coordinates.side * pixels_per_unit, 2)
    colours = np.rint(255 * layer.colours.to_rgba(layer.values)[:, :3]).astype(int).tolist()
    measured = slide.instances.filter(regex="^(row|attention|score(_.*)?)$").to_dict("records")
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [
                    [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
                ],
            },
            "properties": {
                "objectType": "tile",
                "color": colour,
                "measurements": {k: float(f"{v:.7g}") for k, v in row.items() if math.isfinite(v)},
            },
        }
        for (x, y), colour, row in zip(corners.tolist(), colours, measured, strict=True)
        if math.isfinite(x + y)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    return json.dumps(collection, separators=(",", ":")).encode()
