"""Where the classifier and the VAE meet: q(c|b) weighs the bounds, and the bounds move q."""

import math
from typing import Any, NamedTuple

import numpy as np

from hybrid.nn.fused.jit import kernel
from hybrid.nn.fused.layout import matrix
from hybrid.nn.member import ScaledBags
from hybrid.nn.objectives import SeparateVae
from hybrid.types import Array


class Coupling(NamedTuple):
    """Sums over bags are kept in float64: only their differences between classes count."""

    on_label: Array  # [class, bag]: the weight of J
    on_posterior: Array  # [bag]: the weight of U
    log_prior: Array  # [class]
    log_q: Array  # [class, bag]
    q: Array
    bag_bounds: Array
    weights: Array  # [class, instance]: the loss's derivative by J
    bounds: Array


def new_coupling(
    batch: ScaledBags, objective: SeparateVae, log_prior: Array, dtype: str
) -> Coupling:
    classes, instances = len(log_prior), len(batch.dense.instances)
    in_j, in_u = objective.labelled_counts
    on_label = (batch.labels == np.arange(classes)[:, None]) * in_j * batch.labelled
    return Coupling(
        on_label,
        in_u * batch.labelled + batch.unlabelled,
        log_prior,
        *np.zeros((3, *on_label.shape)),
        matrix(classes, instances, dtype),
        matrix(classes, instances, dtype),
    )  # type: ignore[call-arg, unused-ignore]


@kernel
def weigh_instances(link: Any, logits: Any, offsets: Any, script: bool) -> None:
    """Fill `link.weights` from the logits."""
    classes, bags = link.q.shape
    for bag in range(bags):
        top, total = -np.inf, 0.0
        for c in range(classes):
            top = max(top, logits[c, bag])
        for c in range(classes):
            link.q[c, bag] = math.exp(logits[c, bag] - top)
            total += link.q[c, bag]
        for c in range(classes):
            link.q[c, bag] /= total
            link.log_q[c, bag] = logits[c, bag] - top - math.log(total)
    for c in range(classes):
        mass = 0.0
        for bag in range(bags):
            mass += link.on_posterior[bag] * link.q[c, bag] * (offsets[bag + 1] - offsets[bag])
        for bag in range(bags):
            share = mass if script else link.q[c, bag]
            weight = link.on_label[c, bag] + link.on_posterior[bag] * share
            for instance in range(offsets[bag], offsets[bag + 1]):
                link.weights[c, instance] = weight


@kernel
def logit_gradient(
    link: Any, d_logits: Any, targets: Any, offsets: Any, nu: float, script: bool
) -> None:
    """Fill `d_logits` with the gradient of Σ U + ν·cross-entropy, from `link.bounds`."""
    classes, bags = link.q.shape
    for c in range(classes):
        everything = 0.0
        for bag in range(bags):
            total = 0.0
            for instance in range(offsets[bag], offsets[bag + 1]):
                total += link.bounds[c, instance] - link.log_prior[c]
            link.bag_bounds[c, bag] = total
            everything += link.on_posterior[bag] * total
        for bag in range(bags):
            size = offsets[bag + 1] - offsets[bag]
            bound = size * everything if script else link.bag_bounds[c, bag]
            link.bag_bounds[c, bag] = bound + size * link.log_q[c, bag]  # with the entropy's part
    for bag in range(bags):
        expected, weight = 0.0, 0.0
        for c in range(classes):
            expected += link.q[c, bag] * link.bag_bounds[c, bag]
            weight += targets[c, bag]
        for c in range(classes):
            generative = link.on_posterior[bag] * (link.bag_bounds[c, bag] - expected)
            d_logits[c, bag] = link.q[c, bag] * (generative + nu * weight) - nu * targets[c, bag]
