"""Extra trees (Geurts, Ernst and Wehenkel 2006) on each feature's minimum, maximum and mean."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from hybrid.learners.calibration import Validated, calibration_folds, no_scores
from hybrid.learners.classic.base import SummaryLearner, check_has_classic_form
from hybrid.options import Options, whole
from hybrid.progress import tracked
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.samples.scaling import Scaler
from hybrid.samples.views import summaries
from hybrid.seeds import derive_seed
from hybrid.tasks import Task
from hybrid.training.job import Job
from hybrid.training.learner import LabelOptions
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.training.size import READ_VALUES, DataSize
from hybrid.types import Array

TREES = "trees"  # as shared work
_SMOOTHING = 0.02  # keeps the logarithm of a unanimous vote finite
_WALKED = 50_000  # pairs of a bag and a tree at a time, which stay in the cache
_NARROW = 0.01
_TRIED_SHARE = 1 / 3  # of the statistics, at each node of a regression tree, as Breiman advises


@dataclass(eq=False, kw_only=True)
class Forest(Model, kind="forest"):
    """A forest's arrays hold the nodes of all trees, end to end."""

    scaler: Scaler
    roots: Array  # [tree]
    children: Array  # [node, 2]; a leaf is its own child
    feature: Array  # [node]
    cut: Array  # [node]
    votes: Array  # [node, class], or [node, 1] with a number

    trust_in_instances = 0.3  # as a lone instance lies outside the summaries that it was grown on
    gives: Literal["classes", "labels", "number"]
    labels: int = 1  # each has equally many trees of its own, one label's after the other's

    def is_sound(self) -> bool:
        nodes = np.arange(len(self.children))[:, None]
        is_ordered = (self.children >= nodes).all() and (self.children < len(nodes)).all()
        are_shares = self.gives == "number" or np.allclose(self.votes.sum(axis=1), 1)
        has_cuts = self.cut[self.children[:, 0] == nodes[:, 0]].all()  # a leaf's is −2
        return bool(is_ordered and are_shares and has_cuts and (np.diff(self.roots) > 0).all())

    def logits(self, bags: Bags) -> Array:
        return self.outputs(summaries(bags, self.scaler.mean))

    def compact(self) -> "Forest":
        """Return the same forest in half the bytes."""
        children, feature = self.children.astype(np.int32), self.feature.astype(np.int32)
        cut = self.cut.astype(np.float32)
        # Rounded down, a cut parts the statistics, which are float32, exactly as before.
        cut = np.where(cut > self.cut, np.nextafter(cut, np.float32(-np.inf)), cut)
        return replace(self, children=children, feature=feature, cut=cut)

    def outputs(self, statistics: Numbers) -> Array:
        blocks = (
            block
            for piece in statistics.dense_pieces()
            for block in np.array_split(piece.values, len(piece) * len(self.roots) // _WALKED + 1)
        )
        return np.concatenate(list(map(self._outputs, blocks)))

    def _outputs(self, statistics: Array) -> Array:
        shape = len(statistics), self.labels, len(self.roots) // self.labels
        means = self.votes[self._leaves(statistics).reshape(shape)].mean(
            axis=2, dtype=np.float64
        )  # [bag, label, class]
        if self.gives == "number":
            return np.asarray(means[:, 0])
        logs = np.log(means + _SMOOTHING)
        return np.asarray(np.diff(logs)[..., 0] if self.gives == "labels" else logs[:, 0])

    def _leaves(self, statistics: Array) -> Array:
        """Walk each bag down each tree, and return the leaves as [bag · tree]."""
        leaves, values = np.tile(self.roots, len(statistics)), statistics.ravel()
        nodes, walking = leaves, np.arange(len(leaves))
        starts = walking // len(self.roots) * statistics.shape[1]
        while len(walking):
            for _ in range(4):  # sorting out those that have arrived costs as much as a step
                right = values.take(starts + self.feature.take(nodes)) > self.cut.take(nodes)
                previous, nodes = nodes, self.children.take(2 * nodes + right).astype(np.intp)
            leaves[walking], moved = nodes, np.flatnonzero(nodes != previous)
            nodes, walking, starts = nodes[moved], walking[moved], starts[moved]
        return leaves


def to_forest(fitted: Sequence[Any], scaler: Scaler, task: Task) -> Forest:
    """Convert scikit-learn's forests, of which there is one, or one for each label."""
    trees = [estimator.tree_ for forest in fitted for estimator in forest.estimators_]
    counts = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(counts) - counts
    children = np.concatenate([np.c_[t.children_left, t.children_right] for t in trees])
    nodes, width = np.arange(len(children))[:, None], (task.task_of_a_label or task).outputs
    return Forest(
        scaler=scaler,
        roots=roots,
        children=np.where(children < 0, nodes, children + np.repeat(roots, counts)[:, None]),
        feature=np.concatenate([tree.feature for tree in trees]).clip(min=0),
        cut=np.concatenate([tree.threshold for tree in trees]),
        votes=np.concatenate([_votes(forest, width) for forest in fitted]),
        gives="labels" if task.task_of_a_label else "classes" if task.has_classes else "number",
        labels=len(fitted),
    )


def _votes(forest: Any, width: int) -> Array:
    values = np.concatenate([tree.tree_.value[:, 0] for tree in forest.estimators_])
    votes = np.zeros((len(values), width), dtype=np.float32)
    votes[:, getattr(forest, "classes_", [0])] = values
    return votes


def _factors(statistics: Numbers) -> Array:
    """Return a power of two for each statistic, so that scikit-learn takes none for constant."""
    low, high = statistics.bounds(np.arange(statistics.width))
    reach = high - low
    exponents = np.where((reach > 0) & (reach < _NARROW), -np.frexp(reach)[1], 0)
    return np.asarray(np.ldexp(np.float32(1), exponents.clip(max=100)))


def validated_forest(job: Job, trees: int, most_leaves: int | None = None) -> Validated:
    # Slow to import, and predictions don't need it.
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    scaler = Scaler.fit("none", job.bags, job.rows)
    statistics, questions = summaries(job.bags, scaler.mean, job.rows), job.of_each_label()
    factors = _factors(statistics.take(job.rows))
    widened = statistics.mapped(lambda values, columns: values * factors[columns]).operand()
    seed = derive_seed("trees", job.seed, job.init)
    growth = {"random_state": seed, "max_leaf_nodes": most_leaves, "warm_start": True}

    def grow_one(question: Job, rows: Array, count: int) -> Any:
        rows = rows[question.task.known(question.labels[rows])]
        if not len(rows):  # a fold may lack every bag that has a label, and then says nothing of it
            return ExtraTreesClassifier(count).fit(np.zeros((2, 1)), [0, 1])
        targets, weights = question.labels[rows], question.bag_weights()[rows]
        # Scaled, as the trees take a variance below 2e-16 for none.
        shift, scale = question.task.output_scale(targets)
        if question.task.has_classes:
            new = partial(ExtraTreesClassifier, **growth)
        else:
            new = partial(ExtraTreesRegressor, max_features=_TRIED_SHARE, **growth)
            targets = (targets - shift) / scale
        # A smaller forest is the first trees of a larger one.
        key = TREES, most_leaves, rows.tobytes()
        forest, seconds_by_tree = question.once(key, lambda: (new(), list[float]()))
        question.count_spared(sum(seconds_by_tree[:count]))
        if (grown := len(seconds_by_tree)) < count:
            started = question.clock()
            forest.set_params(n_estimators=count).fit(widened[rows], targets, weights)
            seconds_by_tree += [(question.clock() - started) / (count - grown)] * (count - grown)
            for tree in forest.estimators_[grown:]:
                tree.tree_.value[:] = shift + scale * tree.tree_.value
        forest = copy(forest)
        forest.estimators_ = forest.estimators_[:count]
        return forest

    def grow(rows: Array, count: int) -> Forest:
        fitted = [grow_one(question, rows, count) for question in questions]
        forest = to_forest(fitted, scaler, job.task)
        return replace(forest, cut=forest.cut / factors[forest.feature])

    held_out, folds = no_scores(job), calibration_folds(job)
    for fold in tracked("Growing trees", folds, len(folds)):
        forest = grow(fold.train, max(trees // 6, 1))
        held_out[fold.test] = forest.outputs(statistics.take(fold.test))
    return Validated(grow(job.rows, trees), held_out)


class TreeOptions(Options):
    trees: int = whole(300, 1, 10_000, "The number of trees.")


class BagTrees(SummaryLearner):
    name = "bag_trees"
    about = "Extra trees on each feature's minimum, maximum and mean in a bag, and the bag's size."
    option_groups = (TreeOptions, LabelOptions)
    shared_work = frozenset([TREES])

    def uncalibrated(self, job: Job) -> Validated:
        return validated_forest(job, job.settings["trees"])

    def check_task(self, settings: Settings, task: Task) -> None:
        check_has_classic_form(self.name, task)
        super().check_task(settings, task)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        tried = size.features**0.5 if size.task.has_classes else size.features / 10
        forests = size.outputs if size.task.task_of_a_label else 1
        growing = forests * settings["trees"] * (2e-3 + 1e-6 * size.bags * tried)
        return float(growing + 6 * size.values / READ_VALUES)
