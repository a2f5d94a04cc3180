"""Extra trees (Geurts, Ernst and Wehenkel 2006) on each feature's minimum, maximum and mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from hybrid.data.bags import Bags
from hybrid.learners.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.options import Options, whole
from hybrid.seeds import derive_seed
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner
from hybrid.training.model import Model
from hybrid.training.scaling import Scaler
from hybrid.types import Array

_SMOOTHING = 0.02  # keeps the logarithm of a unanimous vote finite
_CHUNK = 20_000


def bag_statistics(bags: Bags) -> Array:
    extremes = [bags.reduce(operation, bags.instances) for operation in (np.minimum, np.maximum)]
    mean = bags.mean(bags.instances.astype(np.float64))
    return np.column_stack([*extremes, mean, np.log1p(bags.sizes)]).astype(np.float32)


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
        chunks = (self.scaler.transform(chunk) for chunk in bags.chunks(_CHUNK))
        return np.concatenate([self.log_votes(bag_statistics(chunk)) for chunk in chunks])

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
    training = job.bags.take(job.rows)
    scaler = Scaler.fit("none", training.instances)
    statistics = np.zeros((len(job.bags), 3 * job.bags.features + 1), dtype=np.float32)
    chunks = (scaler.transform(chunk) for chunk in training.chunks(_CHUNK))
    statistics[job.rows] = np.concatenate([bag_statistics(chunk) for chunk in chunks])
    weights, seed = job.bag_weights(), derive_seed("trees", job.seed, job.init)

    def grow(rows: Array, count: int) -> Forest:
        fitted = ExtraTreesClassifier(count, random_state=seed)
        fitted.fit(statistics[rows], job.labels[rows], sample_weight=weights[rows])
        return to_forest(fitted, scaler, job.outputs)

    held_out = no_scores(job)
    for fold in calibration_folds(job):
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
