"""The slide networks give what torchmil's give with the same weights, or what their papers say."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import cross_entropy, multi_margin_loss
from torchmil import models

from hybrid.learners.registry import resolve
from hybrid.networks.architectures import new_classifier
from hybrid.networks.batches import in_blocks
from hybrid.networks.layers import drawn_weights, load_weights
from hybrid.samples.arrays import bags_of

FEATURES, WIDTH = 5, 8
# Below, at and above a square and a multiple of the landmarks. They are padded to one block.
ARRAYS = [np.random.default_rng(n).normal(size=(n, FEATURES)) for n in (3, 40, 9, 15, 4, 26)]
ALONE = [torch.tensor(array, dtype=torch.float32)[None] for array in ARRAYS]
BLOCKS = in_blocks(bags_of(ARRAYS), "float32")
LABELS = torch.tensor([0, 1, 1, 0, 1, 0])


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


def ours(method, outputs=1, **values):
    network = new_classifier(resolve({"method": method, "xi": WIDTH, **values}), FEATURES, outputs)
    load_weights(network, drawn_weights(network, np.random.RandomState(0)))
    return network


def embedding():
    return nn.Sequential(nn.Linear(FEATURES, WIDTH), nn.ReLU())


def take(layer, *linears):
    """Give our layer the weights of torch's layers, side by side."""
    linears = [getattr(linear, "module", linear) for linear in linears]
    layer.weight.copy_(torch.cat([linear.weight.flatten(1) for linear in linears]).T)
    if layer.bias is not None:
        layer.bias.copy_(torch.cat([linear.bias for linear in linears]))


def assert_alike(network, theirs, attention_of):
    logits = [theirs.predict(bag, return_inst_pred=False).item() for bag in ALONE]
    assert np.std(logits) > 0.005
    assert_allclose(network(BLOCKS, {}).logits[:, 0], logits, atol=1e-4)
    for row, bag in zip(network.attention(network.embed(BLOCKS.x), BLOCKS), ALONE, strict=True):
        assert_allclose(row[: bag.shape[1]], attention_of(bag).flatten(), atol=1e-4)


def test_abmil_is_torchmil_s():
    network = ours("abmil", heads=1)
    hidden = network.pooling.gate.weight.shape[1]
    theirs = models.ABMIL((FEATURES,), hidden, gated=True, feat_ext=embedding())
    take(network.instance, theirs.feat_ext[0]), take(network.output, theirs.classifier)
    take(network.pooling.attention, theirs.pool.fc1), take(network.pooling.score, theirs.pool.fc2)
    take(network.pooling.gate, theirs.pool.fc_gated)
    assert_alike(network, theirs, lambda bag: theirs(bag, return_att=True)[1].softmax(1))


def test_clam_is_torchmil_s():
    network = ours("clam")
    theirs = models.CLAM_SB((FEATURES,), WIDTH // 2, gated=True, feat_ext=embedding())
    take(network.instance, theirs.feat_ext[0]), take(network.output, theirs.classifier)
    take(network.content_and_gate, theirs.pool.fc1, theirs.pool.fc_gated)
    take(network.score, theirs.pool.fc2)
    assert_alike(network, theirs, lambda bag: theirs(bag, return_att=True)[1].softmax(1))


def smooth_svm(margins, is_evidence):
    """Berrada and others' loss with τ = 1 and a margin of 1, on the two logits [0, margin]."""
    logits = torch.stack([0 * margins, margins], 1)
    wrong = torch.tensor([is_evidence, not is_evidence])
    smooth = (logits + wrong).logsumexp(1) - logits[:, int(is_evidence)]
    hard = multi_margin_loss(logits, torch.full((len(margins),), int(is_evidence)))
    assert smooth.mean() > hard
    return smooth


@pytest.mark.parametrize("branches", ["single", "multi"])
def test_clam_s_instance_loss_is_the_paper_s(branches):
    """torchmil differs: it sums over the classes, and mixes each instance's margin with others'."""
    network = ours("clam", 3, branches=branches, top_instances=4, instance_loss=0.5)
    targets, logits, terms = torch.tensor([0, 1, 2, 2, 1, 0]), [], []
    for (bag,), target in zip(ALONE, targets, strict=True):
        h = network.embed(bag)
        content, gate = network.content_and_gate(h).chunk(2, 1)
        scores, losses = network.score(content.tanh() * gate.sigmoid()).expand(-1, 3), []
        logits.append(network.output(scores.softmax(0).T @ h).diagonal())
        for kind in range(3):
            margins = network.evidence(h)[scores[:, kind].argsort(descending=True), kind]
            each = [smooth_svm(margins[:4], bool(kind == target))]
            each += [smooth_svm(margins[-4:], False)] if kind == target else []
            losses.append(torch.cat(each).mean())
        terms.append(0.5 * sum(losses) / 3)
    output = network(BLOCKS, {}, targets)
    assert_allclose(output.logits, torch.stack(logits), atol=1e-5)
    assert_allclose(output.term, terms, atol=1e-5)


def test_dsmil_is_torchmil_s():
    network, theirs = ours("dsmil"), models.DSMIL((FEATURES,), att_dim=WIDTH)
    take(network.instance, theirs.inst_classifier, theirs.q_nn, theirs.bag_classifier)
    assert_alike(network, theirs, lambda bag: theirs(bag, return_att=True)[1])


def test_dsmil_s_loss_is_the_mean_of_its_two_streams():
    """torchmil differs: it takes their sum."""
    network = ours("dsmil", 2)
    output = network(BLOCKS, {}, LABELS)
    top = torch.stack([network.embed(bag[0])[:, :2].amax(0) for bag in ALONE])
    of_top, of_bag, of_mean = (
        cross_entropy(logits, LABELS, reduction="none")
        for logits in (top, 2 * output.logits - top, output.logits)
    )
    assert_allclose(of_mean + output.term, (of_top + of_bag) / 2, atol=1e-5)


def test_transmil_is_torchmil_s():
    """torchmil differs: it lacks the first layer's ReLU and the map after each attention."""
    network = ours("transmil", heads=2, landmarks=4)
    theirs = models.TransMIL((FEATURES,), WIDTH, n_heads=2, n_landmarks=4, feat_ext=embedding())
    take(network.instance, theirs.feat_ext[0]), take(network.output, theirs.classifier)
    network.token.weight.copy_(theirs.cls_token[0])
    for layer, their_layer in zip((network.first, network.second), theirs.layers, strict=True):
        take(layer.qkv, their_layer.att_module.qkv_nn)
        layer.output.weight.copy_(torch.eye(WIDTH))
    convolutions = list(theirs.pos_layer.children())
    for kernel, convolution in zip(network.kernels, convolutions, strict=True):
        take(kernel, convolution)
    network.bias.copy_(sum(convolution.bias for convolution in convolutions))

    def attention_of(bag):
        weights = theirs(bag, return_att=True)[1].clamp(min=0)
        return weights / weights.sum()

    assert_alike(network, theirs, attention_of)
