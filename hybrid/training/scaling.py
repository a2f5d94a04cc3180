"""Imputation and feature scaling, fitted on training instances."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from hybrid.data.bags import Bags
from hybrid.storage.kinds import Storable
from hybrid.types import Array

CLIP = 5.0
KNOTS = 201
_ROWS = 8192  # statistics are summed in float64, a block at a time
_UNIT_UNIFORM = np.linspace(-np.sqrt(3), np.sqrt(3), KNOTS)

Scaling = Annotated[
    Literal["none", "standard", "clipped", "rank"],
    Field(
        description="none, standard, clipped or rank",
        title='How features are scaled. The others are `"none"`, `"clipped"` (standardised and cut '
        'at ±5) and `"rank"`.',
    ),
]


@dataclass(frozen=True, eq=False)
class Scaler(Storable, kind="scaler"):
    kind: str
    mean: Array  # [feature]; also stands in for missing values
    spread: Array  # [feature]
    quantiles: Array  # [knot, feature]; only rank scaling has knots

    @classmethod
    def fit(cls, kind: str, instances: Array) -> Self:
        mean = _mean_of_known(instances, 0.0, power=1)
        spread = np.ones_like(mean)
        if kind in ("standard", "clipped"):
            spread = np.sqrt(_mean_of_known(instances, mean, power=2))
            spread[spread <= np.maximum(1e-7 * np.abs(mean), 1e-30)] = 1.0
        quantiles = np.empty((0, len(mean)))
        if kind == "rank":
            columns = (column[~np.isnan(column)] for column in instances.T)
            levels = np.linspace(0, 1, KNOTS)
            quantiles = np.stack([np.quantile(c if len(c) else [0], levels) for c in columns], 1)
        return cls(kind, mean.astype(np.float32), spread.astype(np.float32), quantiles)

    def transform(self, bags: Bags) -> Bags:
        values = bags.instances
        missing = np.isnan(values)
        if missing.any():
            values = np.where(missing, self.mean, values)
        if self.kind == "rank":
            values = np.stack(list(map(_rank, values.T, self.quantiles.T)), axis=1)
        elif self.kind != "none":
            values = values - self.mean
            values /= self.spread
            if self.kind == "clipped":
                np.clip(values, -CLIP, CLIP, out=values)
        return Bags(values, bags.sizes)

    def inverse(self, values: Array) -> Array:
        if self.kind == "rank":
            pairs = zip(values.T, self.quantiles.T, strict=True)
            return np.stack([np.interp(v, *_ranks(knots)[::-1]) for v, knots in pairs], axis=1)
        return values if self.kind == "none" else values * self.spread + self.mean


def _mean_of_known(instances: Array, centre: Array | float, power: int) -> Array:
    total, count = np.zeros((2, instances.shape[1]))
    for start in range(0, len(instances), _ROWS):
        block = instances[start : start + _ROWS].astype(np.float64)
        block -= centre
        missing = np.isnan(block)
        count += len(block)
        if missing.any():
            block[missing] = 0
            count -= missing.sum(axis=0)
        total += block.sum(axis=0) if power == 1 else np.einsum("ij,ij->j", block, block)
    return np.asarray(total / np.maximum(count, 1))


def _ranks(knots: Array) -> tuple[Array, Array]:
    """Tied knots share their middle rank, so the zeros of a sparse feature stay together."""
    distinct, tie = np.unique(knots, return_inverse=True)
    return distinct, np.bincount(tie, _UNIT_UNIFORM) / np.bincount(tie)


def _rank(values: Array, knots: Array) -> Array:
    return np.asarray(np.interp(values, *_ranks(knots)), dtype=np.float32)
