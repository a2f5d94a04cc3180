"""A bag as a heat map or, with no coordinates, as its instances in order."""

import io
import warnings

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from hybrid.reading.coordinates import Coordinates
from sweeps.apply.explanation.colours import Layer, layers
from sweeps.apply.explanation.instances import Explained, Slide
from sweeps.report.canvas import STYLE, short

_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_MOST_STEMS = 100


def picture(bag: Explained, slide: Slide) -> bytes:
    shown = layers(slide.instances, len(bag.instances), bag.scale)
    height = 4.6 if slide.coordinates else 2.6
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # glyphs a font lacks
        figure = Figure(figsize=(4.8 * len(shown), height), layout="constrained")
        for axes, layer in zip(
            figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True
        ):
            if slide.coordinates:
                _heat_map(axes, layer, slide.coordinates)
            else:
                _in_order(axes, layer, slide)
            axes.set_title(short(layer.title), fontsize=9)
        figure.suptitle(short(f"{slide.name}: {bag.prediction}", 52 * len(shown)), fontsize=10)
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
    unit = " in µm" * coordinates.in_microns
    axes.set(xlabel=f"x{unit}", ylabel=f"y{unit}")
    axes.figure.colorbar(layer.colours, ax=axes, shrink=0.8, format="{x:g}")


def _in_order(axes: Axes, layer: Layer, slide: Slide) -> None:
    rows = slide.instances["row"].to_numpy()
    few = len(rows) <= _MOST_STEMS
    if few:
        axes.vlines(rows, layer.neutral, layer.values, color="#bbbbbb", lw=1, zorder=0)
    colours = layer.colours.to_rgba(layer.values)
    axes.scatter(rows, layer.values, s=24 if few else 4, c=colours, ec="#444444", lw=0.4 * few)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set_xlabel("row in the bag")
