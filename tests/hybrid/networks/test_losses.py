import math

import pytest
import torch
from torch.distributions import Categorical, Normal, kl_divergence
from torch.testing import assert_close

from hybrid.demos import jem, nce
from hybrid.demos.jem import langevin
from hybrid.networks import losses


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


LABELS = torch.tensor([0, 2, 1, 2, 0])


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_hdgm_is_the_two_softmaxes_written_out(alpha):
    logits = draw(5, 3)
    expected = [
        -alpha * math.log(logits[b, y].exp() / logits[b].exp().sum())
        - (1 - alpha) * math.log(logits[b, y].exp() / logits[:, y].exp().sum())
        for b, y in enumerate(LABELS)
    ]
    assert losses.hdgm(logits, LABELS, alpha).tolist() == pytest.approx(expected)


def test_equal_logits_cost_the_logarithm_of_the_choices():
    loss = losses.hdgm(torch.full((5, 3), 1e4, dtype=torch.float64), LABELS, 0.25)
    assert loss.tolist() == pytest.approx([0.25 * math.log(3) + 0.75 * math.log(5)] * 5)


def test_sampling_rivals_is_deleting_the_other_bags():
    logits, rivals = draw(5, 3), torch.tensor([True, False, True, False, False])
    sampled = losses.bag_contrast(logits, LABELS, rivals)
    for bag in range(5):
        kept = [bag, *{0, 2} - {bag}]
        assert_close(sampled[bag], losses.bag_contrast(logits[kept], LABELS[kept])[0])


def test_kl_agrees_with_torch_distributions():
    mean, log_std = draw(6, 4), draw(6, 4, seed=1)
    expected = kl_divergence(Normal(mean, log_std.exp()), Normal(0.0, 1.0)).sum(-1)
    assert_close(losses.gaussian_kl(mean, log_std), expected)


def test_labelled_bound_by_hand():
    error = losses.squared_error(torch.tensor([3.0, 0.0]), torch.tensor([0.0, 4.0]))
    bound = losses.labelled_bound(error, torch.tensor(2.0), 10, math.log(0.25))
    assert bound.item() == pytest.approx(12.5 + 20 + math.log(4))


def test_u_of_a_bag_is_an_explicit_sum_over_its_instances_and_classes():
    bounds, q = draw(7, 3), Categorical(logits=draw(3, seed=1))
    expected = sum(sum(q.probs[c] * j[c] for c in range(3)) - q.entropy() for j in bounds)
    assert_close(losses.unlabelled_bound(bounds.sum(0), q.logits, 7), expected)


def test_noise_contrastive_loss_is_binary_cross_entropy():
    ratios, is_data = draw(2, 9), torch.tensor([[1.0], [0.0]]).expand(2, 9).double()
    expected = torch.nn.functional.binary_cross_entropy_with_logits(ratios, is_data)
    assert_close(nce.noise_contrastive(*ratios), expected)


def test_contrastive_divergence_has_the_likelihood_s_gradient():
    """On three points the normaliser is a sum, and samples can be in exact proportion."""
    energy = (-torch.tensor([1.0, 2.0, 1.0]).log()).requires_grad_()
    (exact,) = torch.autograd.grad(energy[0] + (-energy).logsumexp(0), energy)
    surrogate = jem.contrastive_divergence(energy[:1], energy[[0, 1, 1, 2]])
    assert_close(torch.autograd.grad(surrogate, energy)[0], exact)
    assert jem.joint_energy(torch.tensor([1.0, 3.0]).log()).item() == pytest.approx(-math.log(4))


def test_langevin_recovers_a_gaussian():
    mean, covariance = torch.tensor([1.0, -2.0]), torch.tensor([[1.0, 0.6], [0.6, 2.0]])
    target = torch.distributions.MultivariateNormal(mean, covariance)
    random = torch.Generator().manual_seed(0)
    samples = langevin(lambda x: -target.log_prob(x), torch.zeros(4000, 2), 500, 0.03, random)
    assert_close(samples.mean(0), mean, atol=0.08, rtol=0)
    assert_close(samples.T.cov(), covariance, atol=0.12, rtol=0)
