"""Where a score's variance comes from."""

from hybrid.types import Array


def variance_components(scores: Array) -> tuple[float, float]:
    """The variance between splits, and between initialisations, of scores [split, init].

    A one-way random-effects analysis of variance, with a negative estimate set to zero.
    """
    within = scores.var(axis=1, ddof=1).mean()
    between = scores.mean(axis=1).var(ddof=1) - within / scores.shape[1]
    return max(float(between), 0.0), float(within)
