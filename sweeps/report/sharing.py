"""Units that several data sets share, so that a mean over those sets counts them once."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from hybrid.types import Array
from sweeps.report.evidence import StoredScores
from sweeps.report.results import Results

_LARGEST_SHARE, _ALWAYS_ALLOWED = 0.1, 3  # of a data set's units, that equal names may join


class _Link(NamedTuple):
    """Bags of two data sets that belong together in pairs, by their positions."""

    datasets: tuple[str, str]
    bags: Array  # [2, pair]
    is_by_name: bool  # and so may be a coincidence


class SharedUnits(NamedTuple):
    numbers: dict[str, Array]  # of each data set's units, across all of the sets
    unmatched: list[tuple[str, str]]  # data sets whose equal names would chain many units into few


def shared_units(results: Results, scores: Mapping[str, StoredScores]) -> SharedUnits:
    """Number the tested units of these data sets, with one number for those that are linked."""
    sizes = [len(stored.design.units) for stored in scores.values()]
    places = dict(zip(scores, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=True))
    numbers, unmatched = np.arange(sum(sizes)), []
    for link in sorted(_links(results, scores), key=lambda link: link.is_by_name):
        ends = zip(link.datasets, link.bags, strict=True)
        units = np.array([_units_of(scores[name], bags) for name, bags in ends])
        first, second = units[:, (units >= 0).all(axis=0)]
        joined = _joined(numbers, places[link.datasets[0]][first], places[link.datasets[1]][second])
        if link.is_by_name and any(_chains(numbers[p], joined[p]) for p in places.values()):
            unmatched.append(link.datasets)
        else:
            numbers = joined
    by_name = {name: numbers[place] for name, place in places.items()}
    return SharedUnits(by_name, list(dict.fromkeys(unmatched)))


def _links(results: Results, scores: Mapping[str, StoredScores]) -> Iterator[_Link]:
    if results.records_shared_bags:
        for name in scores:
            for link in results.datasets[name]["shared"]:
                if link["with"] in scores:
                    yield _Link((name, link["with"]), np.array(link["bags"]), link["by"] == "name")
        return
    named = [name for name in scores if not results.datasets[name].get("credit")]  # not built in
    by_id = {name: _positions_by_id(results, name) for name in named}
    for first, second in itertools.combinations(named, 2):
        if len(common := by_id[first].index.intersection(by_id[second].index)):
            yield _Link(
                (first, second), np.array([by_id[n][common] for n in (first, second)]), True
            )


def _positions_by_id(results: Results, dataset: str) -> pd.Series:
    trials = results.finished_on(dataset).drop_duplicates(["split_seed", "fold"])
    bags, ids = (results.per_bag(trials, column) for column in ("test_bags", "test_bag_ids"))
    return pd.Series(bags, ids).groupby(level=0).first() if len(ids) else pd.Series(dtype=int)


def _units_of(scores: StoredScores, bags: Array) -> Array:
    """Each bag's place among the design's units, or −1 if it was never tested."""
    names = scores.bags if scores.groups is None else scores.groups[scores.bags]
    places = pd.Series(pd.Index(scores.design.units).get_indexer(names), scores.bags)
    return np.asarray(places.reindex(bags, fill_value=-1))


def _joined(numbers: Array, first: Array, second: Array) -> Array:
    from scipy.sparse.csgraph import connected_components  # slow to load, and seldom needed

    links = coo_array((np.ones(len(first)), (numbers[first], numbers[second])), (len(numbers),) * 2)
    return np.asarray(connected_components(links, directed=False)[1][numbers])


def _chains(before: Array, after: Array) -> bool:
    allowed = max(_LARGEST_SHARE * len(before), _ALWAYS_ALLOWED, np.bincount(before).max())
    return bool(np.bincount(after).max() > allowed)
