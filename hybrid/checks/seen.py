"""Bags that a model was trained on, or other bags of their patients, which must not score it."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from hybrid.checks.copies import Likeness
from hybrid.checks.excerpt import Excerpt
from hybrid.checks.patients import sources_of
from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.reading.dataset import Dataset
from hybrid.samples.bags import Bags
from hybrid.storage.kinds import Storable
from hybrid.types import Array

_MOST_COMPARED, _FEWEST_COMPARED = 300, 6
_SURE = 3  # standard errors
_CLEARLY_ALIKE = 0.25  # the share of bags that are closer than a namesake, at most
_MOSTLY_DISTINCT, _MOST_SOURCES = 0.8, 16
_COUNTED = re.compile(r"(\D*)(\d{1,9})")


@dataclass(frozen=True, eq=False)
class Marks(Storable, kind="marks"):
    """Marks recognise training bags. They can identify patients, so no model file has them."""

    digests: Array  # [bag]
    patients: Array | None = None  # [bag]: a hash of each one's name
    likeness: Likeness | None = None
    sketches: Array | None = None  # [bag, unit]
    strata: Array | None = None  # [bag]
    # [source, bag]: hashes of what else may name a patient. With one bag each, nothing shows that.
    other_names: Array | None = None

    @classmethod
    def of(cls, bags: Bags, rows: Array, excerpt: Excerpt, data: Dataset | None = None) -> Self:
        """Mark the bags `rows`, from which `excerpt` is drawn. `data` has their names."""
        marks = cls(bags.digests()[rows])
        if len(excerpt.rows):
            likeness = Likeness.of(excerpt, len(rows))
            marks = replace(marks, likeness=likeness, sketches=likeness.sketches(bags, rows))
        if data is None:
            return marks
        names = (texts[rows] for texts in _possible_names(data))
        distinct = (texts for texts in names if len(set(texts)) >= _MOSTLY_DISTINCT * len(rows))
        return replace(
            marks,
            patients=None if data.patients is None else _hashed(data.patients)[rows],
            strata=data.task.strata(data.labels)[rows],
            other_names=np.array(list(map(_hashed, islice(distinct, _MOST_SOURCES))), np.uint64),
        )

    def seen(self, data: Dataset) -> tuple[Array, Array]:
        """Say which bags are copies of training bags, and which others are of their patients."""
        bags, likeness = data.bags, self.likeness
        is_copy = np.isin(bags.digests(), self.digests)
        sketches = likeness.sketches(bags) if likeness else None
        if likeness and sketches is not None and self.sketches is not None:
            is_copy[likeness.near_pairs(sketches, self.sketches)[0]] = True
        is_copy &= bags.sizes > (likeness.chance_size if likeness else 0)
        is_related = self._of_known_patients(data, sketches)
        is_related |= self._with_namesakes_that_look_alike(data, sketches, is_copy | is_related)
        if data.patients:
            names = np.array(data.patients, dtype=object)
            is_related |= np.isin(_hashed(data.patients), _hashed(names[is_copy & (names != "")]))
        return is_copy, is_related & ~is_copy

    def _of_known_patients(self, data: Dataset, sketches: Array | None) -> Array:
        if self.patients is None or not data.patients:
            return np.zeros(len(data.bags), bool)
        hashed = _hashed(data.patients)
        is_known = np.isin(hashed, self.patients) & (np.array(data.patients) != "")
        # Two cohorts that each count their patients from 0 or 1 share names, but not people.
        counted = [_COUNTED.fullmatch(name) for name in set(data.patients) if name]
        if not is_known.any() or not all(counted) or min(int(m[2]) for m in counted if m) > 1:
            return np.asarray(is_known)
        rows, namesakes = _namesakes(hashed, self.patients, is_known)
        ranks = self._ranks(data, sketches, hashed, rows, namesakes)
        if len(ranks) < _FEWEST_COMPARED:  # too few to tell, and leaving them out costs little
            return np.asarray(is_known)
        is_prefixed = any(m[1] for m in counted if m)
        are_same = _are_low(ranks) or (is_prefixed and self._share_targets(data, rows, namesakes))
        return np.asarray(is_known & are_same)

    def _with_namesakes_that_look_alike(
        self, data: Dataset, sketches: Array | None, is_settled: Array
    ) -> Array:
        is_related = np.zeros(len(data.bags), bool)
        if self.other_names is None:
            return is_related
        for names in _possible_names(data):
            hashed = _hashed(names)
            for trained in self.other_names:
                is_named = np.isin(hashed, trained) & (names != "") & ~is_settled
                ranks = self._ranks(data, sketches, hashed, *_namesakes(hashed, trained, is_named))
                if len(ranks) >= _FEWEST_COMPARED and np.mean(ranks) < _CLEARLY_ALIKE:
                    is_related |= is_named & _are_low(ranks, _SURE + 1)
        return is_related

    def _ranks(
        self, data: Dataset, sketches: Array | None, hashed: Array, rows: Array, namesakes: Array
    ) -> list[float]:
        """For each row, find the share of bags with its target that are closer to its namesake."""
        if sketches is None or self.sketches is None or not len(rows):
            return []
        strata, ranks = data.task.strata(data.labels), []
        for row, namesake in zip(rows, namesakes, strict=True):
            distances = np.linalg.norm(sketches - self.sketches[namesake], axis=1)
            if len(others := distances[(strata == strata[row]) & (hashed != hashed[row])]):
                ranks.append(np.mean(np.sign(distances[row] - others) + 1) / 2)
        return ranks

    def _share_targets(self, data: Dataset, rows: Array, namesakes: Array) -> bool:
        assert self.strata is not None
        ours, theirs = self.strata[namesakes], data.task.strata(data.labels)[rows]
        by_chance = (ours[:, None] == theirs).mean()
        return bool((ours == theirs).mean() >= (1 + by_chance) / 2)


def _possible_names(data: Dataset) -> Iterator[Array]:
    features = set(data.column_names)
    columns = {name: column for name, column in data.columns.items() if name not in features}
    for texts in (data.bag_ids, *sources_of(replace(data, columns=columns)).values()):
        yield np.array([text.casefold() for text in texts], dtype=object)


def _namesakes(hashed: Array, trained: Array, is_named: Array) -> tuple[Array, Array]:
    """Pair a new bag of each name with a training bag of that name."""
    rows = np.flatnonzero(is_named)
    _, new, old = np.intersect1d(hashed[rows], trained, return_indices=True)
    return rows[new][:_MOST_COMPARED], old[:_MOST_COMPARED]


def _are_low(ranks: list[float], errors: float = _SURE) -> bool:
    return bool(np.mean(ranks) < 0.5 - errors / np.sqrt(12 * len(ranks)))


def _hashed(names: Sequence[str] | Array) -> Array:
    digests = (hashlib.sha256(name.encode()).digest()[:8] for name in names)
    return np.frombuffer(b"".join(digests), dtype="<u8").astype(np.uint64)


def unseen_rows(
    marks: Marks, data: Dataset, rows: Array, trained: str, drops_overlap: bool
) -> Array:
    """Return those of `rows` that may be scored. `trained` completes "were in …"."""
    is_copy, is_related = (flags[rows] for flags in marks.seen(data))
    facts = []
    if copies := is_copy.sum():
        facts.append(f"{quantity(copies, 'was', 'were')} in {trained}")
    if related := is_related.sum():
        have = quantity(related, "has", "have")
        facts.append(f"{have} an id, or a patient, that is in {trained}")
    if not facts:
        return rows
    fact = f"Of the {quantity(len(rows), 'bag')}, {' and '.join(facts)}."
    if not drops_overlap:
        notify(
            f"{fact} They are scored, as you set `drop_overlap = false`, so the scores are "
            "too good.",
            is_caution=True,
        )
        return rows
    if (is_copy | is_related).all():
        raise InputError(
            f"no bag is left to score. {fact} Give other bags, or run a study for an honest "
            "figure. If they only share names, rename them. To score them all the same, set "
            "`drop_overlap = false`."
        )
    unseen = rows[~(is_copy | is_related)]
    notify(f"{fact} Only the other {quantity(len(unseen), 'is', 'are')} scored.", is_caution=True)
    return unseen
