"""Results with their uncertainty, on one data set or averaged over several."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from hybrid.types import Array


@dataclass(frozen=True)
class Estimates:
    """Several results on the same units, which are bags or groups. A field has a row for each."""

    value: Array
    influence: Array  # [result, unit], scaled so that its sum of squares is the bags' variance
    unit_freedom: Array
    splits: Array
    lasting: Array  # the part of the bags' variance that no repeat removes; NaN if none shows it
    training_noise: Array  # the variance that splits show beyond what their bags explain
    split_variance: Array  # of the mean, if the splits were independent, which is the least it is
    least_reach: Array  # of an interval, where too few units differ to show the variance
    # A result on one fixed test set is about the trained models. Were they trained on other bags,
    # it would have this further variance, which is NaN if the design can't show it.
    is_of_models: Array
    retraining: Array

    @property
    def bag_variance(self) -> Array:
        return np.einsum("ij,ij->i", self.influence, self.influence)

    @property
    def variance(self) -> Array:
        return self.bag_variance + self.training_noise

    @property
    def freedom(self) -> Array:
        """Satterthwaite's degrees of freedom, as few splits leave the training noise unsure."""
        bags, noise = self.bag_variance + 1e-30, self.training_noise
        with np.errstate(all="ignore"):
            spread = bags**2 / self.unit_freedom + noise**2 / np.maximum(self.splits - 1, 1)
            return np.where(self.unit_freedom > 0, (bags + noise) ** 2 / spread, np.nan)

    def of_methods(self) -> Self:
        """The same results as claims about the methods. Some may then have no interval."""
        return replace(
            self,
            unit_freedom=np.where(np.isnan(self.retraining), 0, self.unit_freedom),
            training_noise=self.training_noise + np.nan_to_num(self.retraining),
            split_variance=self.split_variance + np.nan_to_num(self.retraining),
            is_of_models=np.zeros_like(self.is_of_models),
            retraining=np.zeros_like(self.retraining),
        )

    def __getitem__(self, rows: Sequence[int] | Array | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def mean_over_data_sets(parts: Sequence[Estimates], units: Sequence[Array]) -> Estimates:
    """The same results, averaged over data sets.

    `units` number each part's units across all of the data sets, so that a shared one counts once.
    """
    count, (distinct, columns) = len(parts), np.unique(np.concatenate(units), return_inverse=True)
    influence = np.zeros((len(distinct), len(parts[0].value)))
    np.add.at(influence, columns, np.concatenate([part.influence.T for part in parts]) / count)
    # Data sets that share their bags also share their splits and seeds, and so their noise.
    copies = len(columns) / len(distinct)

    def pooled(variances: list[Array]) -> Array:
        return np.asarray(copies * np.sum(variances, axis=0) / count**2)

    variances = np.array([part.bag_variance + 1e-30 for part in parts])
    with np.errstate(all="ignore"):
        spread = (variances**2 / [part.unit_freedom for part in parts]).sum(axis=0)
    return Estimates(
        value=np.mean([part.value for part in parts], axis=0),
        influence=influence.T,
        unit_freedom=variances.sum(axis=0) ** 2 / spread / copies,
        splits=np.sum([part.splits for part in parts], axis=0) / copies,
        lasting=pooled([part.lasting for part in parts]),
        training_noise=pooled([part.training_noise for part in parts]),
        split_variance=pooled([part.split_variance for part in parts]),
        least_reach=np.mean([part.least_reach for part in parts], axis=0),
        is_of_models=np.any([part.is_of_models for part in parts], axis=0),
        retraining=pooled([part.retraining for part in parts]),
    )


def variance_components(scores: Array) -> tuple[float, float]:
    """The variance between splits, and between initialisations, of scores [split, init].

    A one-way random-effects analysis of variance, with a negative estimate set to zero.
    """
    within = scores.var(axis=1, ddof=1).mean()
    between = scores.mean(axis=1).var(ddof=1) - within / scores.shape[1]
    return max(float(between), 0.0), float(within)
