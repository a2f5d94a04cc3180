"""Bags that several of a study's data sets share. The store keeps links between their positions."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hybrid.checks.copies import Likeness
from hybrid.checks.excerpt import Excerpt
from hybrid.notices import notify
from hybrid.reading.dataset import Dataset
from hybrid.types import Array


class SharedBags:
    """It links each data set that is added with the earlier ones."""

    def __init__(self) -> None:
        self.links: dict[str, list[dict[str, Any]]] = {}
        self._sets: dict[str, Dataset] = {}
        self._likenesses: dict[int, Likeness] = {}  # by the number of features
        self._sketches: dict[str, Array] = {}

    def add(self, name: str, data: Dataset) -> None:
        earlier, facts = dict(self._sets), []
        self._sets[name], self.links[name] = data, []
        for other, other_data in earlier.items():
            copies = self._copies(name, other)
            if count := len(np.unique(copies[0])):
                facts.append(f"{count:,} are also in {other}")
            pairs = [("content", copies), *(("name", p) for p in _namesakes(data, other_data))]
            self.links[name] += [
                {"with": other, "by": by, "bags": bags.tolist()} for by, bags in pairs if bags.size
            ]
        if facts:
            notify(
                f"Of its {len(data.bags):,} bags, {' and '.join(facts)}. A mean over data sets "
                "counts each of them once."
            )

    def _copies(self, name: str, other: str) -> Array:
        """The exact and the near copies, as [2, pair]."""
        data, other_data = self._sets[name], self._sets[other]
        if data.bags.features != other_data.bags.features:
            return np.empty((2, 0), int)
        likeness = self._likeness(other_data)
        for key in {name, other} - self._sketches.keys():
            self._sketches[key] = likeness.sketches(self._sets[key].bags)
        near = likeness.near_pairs(self._sketches[name], self._sketches[other])
        pairs = np.hstack([_equal(data.bags.digests(), other_data.bags.digests()), near])
        return np.unique(pairs[:, data.bags.sizes[pairs[0]] > likeness.chance_size], axis=1)

    def _likeness(self, data: Dataset) -> Likeness:
        bags = data.bags
        if bags.features not in self._likenesses:
            excerpt = Excerpt.of(bags, data.task.strata(data.labels), np.arange(len(bags)))
            self._likenesses[bags.features] = Likeness.of(excerpt, len(bags))
        return self._likenesses[bags.features]


def _namesakes(data: Dataset, other: Dataset) -> Iterator[Array]:
    """Bags with the same id or patient, as when the same people have other features."""
    if data.credit or other.credit:  # a built-in set only counts its bags
        return
    for names, other_names in itertools.product(_names(data), _names(other)):
        pairs = _equal(names, other_names)
        yield pairs[:, names[pairs[0]] != ""]


def _names(data: Dataset) -> list[Array]:
    sources = dict.fromkeys(tuple(names) for names in (data.bag_ids, data.patients) if names)
    return [np.array([name.casefold() for name in names], dtype=object) for names in sources]


def _equal(values: Array, others: Array) -> Array:
    """Pair each of `values` with the first equal one of `others`, as [2, pair]."""
    distinct, firsts = np.unique(others, return_index=True)
    places = pd.Index(distinct).get_indexer(values)
    return np.array([np.flatnonzero(places >= 0), firsts[places[places >= 0]]])
