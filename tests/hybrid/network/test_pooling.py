import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

from hybrid.bags import Bags
from hybrid.network.layers import stack_weights
from hybrid.network.pooling import POOLINGS
from hybrid.network.segments import Segments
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


@pytest.mark.parametrize("name", POOLINGS)
def test_a_pooling_is_its_formula_on_empty_huge_and_extreme_bags(name):
    random = np.random.RandomState(0)
    bags = Bags.from_arrays([*awkward_bags()[0], random.randn(50_000, 7), 1e3 * random.randn(3, 7)])
    weights = POOLINGS[name].new_weights(7, random)
    h = torch.tensor(bags.instances[None], dtype=torch.float64, requires_grad=True)
    segments = Segments(torch.tensor(bags.owners), torch.tensor(bags.sizes[None]).double())
    pooled = POOLINGS[name].pool(h, segments, stack_weights([weights]), 3.0)[0]
    for found, bag in zip(pooled.detach(), bags, strict=True):
        if len(bag):
            assert_allclose(found, ONE_BAG[name](bag.astype(float), weights), atol=1e-9)
    pooled.sum().backward()
    assert pooled.isfinite().all() and h.grad.isfinite().all()
