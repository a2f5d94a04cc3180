"""Extra trees (Geurts, Ernst and Wehenkel 2006) on each feature's minimum, maximum and mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from hybrid.data.bags import Bags
from hybrid.data.folders.bags import LONG_VALUES
from hybrid.data.source import BagSource
from hybrid.learners.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.options import Options, whole
from hybrid.progress import tracked
from hybrid.seeds import derive_seed
from hybrid.training.job import Compute, Job
from hybrid.training.learner import READ_VALUES, DataSize, LabelOptions, Learner
from hybrid.training.model import Model
from hybrid.training.scaling import Scaler
from hybrid.training.settings import Settings
from hybrid.types import Array

_SMOOTHING = 0.02  # keeps the logarithm of a unanimous vote finite
_CHUNK = 20_000


def bag_statistics(bags: Bags) -> Array:
    extremes = [bags.reduce(operation, bags.instances) for operation in (np.minimum, np.maximum)]
    mean = bags.mean(bags.instances.astype(np.float64))
    return np.column_stack([*extremes, mean, np.log1p(bags.sizes)]).astype(np.float32)


def part_statistics(part: BagSource, imputer: Scaler) -> Array:
    if isinstance(part, Bags):
        return np.concatenate([bag_statistics(imputer.transform(c)) for c in part.chunks(_CHUNK)])
    pieces = [(bag_statistics(imputer.transform(p))[0], p.sizes[0]) for p in part.pieces()]
    statistics, sizes = map(np.array, zip(*pieces, strict=True))
    low, high, mean = np.split(statistics[:, :-1], 3, axis=1)
    whole = [low.min(axis=0), high.max(axis=0), sizes @ mean / sizes.sum(), np.log1p(part.sizes)]
    return np.concatenate(whole, dtype=np.float32)[None]


@dataclass(eq=False, kw_only=True)
class Forest(Model, kind="forest"):
    """The nodes of all trees, end to end."""

    scaler: Scaler
    roots: Array  # [tree]
    children: Array  # [node, 2]; a leaf is its own child
    feature: Array  # [node]
    cut: Array  # [node]
    votes: Array  # [node, class]

    def logits(self, bags: Bags) -> Array:
        chunks = (self.scaler.transform(chunk) for chunk in bags.counted_chunks(_CHUNK))
        return np.concatenate([self.log_votes(bag_statistics(chunk)) for chunk in chunks])

    def part_logits(self, part: BagSource) -> Array:
        if isinstance(part, Bags):
            return self.logits(part)
        return self.log_votes(part_statistics(part, self.scaler))

    def log_votes(self, statistics: Array) -> Array:
        nodes = np.tile(self.roots, (len(statistics), 1))
        while True:
            right = np.take_along_axis(statistics, self.feature[nodes], axis=1) > self.cut[nodes]
            previous, nodes = nodes, self.children[nodes, right.astype(int)]
            if (nodes == previous).all():
                return np.log(self.votes[nodes].mean(axis=1, dtype=np.float64) + _SMOOTHING)


def to_forest(fitted: ExtraTreesClassifier, scaler: Scaler, classes: int) -> Forest:
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    counts = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(counts) - counts
    children = np.concatenate([np.c_[t.children_left, t.children_right] for t in trees])
    own = np.arange(len(children))[:, None]
    votes = np.zeros((len(children), classes), dtype=np.float32)
    votes[:, fitted.classes_] = np.concatenate([tree.value[:, 0] for tree in trees])
    return Forest(
        scaler=scaler,
        roots=roots,
        children=np.where(children < 0, own, children + np.repeat(roots, counts)[:, None]),
        feature=np.concatenate([tree.feature for tree in trees]).clip(min=0),
        cut=np.concatenate([tree.threshold for tree in trees]),
        votes=votes,
    )


def validated_forest(job: Job, trees: int) -> Validated:
    scaler = Scaler.fit("none", job.bags, job.rows)
    statistics = np.zeros((len(job.bags), 3 * job.bags.features + 1), dtype=np.float32)
    parts = job.bags.counted_parts(job.rows, "Reading bags")
    statistics[job.rows] = np.concatenate([part_statistics(part, scaler) for part in parts])
    weights, seed = job.bag_weights(), derive_seed("trees", job.seed, job.init)

    def grow(rows: Array, count: int) -> Forest:
        fitted = ExtraTreesClassifier(count, random_state=seed)
        fitted.fit(statistics[rows], job.labels[rows], sample_weight=weights[rows])
        return to_forest(fitted, scaler, job.outputs)

    held_out = no_scores(job)
    folds = calibration_folds(job)
    for fold in tracked("Growing trees", folds, len(folds)):
        held_out[fold.test] = grow(fold.train, max(trees // 6, 1)).log_votes(statistics[fold.test])
    return Validated(grow(job.rows, trees), held_out)


class TreeOptions(Options):
    trees: int = whole(300, 1, 10_000, "The number of trees.")


class BagTrees(Learner):
    name = "bag_trees"
    about = "Extra trees on each feature's minimum, maximum and mean in a bag, and the bag's size."
    option_groups = (TreeOptions, LabelOptions)

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        return [calibrated_blend([validated_forest(j, j.settings["trees"])], j) for j in jobs]

    def seconds(self, settings: Settings, size: DataSize) -> float:
        growing = settings["trees"] * (2e-3 + 1e-6 * size.bags * size.features**0.5)
        return float(growing + 6 * size.instances * size.features / READ_VALUES)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        if size.on_disk:
            return 20 * LONG_VALUES + 40 * size.bags * size.features
        return super().peak_bytes(settings, size)
