"""New bags that are so unlike the training bags that a model's answer would mean nothing.

Only gross differences count: other units, another encoder, columns in another order, a code for
missing values. Another hospital's ordinary shift passes, and only labels can show what it costs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hybrid.checks.excerpt import Excerpt
from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Ranges
from hybrid.storage.kinds import Storable
from hybrid.types import Array

EMPTY = "it has no instances, unlike every training bag"
_BLANK = "all of its values are missing"
_FAR = "its features lie far from those of the training bags"
_MOST_FEATURES, _BLOCK_VALUES = 2048, 2**21
_MARGIN, _LEAST_DISTANCE = 3, 3  # times the farthest training bag's, and standard deviations
_WILD = 20  # times the farthest training value
_NARROW, _ALL_SMALLER = 20, 6  # times less than the training bags reach
_FEWEST_BAGS, _FEWEST_FEATURES = 5, 16  # that show a cohort's centre, and a profile of means
_MOVED_SHARE = 0.02  # of the features


class Screening(NamedTuple):
    novelty: Array  # [bag]: above 1, a bag is too far from the training bags
    withheld: Array  # [bag]: why it gets no prediction, or ""

    def rows_to_score(self, labelled: Array) -> Array:
        """Return those of these bags that get a prediction."""
        if not len(rows := labelled[self.withheld[labelled] == ""]):
            raise InputError("no labelled bag gets a prediction, so there is nothing to score.")
        return np.asarray(rows)


class _Measures(NamedTuple):
    """Bags are measured from the training mean, in training standard deviations."""

    means: Array  # [bag, feature]
    reach: Array  # [bag, feature]: of the farthest instance
    size: Array  # [bag, feature]: as `reach`, but from zero

    @property
    def distance(self) -> Array:
        """A bag's distance is that of a typical feature's mean, so no single feature decides it."""
        return np.asarray(np.expm1(np.log1p(abs(self.means)).mean(axis=1)))


@dataclass(frozen=True, eq=False)
class Familiar(Storable, kind="familiar"):
    """This summary of the training bags holds only means, spreads and rounded limits."""

    columns: Array  # the features that vary
    centre: Array  # [column]
    spread: Array  # [column]
    has_empty_bags: bool
    distance_limit: float = np.inf
    value_limits: Array | float = np.inf  # [column], for any instance
    cohort_limits: Array | float = np.inf  # [column], for the median of a cohort's bags
    usual_reach: float = 0.0
    usual_sizes: Array | float = 0.0  # [column]: nine in ten training bags have a larger `size`
    profile: float = 0.0  # how well a training bag's means correlate with `centre`
    allows_blanks: bool = False  # bags whose numbers are all missing

    @classmethod
    def of(cls, bags: Bags, rows: Array, excerpt: Excerpt) -> Self:
        """Summarise the training bags `rows`, from which `excerpt` is drawn."""
        _, mean, spread = bags.moments(excerpt.rows)
        varies = spread[excerpt.columns] > 1e-6 * abs(mean[excerpt.columns])
        places = np.flatnonzero(varies)[:: varies.sum() // _MOST_FEATURES + 1]
        columns = excerpt.columns[places]
        has_empty = not bags.sizes[rows].all() or np.isnan(excerpt.ranges.mean).all(axis=1).any()
        familiar = cls(columns, mean[columns], spread[columns], bool(has_empty))
        if len(excerpt.rows) < _FEWEST_BAGS or not len(columns):
            return familiar
        trained = familiar._measured(excerpt.ranges_of(places))
        farthest = trained.reach.max(axis=0)
        return replace(
            familiar,
            distance_limit=max(_MARGIN * float(trained.distance.max()), _LEAST_DISTANCE),
            value_limits=_rounded_up(_WILD * np.maximum(farthest, np.quantile(farthest, 0.9))),
            cohort_limits=_rounded_up(
                np.maximum(2 * abs(trained.means).max(axis=0), _LEAST_DISTANCE)
            ),
            usual_reach=float(np.median(trained.reach.mean(axis=1))),
            usual_sizes=_rounded_up(np.quantile(trained.size, 0.1, axis=0)) / 2,
            profile=float(np.quantile(familiar._profiles(trained.means), 0.1)),
        )

    def screen(self, bags: Bags, names: Sequence[str], allows_shift: bool) -> Screening:
        """Judge each bag, and refuse them if foreign as a whole. `names` are the features'."""
        novelty, withheld = np.zeros(len(bags)), np.full(len(bags), "", dtype=object)
        if not self.has_empty_bags:
            withheld[bags.sizes == 0] = EMPTY
        if self.distance_limit == np.inf or not len(rows := np.flatnonzero(bags.sizes)):
            return Screening(novelty, withheld)
        far, thinned = withheld.copy(), []
        blocks = np.array_split(rows, len(rows) * len(self.columns) // _BLOCK_VALUES + 1)
        for block in blocks:
            measures = self._measured(ranges := bags.ranges(block, self.columns))
            is_blank = np.isnan(ranges.mean).all(axis=1)
            if not (self.has_empty_bags or self.allows_blanks):
                withheld[block[is_blank]] = far[block[is_blank]] = _BLANK
            wildness = measures.reach / self.value_limits
            distance = measures.distance / self.distance_limit
            novelty[block] = np.maximum(wildness.max(axis=1), distance)
            for place in np.flatnonzero(novelty[block] > 1):
                name = names[self.columns[wildness[place].argmax()]]
                wild = f"its feature {name!r} has a value far beyond any in training"
                far[block[place]] = _FAR if distance[place] > 1 else wild
            thinned.append([measure[~is_blank][:: len(blocks)] for measure in measures])
        cohort = _Measures(*map(np.concatenate, zip(*thinned, strict=True)))
        if 2 * (count := int((novelty > 1).sum())) > len(rows):
            reason = far[np.argmax(novelty > 1)]
            verb = "is" if count == 1 else "are"
            fault = f"{count:,} of the {len(rows):,} {verb} too far off; of the first, {reason}"
        else:
            fault = self._fault_of_cohort(cohort, names) if len(cohort.means) else ""
        if fault and not allows_shift:
            raise InputError(
                f"these bags are unlike those that were trained on: {fault}. Check that they have "
                "the same features, in the same order and units and from the same encoder. If a "
                "feature drifts, as a date does, train without it. To go on all the same, set "
                "`allow_shift`."
            )
        if allows_shift and (fault or count):
            notify(
                "Some bags are unlike those that were trained on. They are predicted, as "
                "`allow_shift` is set, but those predictions may mean nothing.",
                is_caution=True,
            )
        return Screening(novelty, withheld if allows_shift else far)

    def _fault_of_cohort(self, cohort: _Measures, names: Sequence[str]) -> str:
        is_cohort = len(cohort.means) >= _FEWEST_BAGS
        is_wide = len(self.columns) >= _FEWEST_FEATURES
        middle = np.median(cohort.means, axis=0)
        moved = abs(middle) > self.cohort_limits
        if is_cohort and moved.mean() > _MOVED_SHARE:
            shown = listing((names[column] for column in self.columns[moved]), 3)
            return f"in {shown}, their middle lies far outside all training bags"
        reach = np.median(cohort.reach.mean(axis=1))
        if (is_cohort or is_wide) and _NARROW * reach < self.usual_reach:
            return "their values hardly vary"
        profile = np.median(self._profiles(cohort.means))
        if is_wide and self.profile > 0.5 and profile < self.profile / 3:
            return (
                "the features that are high in every training bag are not those that are high here"
            )
        sizes = np.median(cohort.size, axis=0)
        is_known = (sizes > 0) & (self.usual_sizes > 0)
        shrinking = self.usual_sizes / np.where(is_known, sizes, np.inf)
        if is_cohort and (shrunk := shrinking > _NARROW).mean() > _MOVED_SHARE:
            shown = listing((names[column] for column in self.columns[shrunk]), 3)
            return f"in {shown}, their values are far smaller"
        if (is_cohort or is_wide) and np.median(shrinking) > _ALL_SMALLER:
            return "their values are far smaller"
        return ""

    def _measured(self, ranges: Ranges) -> _Measures:
        low, high, mean = (np.nan_to_num((x - self.centre) / self.spread) for x in ranges)
        size = np.nan_to_num(np.maximum(abs(ranges.low), abs(ranges.high)) / self.spread)
        return _Measures(mean, np.maximum(abs(low), abs(high)), size)

    def _profiles(self, means: Array) -> Array:
        """Correlate the features' means in each bag with their means in training."""
        profiles, usual = self.centre + self.spread * means, self.centre - self.centre.mean()
        profiles -= profiles.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(profiles, axis=1) * np.linalg.norm(usual)
        return np.asarray(profiles @ usual / np.maximum(lengths, 1e-300))


def _rounded_up(limits: Array) -> Array:
    """Round up to a power of two, so that no limit gives away one instance's value."""
    with np.errstate(divide="ignore"):
        return np.asarray(2 ** np.ceil(np.log2(limits)))


def notify_of_withheld(screening: Screening, bag_ids: Sequence[object], effect: str) -> None:
    """Name the withheld bags, by reason. `effect` completes "Such bags …"."""
    for reason in dict.fromkeys(filter(None, screening.withheld)):
        bags = [bag_ids[bag] for bag in np.flatnonzero(screening.withheld == reason).tolist()]
        withheld = f"{quantity(len(bags), 'bag is', 'bags are')} withheld: {listing(bags, 3)}"
        why = f", as {reason}" if len(bags) == 1 else f". For each, {reason}"
        notify(f"{withheld}{why}. Such bags {effect}.", is_caution=True)
