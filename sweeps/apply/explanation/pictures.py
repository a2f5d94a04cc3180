"""A slide's attention and scores in colour: as a picture, and as tiles that QuPath imports."""

import io
import json
import math
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize

from hybrid.reading.coordinates import Coordinates
from hybrid.types import Array
from sweeps.apply.explanation.instances import Explained, Slide
from sweeps.report.canvas import short, styled_figure

_SPAN = 10.0  # attention is coloured from a tenth of an equal share to ten times it, or more
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_MOST_STEMS = 100


class Layer(NamedTuple):
    title: str
    values: Array
    colours: ScalarMappable
    neutral: float = 0.0


def _layers(bag: Explained, slide: Slide) -> list[Layer]:
    """The attention, if any, and then the scores. Small differences never get strong colours."""
    layers = []
    if "attention" in slide.instances:
        shares = np.maximum(slide.instances["attention"].to_numpy() * len(bag.instances), 1 / _SPAN)
        scale = LogNorm(1 / _SPAN, max(float(np.nanmax(shares, initial=0)), _SPAN))
        colours = ScalarMappable(scale, colormaps["viridis"])
        layers.append(Layer("Attention (1 is an equal share)", shares, colours))
    scores, neutral = slide.instances["score"].to_numpy(), bag.read_out.neutral
    reach = float(np.abs(scores[np.isfinite(scores)] - neutral).max(initial=bag.read_out.spread))
    colours = ScalarMappable(Normalize(neutral - reach, neutral + reach), colormaps["coolwarm"])
    title = f"Score (high: {bag.read_out.favoured(bag.outputs)})"
    return [*layers, Layer(title, scores, colours, neutral)]


def picture(bag: Explained, slide: Slide) -> bytes:
    """A PNG of the slide as a heat map or, with no coordinates, as its instances in order."""
    layers = _layers(bag, slide)
    with styled_figure(4.8 * len(layers), 4.6 if slide.coordinates else 2.6) as figure:
        panels = figure.subplots(1, len(layers), squeeze=False)[0]
        for axes, layer in zip(panels, layers, strict=True):
            if slide.coordinates:
                _heat_map(axes, layer, slide.coordinates)
            else:
                _in_order(axes, layer, slide)
            axes.set_title(short(layer.title), fontsize=9)
        figure.suptitle(short(f"{slide.name}: {bag.prediction}", 52 * len(layers)), fontsize=10)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=130)
    return png.getvalue()


def _heat_map(axes: Axes, layer: Layer, coordinates: Coordinates) -> None:
    placed = np.isfinite(coordinates.corners).all(axis=1)
    order = np.argsort(layer.values[placed])  # where patches overlap, the highest shows
    squares = coordinates.corners[placed][order, None] + coordinates.side * _SQUARE
    colours = layer.colours.to_rgba(layer.values[placed][order])
    axes.add_collection(PolyCollection(squares, facecolors=colours, lw=0, antialiased=False))
    axes.autoscale()
    axes.set_aspect("equal")
    axes.invert_yaxis()  # as in an image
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


def geojson(bag: Explained, slide: Slide, pixels_per_unit: float) -> bytes:
    """The slide's patches as tiles in the first layer's colours, with scores as measurements."""
    assert slide.coordinates is not None
    layer = _layers(bag, slide)[0]
    corners = np.round(slide.coordinates.corners * pixels_per_unit, 2)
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
