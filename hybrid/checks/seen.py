"""Bags that a model was trained on, or other bags of their patients, which must not score it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hybrid.checks.likeness import Likeness
from hybrid.checks.sample import Sample
from hybrid.data.dataset import Dataset
from hybrid.data.source import BagSource
from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.storage.kinds import Storable
from hybrid.types import Array

_MOST_COMPARED = 300
_SURE = 3  # standard errors


@dataclass(frozen=True, eq=False)
class Marks(Storable, kind="marks"):
    """By which training bags are known again. They can identify patients, so no model has them."""

    digests: Array  # [bag]
    patients: Array | None = None  # [bag]: a hash of each one's name
    likeness: Likeness | None = None
    sketches: Array | None = None  # [bag, unit]

    @classmethod
    def of(
        cls, bags: BagSource, rows: Array, sample: Sample, patients: Sequence[str] | None = None
    ) -> Self:
        """Of the bags `rows`, from which `sample` is drawn."""
        names = None if patients is None else _hashed(patients)[rows]
        if not len(sample.rows):
            return cls(bags.digests()[rows], names)
        likeness = Likeness.of(sample, len(rows))
        return cls(bags.digests()[rows], names, likeness, likeness.sketches(bags, rows))

    def seen(self, data: Dataset) -> tuple[Array, Array]:
        """[bag] twice: it is a training bag or a copy of one, and it is of a training patient."""
        bags, likeness = data.bags, self.likeness
        is_copy = np.isin(bags.digests(), self.digests)
        sketches = likeness.sketches(bags) if likeness else None
        if likeness and sketches is not None and self.sketches is not None:
            is_copy[likeness.near_pairs(sketches, self.sketches)[0]] = True
        is_copy &= bags.sizes > (likeness.chance_size if likeness else 0)
        is_related = self._of_known_patients(data, sketches)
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
        is_counted = all(name.isdecimal() for name in data.patients if name)
        if is_known.any() and is_counted and min(map(int, filter(None, data.patients))) <= 1:
            is_known &= self._namesakes_look_alike(data, hashed, np.flatnonzero(is_known), sketches)
        return np.asarray(is_known)

    def _namesakes_look_alike(
        self, data: Dataset, hashed: Array, rows: Array, sketches: Array | None
    ) -> bool:
        """Whether a training bag is closer to its namesake than to others with the same target."""
        if sketches is None or self.sketches is None:
            return True
        strata, ranks = data.task.strata(data.labels), []
        for row in rows[np.unique(hashed[rows], return_index=True)[1]][:_MOST_COMPARED]:
            distances = np.linalg.norm(
                sketches - self.sketches[np.argmax(self.patients == hashed[row])], axis=1
            )
            if len(others := distances[(strata == strata[row]) & (hashed != hashed[row])]):
                ranks.append((others < distances[row]).mean())
        if len(ranks) < 2 * _SURE:  # too few to tell, and leaving them out costs little
            return True
        return bool(np.mean(ranks) < 0.5 - _SURE / np.sqrt(12 * len(ranks)))


def _hashed(names: Sequence[str] | Array) -> Array:
    digests = (hashlib.sha256(name.encode()).digest()[:8] for name in names)
    return np.frombuffer(b"".join(digests), dtype="<u8").astype(np.uint64)


def unseen_rows(
    marks: Marks, data: Dataset, rows: Array, trained: str, drops_overlap: bool
) -> Array:
    """Those of `rows` that may be scored. `trained` completes "were in …"."""
    is_copy, is_related = (own[rows] for own in marks.seen(data))
    facts = [f"{is_copy.sum():,} were in {trained}"] if is_copy.any() else []
    if is_related.any():
        facts.append(f"{is_related.sum():,} are of a patient whose id is in {trained}")
    if not facts:
        return rows
    fact = f"Of the {len(rows):,} bags, {' and '.join(facts)}."
    if not drops_overlap:
        notify(
            f"{fact} They are scored, as you set `drop_overlap = false`, so the scores are "
            "too good.",
            True,
        )
        return rows
    if (is_copy | is_related).all():
        raise InputError(
            f"no bag is left to score. {fact} Give other bags, or run a study for an honest "
            "figure. To score these all the same, set `drop_overlap = false`."
        )
    unseen = rows[~(is_copy | is_related)]
    notify(f"{fact} Only the other {len(unseen):,} are scored.", is_caution=True)
    return unseen
