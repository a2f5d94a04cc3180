"""Imputation and feature scaling, fitted on training instances."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Dense, Numbers
from hybrid.storage.kinds import Storable
from hybrid.types import Array

CLIP = 5.0
KNOTS = 201
MOST_OFFSET = 16  # of a scaling that goes into the weights, which costs about a digit of float32
_MANY_VALUES = 2**20
_UNIT_UNIFORM = np.linspace(-np.sqrt(3), np.sqrt(3), KNOTS)

Scaling = Annotated[
    Literal["none", "standard", "clipped", "rank", "uniform"],
    Field(
        description="none, standard, clipped, rank or uniform",
        title='How features are scaled. The others are `"none"`, `"clipped"` (standardised and cut '
        'at ±5), `"rank"` and `"uniform"` (all divided by one number, so zeros stay zero).',
    ),
]


@dataclass(frozen=True, eq=False)
class Scaler(Storable, kind="scaler"):
    kind: str
    mean: Array  # [feature]; also stands in for missing values
    spread: Array  # [feature]
    quantiles: Array  # [knot, feature]; only rank scaling has knots

    @classmethod
    def fit(cls, kind: str, source: Bags, bags: Array) -> Self:
        """On the instances of these bags."""
        _, mean, spread = source.moments(bags)
        if kind == "uniform":
            spread = np.full_like(mean, max(np.sqrt(np.mean(mean**2 + spread**2)), 1e-30))
        elif kind in ("standard", "clipped"):
            spread[spread <= np.maximum(1e-7 * np.abs(mean), 1e-30)] = 1.0
        else:
            spread = np.ones_like(mean)
        quantiles = np.empty((0, len(mean)))
        if kind == "rank":
            columns = (column[~np.isnan(column)] for column in source.sample(bags).instances.T)
            levels = np.linspace(0, 1, KNOTS)
            quantiles = np.stack([np.quantile(c if len(c) else [0], levels) for c in columns], 1)
        return cls(kind, mean.astype(np.float32), spread.astype(np.float32), quantiles)

    @property
    def centre(self) -> Array:
        return np.zeros_like(self.mean) if self.kind in ("none", "uniform") else self.mean

    def is_sound(self) -> bool:
        is_rising = (np.diff(self.quantiles, axis=0) >= 0).all()
        return bool(self.mean.shape == self.spread.shape and (self.spread > 0).all() and is_rising)

    @property
    def identity(self) -> tuple[str | bytes, ...]:
        """Equal for those that scale alike."""
        return self.kind, *(part.tobytes() for part in (self.mean, self.spread, self.quantiles))

    def transform(self, bags: Bags, overwrite: bool = False) -> Bags:
        """With `overwrite`, the result may take the place of the instances that are given."""
        if self.kind != "rank":
            return Bags(bags.numbers.mapped(partial(self._scaled, overwrite=overwrite)), bags.sizes)
        values = self._imputed(bags.instances, slice(None))
        return Bags.of(np.stack(list(map(_rank, values.T, self.quantiles.T)), axis=1), bags.sizes)

    @cached_property
    def offset(self) -> float:
        """How many spreads a feature's centre lies from zero, at most.

        If that is few, the scaling can go into a first layer's weights with little rounding. It is
        infinite where the scaling is not linear, and for a constant feature, whose weights would
        then follow rounding errors.
        """
        if self.kind == "none":
            return 0.0
        if self.kind in ("clipped", "rank") or self.centre[self.spread == 1].any():
            return math.inf
        return float((abs(self.centre) / self.spread).max())

    def for_product(self, leaf: Numbers) -> Numbers:
        """Scale rows that will only be multiplied by weights. Many rows leave it to the weights."""
        is_large = isinstance(leaf, Dense) and leaf.values.size >= _MANY_VALUES
        if is_large and self.offset <= MOST_OFFSET:
            return _Unscaled(leaf.dense(), self)
        return self.transform(Bags(leaf, np.array([len(leaf)]))).numbers

    def _imputed(self, values: Array, columns: Array | slice) -> Array:
        missing = np.isnan(values)
        return np.where(missing, self.mean[columns], values) if missing.any() else values

    def _scaled(self, values: Array, columns: Array | slice, overwrite: bool) -> Array:
        values = self._imputed(values, columns)
        if self.kind == "none":
            return values
        values = np.subtract(values, self.centre[columns], out=values if overwrite else None)
        values /= self.spread[columns]
        return np.clip(values, -CLIP, CLIP, out=values) if self.kind == "clipped" else values

    def inverse(self, values: Array) -> Array:
        if self.kind == "rank":
            pairs = zip(values.T, self.quantiles.T, strict=True)
            return np.stack([np.interp(v, *_ranks(knots)[::-1]) for v, knots in pairs], axis=1)
        return values if self.kind == "none" else values * self.spread + self.centre


@dataclass(frozen=True, eq=False)
class _Unscaled(Numbers):
    """Rows that stand for their scaled values, which a product with weights never needs to make."""

    values: Array
    scaler: Scaler

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def take(self, rows: Array) -> "_Unscaled":
        return _Unscaled(self.values[rows], self.scaler)

    def dense(self) -> Array:
        return self.scaler.transform(Bags.of(self.values, np.array([len(self)]))).instances

    def operand(self) -> "_Unscaled":
        return self

    def __matmul__(self, weight: Array) -> Array:
        scaled = weight / self.scaler.spread[:, None]
        product = self.values @ scaled - self.scaler.centre @ scaled
        has_gaps = np.isnan(product[:, 0]).any()
        return np.asarray(self.dense() @ weight if has_gaps else product)


def ranks_of_knots(quantiles: Array) -> Array:
    """Return what rank scaling makes of each of its own knots, [knot, feature]."""
    return np.stack([_rank(knots, knots) for knots in quantiles.T], axis=1)


def _ranks(knots: Array) -> tuple[Array, Array]:
    """Tied knots share their middle rank, so the zeros of a sparse feature stay together."""
    distinct, tie = np.unique(knots, return_inverse=True)
    return distinct, np.bincount(tie, _UNIT_UNIFORM) / np.bincount(tie)


def _rank(values: Array, knots: Array) -> Array:
    return np.asarray(np.interp(values, *_ranks(knots)), dtype=values.dtype)
