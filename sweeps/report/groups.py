"""Which bags belong together. A store of format 1 doesn't say, but its splits give it away."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hybrid.errors import InputError
from hybrid.types import Array

_FEWEST_IN_A_TEST = 4


class UnknownGroupsError(InputError):
    pass


def groups_of(summary: Mapping[str, Any], rows: pa.Table, split: Array) -> Array | None:
    """Each bag's group, from a data set's summary or its trials' `rows`. `split` is [trial]."""
    if "group_of_bag" in summary:
        return np.array(summary["group_of_bag"])
    recorded = rows.filter(pc.is_valid(rows["test_groups"]))
    if not len(recorded) and not summary.get("groups") and not summary.get("groups_unknown"):
        return None
    bags = pc.list_flatten(rows["test_bags"]).to_numpy()
    if len(recorded) == len(rows):
        groups = np.zeros(bags.max(initial=0) + 1, dtype=np.int64)
        groups[bags] = pc.list_flatten(rows["test_groups"]).to_numpy()
        return groups
    # Bags of a group are always tested together. Groups that always were count as one.
    tested = np.zeros((bags.max() + 1, split.max() + 1), dtype=bool)
    tested[bags, np.repeat(split, pc.list_value_length(rows["test_bags"]).to_numpy())] = True
    patterns, groups = np.unique(tested, axis=0, return_inverse=True)
    if (
        len(patterns) != summary.get("groups")
        and np.median(patterns.sum(axis=0)) < _FEWEST_IN_A_TEST
    ):
        raise UnknownGroupsError(
            "these results don't record which bags form a group, and have too few splits to show "
            "it. Run the study again."
        )
    return np.asarray(groups)
