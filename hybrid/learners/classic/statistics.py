"""Describe a bag by each feature's minimum, maximum and mean, and by its size."""

from typing import Any

import numpy as np
from scipy import sparse

from hybrid.learners.calibration import check_calibration
from hybrid.samples.bags import Bags
from hybrid.samples.files.bags import LONG_VALUES
from hybrid.samples.limits import DENSE_VALUES
from hybrid.samples.scaling import Scaler
from hybrid.samples.source import BagSource
from hybrid.samples.sparse import SparseBags
from hybrid.training.job import Job
from hybrid.training.learner import Learner
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.types import Array

CHUNK = 20_000  # instances


def bag_statistics(bags: Bags) -> Array:
    extremes = [bags.reduce(operation, bags.instances) for operation in (np.minimum, np.maximum)]
    mean = bags.mean(bags.instances.astype(np.float64))
    return np.column_stack([*extremes, mean, np.log1p(bags.sizes)]).astype(np.float32)


def sparse_statistics(bags: SparseBags, imputer: Scaler) -> sparse.csr_array:
    imputed = SparseBags(imputer.transform_sparse(bags).matrix, bags.sizes)
    sizes = sparse.csr_array(np.log1p(bags.sizes)[:, None])
    joined = sparse.hstack([*imputed.statistics(), sizes], "csr", np.float32)
    joined.indices, joined.indptr = sparse.safely_cast_index_arrays(joined)  # as the trees need
    return joined


def part_statistics(part: BagSource, imputer: Scaler) -> Array:
    if isinstance(part, SparseBags):
        return np.asarray(sparse_statistics(part, imputer).toarray())
    if isinstance(part, Bags):
        return np.concatenate([bag_statistics(imputer.transform(c)) for c in part.chunks(CHUNK)])
    pieces = [(bag_statistics(imputer.transform(p))[0], p.sizes[0]) for p in part.pieces()]
    statistics, sizes = map(np.array, zip(*pieces, strict=True))
    low, high, mean = np.split(statistics[:, :-1], 3, axis=1)
    whole = [low.min(axis=0), high.max(axis=0), sizes @ mean / sizes.sum(), np.log1p(part.sizes)]
    return np.concatenate(whole, dtype=np.float32)[None]


def training_statistics(job: Job, scaler: Scaler) -> Any:
    """[bag, statistic] for all of the job's bags. It stays sparse where it would be large."""
    if isinstance(job.bags, SparseBags):
        found = sparse_statistics(job.bags, scaler)
        return found if np.prod(found.shape) > DENSE_VALUES else found.toarray()
    statistics = np.zeros((len(job.bags), 3 * job.bags.features + 1), dtype=np.float32)
    parts = job.bags.counted_parts(job.rows, "Reading bags")
    statistics[job.rows] = np.concatenate([part_statistics(part, scaler) for part in parts])
    return statistics


def means_in(statistics: Any) -> Any:
    features = statistics.shape[1] // 3
    return statistics[:, 2 * features : 3 * features]


class OnStatistics(Learner):
    """A method that reads each bag once, so a folder can stay on disk."""

    def check_job(self, job: Job) -> None:
        check_calibration(job)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        if size.on_disk:
            return 20 * LONG_VALUES + 40 * size.bags * size.features
        return super().peak_bytes(settings, size)
