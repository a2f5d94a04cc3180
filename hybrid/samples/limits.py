"""Sizes past which input is refused, before anything is allocated for it."""

from hybrid.errors import InputError

MAX_FEATURES = 1_000_000
MAX_VALUES = 4_000_000_000  # instances × features: 16 GB in float32
RESIDENT_VALUES = 50_000_000  # a folder with more stays on disk
DENSE_VALUES = 2**23  # of sparse bags, that are made dense at a time
SPARSE_SHARE = 0.1  # a table with fewer of its values other than zero counts as sparse
FEWEST_SAMPLED = 32  # instances of each bag in a sample of such a folder, however large it is
MAX_SPARSE_INSTANCES = 100_000_000
MAX_CLASSES = 1000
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
