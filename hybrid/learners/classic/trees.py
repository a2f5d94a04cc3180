"""Extra trees (Geurts, Ernst and Wehenkel 2006) on each feature's minimum, maximum and mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hybrid.data.bags import Bags
from hybrid.data.folders.bags import LONG_VALUES
from hybrid.data.limits import DENSE_VALUES
from hybrid.data.source import BagSource
from hybrid.data.sparse import SparseBags
from hybrid.learners.calibration import Validated, calibrated_blend, calibration_folds, no_scores
from hybrid.learners.classic import refuse_survival
from hybrid.options import Options, whole
from hybrid.progress import tracked
from hybrid.seeds import derive_seed
from hybrid.tasks import Classification, Multilabel, Regression, Task
from hybrid.training.job import Compute, Job
from hybrid.training.learner import READ_VALUES, DataSize, LabelOptions, Learner
from hybrid.training.model import Model
from hybrid.training.scaling import Scaler
from hybrid.training.settings import Settings
from hybrid.types import Array

_SMOOTHING = 0.02  # keeps the logarithm of a unanimous vote finite
_CHUNK = 20_000
_TRIED_SHARE = 1 / 3  # of the statistics, at each node of a regression tree, as Breiman advises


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
    votes: Array  # [node, class], or [node, 1] with a number
    task: str = Classification.name
    labels: int = 1  # each has equally many trees of its own, one label's after the other's

    def logits(self, bags: Bags) -> Array:
        chunks = (self.scaler.transform(chunk) for chunk in bags.counted_chunks(_CHUNK))
        return np.concatenate([self.outputs(bag_statistics(chunk)) for chunk in chunks])

    def part_logits(self, part: BagSource) -> Array:
        if isinstance(part, Bags):
            return self.logits(part)
        return self.outputs(part_statistics(part, self.scaler))

    def outputs(self, statistics: Array) -> Array:
        votes = self.votes[self._leaves(statistics).reshape(len(statistics), self.labels, -1)]
        means = votes.mean(axis=2, dtype=np.float64)  # [bag, label, class]
        if self.task == Regression.name:
            return np.asarray(means[:, 0])
        logs = np.log(means + _SMOOTHING)
        return np.asarray(np.diff(logs)[..., 0] if self.task == Multilabel.name else logs[:, 0])

    def _leaves(self, statistics: Array) -> Array:
        nodes = np.tile(self.roots, (len(statistics), 1))
        while True:
            right = np.take_along_axis(statistics, self.feature[nodes], axis=1) > self.cut[nodes]
            previous, nodes = nodes, self.children[nodes, right.astype(int)]
            if (nodes == previous).all():
                return nodes


def to_forest(fitted: Sequence[Any], scaler: Scaler, task: Task) -> Forest:
    """`fitted` are scikit-learn's forests: one, or one for each label."""
    trees = [estimator.tree_ for forest in fitted for estimator in forest.estimators_]
    counts = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(counts) - counts
    children = np.concatenate([np.c_[t.children_left, t.children_right] for t in trees])
    own, width = (
        np.arange(len(children))[:, None],
        2 if isinstance(task, Multilabel) else task.outputs,
    )
    return Forest(
        scaler=scaler,
        roots=roots,
        children=np.where(children < 0, own, children + np.repeat(roots, counts)[:, None]),
        feature=np.concatenate([tree.feature for tree in trees]).clip(min=0),
        cut=np.concatenate([tree.threshold for tree in trees]),
        votes=np.concatenate([_votes(forest, width) for forest in fitted]),
        task=task.name,
        labels=len(fitted),
    )


def _votes(forest: Any, width: int) -> Array:
    values = np.concatenate([tree.tree_.value[:, 0] for tree in forest.estimators_])
    votes = np.zeros((len(values), width), dtype=np.float32)
    votes[:, getattr(forest, "classes_", [0])] = values
    return votes


def _training_statistics(job: Job, scaler: Scaler) -> Any:
    """[bag, statistic] for all of the job's bags. It stays sparse where it would be large."""
    if isinstance(job.bags, SparseBags):
        found = sparse_statistics(job.bags, scaler)
        return found if np.prod(found.shape) > DENSE_VALUES else found.toarray()
    statistics = np.zeros((len(job.bags), 3 * job.bags.features + 1), dtype=np.float32)
    parts = job.bags.counted_parts(job.rows, "Reading bags")
    statistics[job.rows] = np.concatenate([part_statistics(part, scaler) for part in parts])
    return statistics


def validated_forest(job: Job, trees: int) -> Validated:
    # Slow to import, and predictions don't need it.
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    scaler = Scaler.fit("none", job.bags, job.rows)
    statistics, seed = _training_statistics(job, scaler), derive_seed("trees", job.seed, job.init)
    questions = job.of_each_label() if isinstance(job.task, Multilabel) else [job]

    def grow_one(own: Job, rows: Array, count: int) -> Any:
        rows = rows[own.task.known(own.labels[rows])]
        if not len(rows):  # a fold may lack every bag that has a label, and then says nothing of it
            return ExtraTreesClassifier(count).fit(np.zeros((2, 1)), [0, 1])
        targets, weights = own.labels[rows], own.bag_weights()[rows]
        if own.task.has_classes:
            forest = ExtraTreesClassifier(count, random_state=seed)
            return forest.fit(statistics[rows], targets, weights)
        # Scaled, as the trees take a variance below 2e-16 for none.
        shift, scale = own.task.output_scale(targets)
        forest = ExtraTreesRegressor(count, max_features=_TRIED_SHARE, random_state=seed)
        for tree in forest.fit(statistics[rows], (targets - shift) / scale, weights).estimators_:
            tree.tree_.value[:] = shift + scale * tree.tree_.value
        return forest

    def grow(rows: Array, count: int) -> Forest:
        return to_forest([grow_one(own, rows, count) for own in questions], scaler, job.task)

    held_out, folds = no_scores(job), calibration_folds(job)
    for fold in tracked("Growing trees", folds, len(folds)):
        forest = grow(fold.train, max(trees // 6, 1))
        for rows in np.array_split(
            fold.test, len(fold.test) * statistics.shape[1] // DENSE_VALUES + 1
        ):
            own = statistics[rows]
            held_out[rows] = forest.outputs(own.toarray() if sparse.issparse(own) else own)
    return Validated(grow(job.rows, trees), held_out)


class TreeOptions(Options):
    trees: int = whole(300, 1, 10_000, "The number of trees.")


class BagTrees(Learner):
    name = "bag_trees"
    about = "Extra trees on each feature's minimum, maximum and mean in a bag, and the bag's size."
    option_groups = (TreeOptions, LabelOptions)

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        return [calibrated_blend([validated_forest(j, j.settings["trees"])], j) for j in jobs]

    def check_task(self, settings: Settings, task: Task) -> None:
        refuse_survival(self.name, task)
        super().check_task(settings, task)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        tried = size.features / 10 if size.task == Regression.name else size.features**0.5
        forests = size.outputs if size.task == Multilabel.name else 1
        growing = forests * settings["trees"] * (2e-3 + 1e-6 * size.bags * tried)
        return float(growing + 6 * size.values / READ_VALUES)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        if size.on_disk:
            return 20 * LONG_VALUES + 40 * size.bags * size.features
        return super().peak_bytes(settings, size)
