"""Which weights of a generative term belong in one average."""

import numpy as np

from hybrid.types import Array

_RUINOUS = 2  # a loss of this many margins


def kept_weights(gain: Array, worse: Array, margin: float) -> Array:
    """From the weakest term to the strongest, each weight's gain and whether it is shown worse.

    Left out are the losing weights from the first that is shown to hurt, and the strongest ones
    while they look ruinous, even if too noisy for a verdict. The weakest is kept if no other is.
    """
    shown = np.logical_or.accumulate(worse) & (gain < 0)
    looks_ruinous = np.logical_and.accumulate((gain < -_RUINOUS * margin)[::-1])[::-1]
    kept = ~shown & (~looks_ruinous | looks_ruinous.all())
    return kept if kept.any() else np.arange(len(gain)) == 0
