"""Imputation and feature scaling, fitted on training instances."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from hybrid.samples.bags import Bags
from hybrid.samples.source import BagSource
from hybrid.samples.sparse import SparseBags
from hybrid.storage.kinds import Storable
from hybrid.types import Array

CLIP = 5.0
KNOTS = 201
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
class ShiftedBags:
    """Sparse bags after scaling, which moves their zeros: an instance is its row plus `base`."""

    matrix: csr_array  # [instance, feature]
    base: Array  # [feature]
    sizes: Array  # [bag]

    def __len__(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True, eq=False)
class Scaler(Storable, kind="scaler"):
    kind: str
    mean: Array  # [feature]; also stands in for missing values
    spread: Array  # [feature]
    quantiles: Array  # [knot, feature]; only rank scaling has knots

    @classmethod
    def fit(cls, kind: str, source: BagSource, bags: Array) -> Self:
        """On the instances of these bags."""
        divides = kind in ("standard", "clipped")
        mean, spread = source.moments(bags, with_spread=divides or kind == "uniform")
        if kind == "uniform" and spread is not None:
            spread = np.full_like(mean, max(np.sqrt(np.mean(mean**2 + spread**2)), 1e-30))
        elif divides and spread is not None:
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
        return np.zeros_like(self.mean) if self.kind == "uniform" else self.mean

    def is_sound(self) -> bool:
        is_rising = (np.diff(self.quantiles, axis=0) >= 0).all()
        return bool(self.mean.shape == self.spread.shape and (self.spread > 0).all() and is_rising)

    @property
    def identity(self) -> tuple[str | bytes, ...]:
        """Equal for those that scale alike."""
        return self.kind, *(part.tobytes() for part in (self.mean, self.spread, self.quantiles))

    def transform(self, bags: Bags, overwrite: bool = False) -> Bags:
        """With `overwrite`, the result may take the place of the instances that are given."""
        values = bags.instances
        missing = np.isnan(values)
        if missing.any():
            values = np.where(missing, self.mean, values)
        if self.kind == "rank":
            values = np.stack(list(map(_rank, values.T, self.quantiles.T)), axis=1)
        elif self.kind != "none":
            values = np.subtract(values, self.centre, out=values if overwrite else None)
            values /= self.spread
            if self.kind == "clipped":
                np.clip(values, -CLIP, CLIP, out=values)
        return Bags(values, bags.sizes)

    def transform_sparse(self, bags: SparseBags) -> ShiftedBags:
        """`transform`, for any kind but rank."""
        base = self._scaled(np.zeros_like(self.mean), slice(None))
        matrix = bags.matrix.copy()
        matrix.data = self._scaled(matrix.data, matrix.indices) - base[matrix.indices]
        return ShiftedBags(matrix, base, bags.sizes)

    def _scaled(self, values: Array, columns: Array | slice) -> Array:
        values = np.where(np.isnan(values), self.mean[columns], values)
        if self.kind != "none":
            values = (values - self.centre[columns]) / self.spread[columns]
        return values.clip(-CLIP, CLIP) if self.kind == "clipped" else values

    def inverse(self, values: Array) -> Array:
        if self.kind == "rank":
            pairs = zip(values.T, self.quantiles.T, strict=True)
            return np.stack([np.interp(v, *_ranks(knots)[::-1]) for v, knots in pairs], axis=1)
        return values if self.kind == "none" else values * self.spread + self.centre


def _ranks(knots: Array) -> tuple[Array, Array]:
    """Tied knots share their middle rank, so the zeros of a sparse feature stay together."""
    distinct, tie = np.unique(knots, return_inverse=True)
    return distinct, np.bincount(tie, _UNIT_UNIFORM) / np.bincount(tie)


def _rank(values: Array, knots: Array) -> Array:
    return np.asarray(np.interp(values, *_ranks(knots)), dtype=np.float32)
