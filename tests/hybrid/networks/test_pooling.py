import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

from hybrid.networks import poolings
from hybrid.networks.batches import in_blocks
from hybrid.networks.layers import drawn_weights, load_weights
from hybrid.samples.arrays import bags_of
from tests.catalogue import awkward_bags


def attention(h, w):
    scores = np.tanh(h @ w["attention.weight"]) * expit(h @ w["gate.weight"]) @ w["score.weight"]
    return softmax(scores[:, 0]) @ h


ONE_BAG = {
    "mean": lambda h, w: h.mean(0),
    "max": lambda h, w: h.max(0),
    "mean_max": lambda h, w: np.append(h.mean(0), h.max(0)),
    "logsumexp": lambda h, w: (logsumexp(3 * h, axis=0) - np.log(len(h))) / 3,
    "pnorm": lambda h, w: (abs(h) ** 3).mean(0) ** (1 / 3),
    "attention": attention,
    "prototypes": lambda h, w: ((h[:, :, None] - w["prototypes.weight"]) ** 2).mean(1).min(0),
}


@pytest.mark.parametrize("name", poolings.names())
def test_a_pooling_is_its_formula_on_empty_huge_and_extreme_bags(name):
    random = np.random.RandomState(0)
    bags = bags_of([*awkward_bags()[0], random.randn(50_000, 7), 1e3 * random.randn(3, 7)])
    module = poolings.pooling_class(name)(7, *[3.0] * len(poolings.setting_keys(name))).double()
    weights, blocks = drawn_weights(module, random), in_blocks(bags, "float64")
    load_weights(module, weights)
    assert len(blocks.masks) > 1 and sum(mask.numel() for mask in blocks.masks) < 55_000
    h = blocks.x.requires_grad_()
    pooled = blocks.join(list(map(module, blocks.pad(h), blocks.masks)))
    for row, bag in zip(pooled.detach(), bags, strict=True):
        if len(bag):
            assert_allclose(row, ONE_BAG[name](bag.astype(float), weights), atol=1e-9)
    pooled.sum().backward()
    assert pooled.isfinite().all() and h.grad.isfinite().all()
