"""Where the classifier and the VAE meet: q(c|b) weighs the bounds, and the bounds move q.

Sums over bags are kept in float64: only their differences between classes count.
"""

import math
from typing import Any

import numpy as np

from hybrid.engines.kernels import vae
from hybrid.engines.kernels.graph import Graph, Node
from hybrid.engines.kernels.inputs import Block
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.layout import matrix, round_up
from hybrid.engines.kernels.losses import labels_of
from hybrid.engines.kernels.products import PANEL
from hybrid.engines.member import ScaledBags
from hybrid.networks.objectives import SeparateVae
from hybrid.types import Array


def loss(
    graph: Graph,
    outputs: Node,
    batch: ScaledBags,
    blocks: list[Block],
    objective: SeparateVae,
    log_prior: Array,
) -> None:
    """The twin of `SeparateVae.loss`."""
    # Each block's instances start a new panel of `weights` and `bounds`.
    places = np.cumsum([0, *(round_up(block.instances, PANEL) for block in blocks)])
    starts = np.concatenate([p + b.offsets[:-1] for p, b in zip(places, blocks, strict=False)])
    spans = np.stack([starts, starts + batch.bags.sizes])
    weights, bounds = (matrix(len(log_prior), int(places[-1]), graph.dtype) for _ in range(2))
    labels = list(labels_of(graph, outputs, batch, objective))
    (in_j, in_u), script = objective.labelled_counts, objective.sums_over_all
    stands_for = batch.whole_sizes / np.maximum(batch.bags.sizes, 1)
    for number, label in enumerate(labels):
        classes = slice(number * len(label.at_label), (number + 1) * len(label.at_label))
        on_label = label.at_label * in_j * label.labelled * stands_for
        on_posterior = (in_u * label.labelled + label.unlabelled) * stands_for
        posterior = np.zeros((3, *on_label.shape))
        both = posterior, on_posterior, spans, 1 / len(labels), script
        graph.forward(_weigh_instances, weights[classes], label.logits.value, on_label, *both)
        known = bounds[classes], log_prior[classes], label.targets, objective.label_factor
        graph.backward(_logit_gradient, label.logits.gradient, *known, *both)
    vae.Bounds(graph, weights, bounds, batch.bags.features).record(blocks, places[:-1].tolist())


@compiled
def _weigh_instances(
    weights: Any,
    logits: Any,
    on_label: Any,
    posterior: Any,
    on_posterior: Any,
    spans: Any,
    share: float,
    script: bool,
) -> None:
    """Fill `weights` [class, instance] with the loss's derivative by J.

    `on_label` [class, bag] weighs J, `on_posterior` [bag] weighs U, and `share` weighs both.
    """
    q, log_q = posterior[0], posterior[1]
    classes, bags = q.shape
    for bag in range(bags):
        top, total = -np.inf, 0.0
        for c in range(classes):
            top = max(top, logits[c, bag])
        for c in range(classes):
            q[c, bag] = math.exp(logits[c, bag] - top)
            total += q[c, bag]
        for c in range(classes):
            q[c, bag] /= total
            log_q[c, bag] = logits[c, bag] - top - math.log(total)
    for c in range(classes):
        mass = 0.0
        for bag in range(bags):
            mass += on_posterior[bag] * q[c, bag] * (spans[1, bag] - spans[0, bag])
        for bag in range(bags):
            weight = on_label[c, bag] + on_posterior[bag] * (mass if script else q[c, bag])
            for instance in range(spans[0, bag], spans[1, bag]):
                weights[c, instance] = share * weight


@compiled
def _logit_gradient(
    d_logits: Any,
    bounds: Any,
    log_prior: Any,
    targets: Any,
    nu: float,
    posterior: Any,
    on_posterior: Any,
    spans: Any,
    share: float,
    script: bool,
) -> None:
    """Fill `d_logits` with the gradient of Σ U + ν·cross-entropy."""
    q, log_q, bag_bounds = posterior[0], posterior[1], posterior[2]
    classes, bags = q.shape
    for c in range(classes):
        everything = 0.0
        for bag in range(bags):
            total = 0.0
            for instance in range(spans[0, bag], spans[1, bag]):
                total += bounds[c, instance] - log_prior[c]
            bag_bounds[c, bag] = total
            everything += on_posterior[bag] * total
        for bag in range(bags):
            size = spans[1, bag] - spans[0, bag]
            bound = size * everything if script else bag_bounds[c, bag]
            bag_bounds[c, bag] = bound + size * log_q[c, bag]  # with the entropy's part
        for padding in range(bags, d_logits.shape[1]):
            d_logits[c, padding] = 0
    for bag in range(bags):
        expected, weight = 0.0, 0.0
        for c in range(classes):
            expected += q[c, bag] * bag_bounds[c, bag]
            weight += targets[c, bag]
        for c in range(classes):
            generative = share * on_posterior[bag] * (bag_bounds[c, bag] - expected)
            d_logits[c, bag] = q[c, bag] * (generative + nu * weight) - nu * targets[c, bag]
