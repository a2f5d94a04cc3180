"""What all of a report's figures share."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from sweeps.console import printable
from sweeps.report.document import Picture

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777"]
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a $
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
}


def short(text: str, width: int = 44) -> str:
    return textwrap.fill(printable(text)[:200], width)


@contextmanager
def styled_figure(width: float, height: float) -> Iterator[Figure]:
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # glyphs a font lacks
        yield Figure(figsize=(width, height), layout="constrained")


def picture(name: str, title: str, draw: Callable[[Axes], object], height: float = 3.2) -> Picture:
    """One panel, narrow enough for a phone or a journal's column. Lines get a legend below."""
    with styled_figure(4.0, height) as figure:
        axes = figure.subplots()
        draw(axes)
        figure.suptitle(short(title, 46), fontsize=10)
        handles, names = axes.get_legend_handles_labels()
        if labels := [short(name, 52) for name in names]:
            columns = 2 if max(map(len, labels)) < 23 else 1
            lines = sum(label.count("\n") + 1 for label in labels)
            figure.set_figheight(height + 0.16 * lines / columns)
            figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        raster, png, pdf = io.BytesIO(), io.BytesIO(), io.BytesIO()
        figure.savefig(raster, format="png", dpi=180, pil_kwargs={"compress_level": 0})
        figure.set_layout_engine("none")
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    # A palette makes the page a third of the size.
    Image.open(raster).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(png, "png")
    return Picture(name, title, png.getvalue(), pdf.getvalue())
