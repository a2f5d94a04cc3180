"""Each column's mean and standard deviation, from blocks of rows that are seen one at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hybrid.types import Array


class Moments(NamedTuple):
    """Each is [column], over the values that are not missing."""

    known: Array
    mean: Array
    spread: Array


def moments_of(block: Array) -> Moments:
    values, missing = block.astype(np.float64), np.isnan(block)
    known = np.full(block.shape[1], len(block))
    if any_missing := missing.any():
        known -= missing.sum(axis=0)
        values[missing] = 0
    mean = values.sum(axis=0) / np.maximum(known, 1)
    values -= mean
    if any_missing:
        values[missing] = 0
    squares = np.einsum("ij,ij->j", values, values)
    return Moments(known, mean, np.sqrt(squares / np.maximum(known, 1)))


def pooled(parts: Sequence[Moments], width: int) -> Moments:
    known, mean, squares = np.zeros((3, width))
    for part in parts:
        known += part.known
        mean += part.known * part.mean.astype(np.float64)
    mean /= np.maximum(known, 1)
    for part in parts:
        squares += part.known * (part.spread.astype(np.float64) ** 2 + (part.mean - mean) ** 2)
    return Moments(known, mean, np.sqrt(squares / np.maximum(known, 1)))
