"""How attention and scores are coloured, alike in pictures and in QuPath."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from hybrid.types import Array

_SPAN = 10.0  # attention is coloured from a tenth of an equal share to ten times it, or more


class ScoreScale(NamedTuple):
    favours: str  # what a high score speaks for
    neutral: float
    least_reach: float  # of the colours, to either side


class Layer(NamedTuple):
    title: str
    values: Array
    colours: ScalarMappable
    neutral: float = 0.0


def layers(instances: pd.DataFrame, bag_size: int, of_scores: ScoreScale) -> list[Layer]:
    """The most telling first. The scales never stretch small differences into strong colours."""
    scores = instances["score"].to_numpy()
    favours, neutral, least = of_scores
    reach = float(np.abs(scores[np.isfinite(scores)] - neutral).max(initial=least))
    diverging = ScalarMappable(Normalize(neutral - reach, neutral + reach), colormaps["coolwarm"])
    found = [Layer(f"Score (high: {favours})", scores, diverging, neutral)]
    if "attention" in instances:
        shares = np.maximum(instances["attention"].to_numpy() * bag_size, 1 / _SPAN)
        scale = LogNorm(1 / _SPAN, max(float(np.nanmax(shares, initial=0)), _SPAN))
        title = "Attention (1 is an equal share)"
        found.insert(0, Layer(title, shares, ScalarMappable(scale, colormaps["viridis"])))
    return found
