"""From a network's outputs to the loss's gradient by them, for each loss and for HDGM.

They are the twins of `Task.loss` and `objectives.Contrast`. No step needs the loss itself.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hybrid.engines.kernels.elementwise import add, copy
from hybrid.engines.kernels.functions import exp
from hybrid.engines.kernels.graph import Graph, Node
from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.layout import filled_matrix
from hybrid.engines.kernels.simd import (
    filled,
    if_above,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    store,
)
from hybrid.engines.member import ScaledBags
from hybrid.networks.objectives import Contrast, Objective
from hybrid.tasks.regression import HUBER_KNEE
from hybrid.tasks.survival import HIGHEST_RISK
from hybrid.types import Array


class Label(NamedTuple):
    """One choice among classes. Several labels are as many choices between two."""

    logits: Node  # [class, bag]
    at_label: Array  # [class, bag]: true at each bag's class
    targets: Array  # the same as a matrix, with the bag's weight in place of true
    labelled: Array  # [bag], as in `ScaledBags`
    unlabelled: Array


def labels_of(
    graph: Graph, outputs: Node, batch: ScaledBags, objective: Objective
) -> Iterator[Label]:
    per_bag = batch.labels, batch.label_weights, batch.labelled, batch.unlabelled
    columns = (array.reshape(len(array), -1).T for array in per_bag)
    for number, (classes, weights, labelled, unlabelled) in enumerate(zip(*columns, strict=True)):
        logits = outputs
        if objective.loss_name == "binary_cross_entropy":
            logits = _in_halves(graph, outputs.part(number, number + 1))
        at_label = classes == np.arange(len(logits.value))[:, None]
        targets = filled_matrix(at_label * weights, graph.dtype)
        yield Label(logits, at_label, targets, labelled, unlabelled)


def _in_halves(graph: Graph, log_odds: Node) -> Node:
    halves = graph.node(2, log_odds.value.shape[1])
    graph.forward(copy, halves.value[:1], log_odds.value, -0.5)
    graph.forward(copy, halves.value[1:], log_odds.value, 0.5)
    graph.backward(add, log_odds.gradient, halves.gradient[:1], -0.5)
    graph.backward(copy, log_odds.gradient, halves.gradient[1:], 0.5)
    return halves


def loss(graph: Graph, outputs: Node, batch: ScaledBags, objective: Objective) -> None:
    slopes_and_outputs = outputs.gradient, outputs.value
    match objective.loss_name:
        case "cross_entropy" | "binary_cross_entropy":
            _classes(graph, outputs, batch, objective)
        case "squared" | "huber":
            known = filled_matrix(np.stack([batch.labels, batch.label_weights]), graph.dtype)
            knee = HUBER_KNEE if objective.loss_name == "huber" else np.inf
            graph.forward(_errors, *slopes_and_outputs, known, knee)
        case "cox":
            times, events, _ = batch.labels.T
            order = np.argsort(-times, kind="stable")
            ties = np.append(np.unique(-times[order], return_index=True)[1], len(order))
            weights, events = batch.label_weights[order], events[order]
            known = np.stack([weights, events * (weights > 0), *np.zeros((3, len(order)))])
            known = known.astype(np.float64)
            graph.forward(_partial_likelihood, *slopes_and_outputs, order, ties, known)
        case "poisson":
            known = filled_matrix(batch.labels.T[1:] * batch.label_weights, graph.dtype)
            graph.forward(_poisson, *slopes_and_outputs, known, HIGHEST_RISK)
        case unknown:
            raise NotImplementedError(unknown)


def _classes(graph: Graph, outputs: Node, batch: ScaledBags, objective: Objective) -> None:
    alpha, bags, sampled = objective.label_factor, len(batch.labels), None
    if isinstance(objective, Contrast) and graph.settings["contrast_bags"]:
        sampled = graph.draws("rivals", 1, bags)
    for label in labels_of(graph, outputs, batch, objective):
        operands = label.logits.gradient, label.logits.value, label.targets
        graph.forward(_over_classes, *operands, alpha)
        if alpha < 1:
            known = filled_matrix(label.labelled[None] > 0, graph.dtype)
            graph.forward(
                _add_over_bags, *operands, known, known if sampled is None else sampled, 1 - alpha
            )


@compiled
def _over_classes(d_logits: Any, logits: Any, targets: Any, factor: float) -> None:
    """d_logits = factor · (the bag's weight · softmax over classes − targets)."""
    for k in range(0, logits.shape[1], LANES):
        top, total, weight = load(logits, 0, k), filled(logits, 0), filled(logits, 0)
        for c in range(1, len(logits)):
            top = maximum(top, load(logits, c, k))
        for c in range(len(logits)):
            term = exp(load(logits, c, k) - top)
            store(d_logits, c, k, term)
            total, weight = total + term, weight + load(targets, c, k)
        for c in range(len(logits)):
            share = load(d_logits, c, k) / total
            store(d_logits, c, k, factor * (weight * share - load(targets, c, k)))


@compiled
def _add_over_bags(
    d_logits: Any, logits: Any, targets: Any, known: Any, sampled: Any, factor: float
) -> None:
    """The same for a softmax over a bag and its rivals, which are known and sampled.

    Spoils `logits`.
    """
    for c in range(len(logits)):
        tops, totals, pulls = filled(logits, -1e30), filled(logits, 0), filled(logits, 0)
        for k in range(0, logits.shape[1], LANES):
            rival = load(known, 0, k) * load(sampled, 0, k)
            tops = maximum(tops, if_above(rival, 0, load(logits, c, k), -1e30))
        top = lane_max(tops)
        for k in range(0, logits.shape[1], LANES):
            # A bag this far above its rivals has all of its softmax anyway.
            term = exp(minimum(60, load(logits, c, k) - top))
            store(logits, c, k, term)
            totals = totals + load(known, 0, k) * load(sampled, 0, k) * term
        total = lane_sum(totals)
        for k in range(0, logits.shape[1], LANES):
            outside = (1 - load(known, 0, k) * load(sampled, 0, k)) * load(logits, c, k)
            pull = load(targets, c, k) / (total + outside)
            error = pull * outside - load(targets, c, k)
            store(d_logits, c, k, load(d_logits, c, k) + factor * error)
            pulls = pulls + pull
        scale = factor * lane_sum(pulls)
        for k in range(0, logits.shape[1], LANES):
            inside = load(known, 0, k) * load(sampled, 0, k) * load(logits, c, k)
            store(d_logits, c, k, load(d_logits, c, k) + scale * inside)


@compiled
def _errors(d_outputs: Any, outputs: Any, known: Any, knee: float) -> None:
    """`known` holds the targets and the weights."""
    for k in range(0, outputs.shape[1], LANES):
        slope = maximum(-knee, minimum(knee, load(outputs, 0, k) - load(known, 0, k)))
        store(d_outputs, 0, k, load(known, 1, k) * slope)


@compiled
def _poisson(d_risks: Any, risks: Any, known: Any, highest: float) -> None:
    """`known` holds the events and the usual hazards, each times the bag's weight."""
    for k in range(0, risks.shape[1], LANES):
        expected = load(known, 1, k) * exp(minimum(highest, load(risks, 0, k)))
        store(d_risks, 0, k, expected - load(known, 0, k))


@compiled
def _partial_likelihood(d_risks: Any, risks: Any, order: Any, ties: Any, known: Any) -> None:
    """Cox's, with Efron's rule. `order` is by falling time, and `ties` are its offsets by time.

    `known` holds the weights and the events in that order, and three rows to work in.
    """
    weights, events, hazards, shares, relief = known[0], known[1], known[2], known[3], known[4]
    top, at_risk = -np.inf, 0.0
    for bag in order:
        top = max(top, risks[0, bag])
    for time in range(len(ties) - 1):
        count, weight, failing = 0.0, 0.0, 0.0
        for n in range(ties[time], ties[time + 1]):
            hazards[n] = weights[n] * math.exp(risks[0, order[n]] - top)
            at_risk, failing = at_risk + hazards[n], failing + events[n] * hazards[n]
            count, weight = count + events[n], weight + events[n] * weights[n]
        shares[time] = relief[time] = 0.0
        for place in range(int(count)):
            left = at_risk - place / count * failing
            share = weight / count / left if left >= 1e-300 else 0.0
            shares[time] += share
            relief[time] += place / count * share
    for k in range(0, d_risks.shape[1], LANES):
        store(d_risks, 0, k, filled(d_risks, 0))
    so_far = 0.0
    for time in range(len(ties) - 2, -1, -1):
        so_far += shares[time]
        for n in range(ties[time], ties[time + 1]):
            expected = hazards[n] * (so_far - events[n] * relief[time])
            d_risks[0, order[n]] = expected - weights[n] * events[n]
