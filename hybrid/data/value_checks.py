"""What a user should know about the features' values, however the bags are held."""

import numpy as np

from hybrid.data import checks
from hybrid.data.bags import Bags
from hybrid.data.folders.bags import FolderBags
from hybrid.data.leaks import leak_cautions
from hybrid.data.sparse import SparseBags
from hybrid.errors import InputError, listing
from hybrid.tasks import Task
from hybrid.types import Array

_CHECKED_FEATURES = 500  # of sparse bags; a feature that is seldom filled gives nothing away
AnyBags = Bags | FolderBags | SparseBags


def _count_missing(bags: AnyBags, bag_ids: list[str], names: list[str]) -> Array:
    """For each feature. An infinite value is refused, as a folder's was by its survey."""
    if isinstance(bags, SparseBags) and (place := bags.first_infinite()):
        raise _infinite(bags, *place, bag_ids, names)
    if not isinstance(bags, Bags):
        return bags.missing()
    if np.isfinite(bags.instances).all():
        return np.zeros(bags.features, int)
    for row, column in np.argwhere(np.isinf(bags.instances)):
        raise _infinite(bags, row, column, bag_ids, names)
    return np.asarray(np.isnan(bags.instances).sum(axis=0))


def _infinite(
    bags: AnyBags, row: int, column: int, bag_ids: list[str], names: list[str]
) -> InputError:
    bag = bags.owners[row]
    return InputError(
        f"bag {bag_ids[bag]!r}, instance {row - bags.offsets[bag] + 1}, feature "
        f"{names[column]!r} is infinite or above 3e38. Give a finite number, or leave it empty."
    )


def missing_notices(bags: AnyBags, bag_ids: list[str], names: list[str]) -> list[str]:
    if not (missing := _count_missing(bags, bag_ids, names)).any():
        return []
    return [
        f"{missing.sum():,} values are missing, in the features "
        f"{listing((names[c] for c in np.flatnonzero(missing)), 5)}. Each is imputed with its "
        "feature's mean over the training bags."
    ]


def value_cautions(
    bags: AnyBags, task: Task, labels: Array, names: list[str], coarse: set[str]
) -> list[str]:
    """`coarse` are the features that lost their differences as they were read."""
    checked = names
    # The checks depend only on each feature's range in each bag.
    if isinstance(bags, SparseBags):
        bags, columns = bags.extremes(_CHECKED_FEATURES)
        checked = [names[c] for c in columns]
    elif isinstance(bags, FolderBags):
        if (exact := bags.exact_rows()) is not None:
            coarse = {names[c] for c in checks.coarse_features(exact)}
        bags = bags.extremes()
    return leak_cautions(bags, task, labels, checked) + _cautions(bags, names, coarse)


def _cautions(bags: Bags, names: list[str], coarse: set[str]) -> list[str]:
    cautions = []
    if too_coarse := [name for name in names if name in coarse]:
        cautions.append(
            f"The features {listing(too_coarse)} vary so little beside their size that float32 "
            "loses their differences. Subtract their offset in the file."
        )
    elif len(bags.instances) > 1 and checks.is_constant(bags):
        cautions.append("All features are constant, so only a bag's size can tell it from another.")
    return cautions
