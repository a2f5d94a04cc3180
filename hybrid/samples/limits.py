"""Sizes past which input is refused, and how much of each kind of storage is held at once."""

from typing import NamedTuple, Self

from hybrid.errors import InputError

MAX_FEATURES = 1_000_000
MAX_VALUES = 4_000_000_000  # instances × features: 16 GB in float32
RESIDENT_VALUES = 50_000_000  # a folder with more stays on disk
DENSE_VALUES = 2**23  # of sparse bags, that are made dense at a time
LONG_VALUES = 2**24  # a bag on disk with more is read in pieces
UNLIMITED = 2**60
SPARSE_SHARE = 0.1  # a table with fewer of its values other than zero counts as sparse
FEWEST_SAMPLED = 32  # instances of each bag in a sample of such a folder, however large it is
MAX_SPARSE_INSTANCES = 100_000_000
MAX_TEXT_BYTES = 4 * 2**30  # reading text takes about five times its size in memory


def check_sparse_size(instances: int, features: int) -> None:
    check_size(0, features)
    if instances > MAX_SPARSE_INSTANCES:
        raise InputError(
            f"the data has {instances:,} instances, and the limit is {MAX_SPARSE_INSTANCES:,}. "
            "Sample them."
        )


def check_size(instances: int, features: int) -> None:
    if features > MAX_FEATURES:
        raise InputError(
            f"the data has {features:,} features, and the limit is {MAX_FEATURES:,}. "
            "Select or hash the features first."
        )
    if instances * features > MAX_VALUES:
        raise InputError(
            f"the data has {instances:,} instances × {features:,} features, and the limit is "
            f"{MAX_VALUES:,} values in memory or in one file. Sample the instances, or save each "
            "bag as a .npy, .pt or .h5 file of its own: such a folder is read on demand."
        )


class Footprint(NamedTuple):
    """What it costs to use a leaf's rows, in float32 values. Batches and estimates follow it."""

    held: int  # in memory by the leaf, and by a copy of it
    passing: int  # in memory besides, during a pass over all rows
    reread: int  # that each pass fetches anew, so that sharing a pass saves time
    product_width: int  # of dense rows whose product with weights costs as much
    most_dense: int = UNLIMITED  # to make dense at once
    most_copied: int = UNLIMITED  # to copy into memory

    @classmethod
    def of(cls, rows: int, width: int, on_disk: bool = False, nonzeros: int | None = None) -> Self:
        """From a leaf's shape and its `facts`, which a store keeps too."""
        values = rows * width
        if on_disk:
            return cls(0, LONG_VALUES, values, width, most_copied=RESIDENT_VALUES)
        if nonzeros is None:
            return cls(values, 0, 0, width)
        # An entry comes with its index, and multiplies ten times as slowly as a dense value.
        product_width = min(10 * nonzeros // max(rows, 1) + 1, width)
        held = min(3 * nonzeros, values)
        return cls(held, min(DENSE_VALUES, values - held), 0, product_width, DENSE_VALUES)

    @property
    def is_limited(self) -> bool:
        return min(self.most_dense, self.most_copied) < UNLIMITED
