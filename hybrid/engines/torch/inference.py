"""What is asked of a trained network's torch modules. Results are in float64."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import zip_longest
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from hybrid.engines.engine import Trained
from hybrid.engines.member import CLASSIFIER
from hybrid.engines.torch import devices
from hybrid.engines.torch.inputs import Inputs, Taken
from hybrid.engines.torch.stack import Stack
from hybrid.errors import InputError
from hybrid.networks import architectures, vae
from hybrid.networks.architectures import new_classifier, running
from hybrid.networks.batches import Blocks, as_tensor, in_blocks
from hybrid.networks.classifiers import Classifier
from hybrid.networks.layers import Weights, load_weights, set_dtype
from hybrid.progress import tracked
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Dense, Numbers
from hybrid.training.job import Compute
from hybrid.training.settings import Settings
from hybrid.types import Array

# Each network's module, with the weights that it holds. They are kept here, so a network pickles.
_CLASSIFIERS: WeakKeyDictionary[Trained, tuple[Classifier, Weights]] = WeakKeyDictionary()
_LEAST_BYTES = 2**27  # that one round of a stack's predictions may take


@torch.no_grad()
def last_layer(network: Trained, scaled: Iterable[Numbers], bags: Bags) -> Array:
    classifier = _classifier_of(network)
    with running(network.settings, network.seed):
        blocks = in_blocks(_embedded(network, scaled, bags), network.dtype)
        output = classifier.decide(blocks.x, classifier.prepared(blocks), {}, None)
    return output.logits.double().numpy()


def on_device(
    networks: Sequence[Trained], source: Bags, bags: Array, compute: Compute
) -> list[Array]:
    """Compute the last layers of networks that can be stacked, where the source's rows lie."""
    first = networks[0]
    weights = [network.weights for network in networks]
    stack = Stack({CLASSIFIER: _new_classifier(first)}, weights, compute.device)
    inputs = Inputs(source, [network.scaler for network in networks], first.settings, compute)
    with running(first.settings, first.seed):
        return last_layers(stack, inputs, first.settings, [bags] * len(networks))


@torch.no_grad()
def last_layers(
    stack: Stack, inputs: Inputs, settings: Settings, bags: Sequence[Array]
) -> list[Array]:
    """Compute each member's last layer, [bag, output], from all instances of its `bags`."""
    source, classifier = inputs.source, cast(Classifier, stack.modules[CLASSIFIER])
    is_shared = all(np.array_equal(bags[0], other) for other in bags[1:])
    is_sparse = stack.count == 1 and not settings.needs_dense_bags and _stays_sparse(source)

    def taken(some: Array) -> Taken:
        return Taken(some, source.sizes[some], source.spans(some).rows())

    def logits(blocks: Blocks) -> Tensor:
        with mixed_precision(inputs.compute):
            return classifier(blocks, {}).logits.to(blocks.sizes.dtype)

    most = _rows_at_once(stack.count, inputs, settings)
    cut = [
        np.split(some, source.spans(some).cuts(most)) for some in bags[: 1 if is_shared else None]
    ]
    rounds, by_round = list(zip_longest(*cut, fillvalue=bags[0][:0])), []
    for parts in tracked("Predicting", rounds, len(rounds)):
        each = list(map(taken, parts))
        blocks = inputs.sparse_blocks(each[0]) if is_sparse else inputs.blocks(each)
        by_round.append(stack.map(logits, blocks))
    by_member = torch.cat(by_round, dim=1).cpu().double().numpy()
    # Bags that only filled a round up are dropped.
    widths = [tensor.shape[1] for tensor in by_round]
    is_real = [
        np.concatenate(
            [np.arange(width) < len(part) for width, part in zip(widths, own, strict=True)]
        )
        for own in zip(*rounds, strict=True)
    ]
    return [values[is_real[number % len(is_real)]] for number, values in enumerate(by_member)]


def _stays_sparse(source: Bags) -> bool:
    return len(source.child) * source.features > source.numbers.footprint.most_dense


def _rows_at_once(members: int, inputs: Inputs, settings: Settings) -> int:
    width, depth = architectures.of(settings).rough_size(settings)
    row_bytes = 4 * members * (3 * inputs.source.features + 8 * width * depth)
    return max(devices.free_bytes(inputs.compute.device) // 4, _LEAST_BYTES) // row_bytes


def mixed_precision(compute: Compute) -> AbstractContextManager[Any]:
    if "bf16" not in compute.speedups:
        return nullcontext()
    # A cast that autocast remembered would not be part of a CUDA graph.
    return torch.autocast(compute.device_kind, torch.bfloat16, cache_enabled=False)


@torch.no_grad()
def attention(network: Trained, scaled: Iterable[Numbers], bags: Bags) -> Array | None:
    classifier = _classifier_of(network)

    def weights_of(embedded: Bags) -> Tensor | None:
        blocks = in_blocks(embedded, network.dtype)
        return classifier.attention(blocks.x, classifier.prepared(blocks))

    by_bag = [np.empty(0)]
    with running(network.settings, network.seed):
        # A made-up instance shows whether there is any attention, before any bag is read.
        made_up = Bags.of(np.ones((1, network.features), np.float32), np.ones(1, np.int64))
        made_up = made_up.with_blank_context(network.settings.context)
        if weights_of(_embedded(network, [made_up.numbers], made_up)) is None:
            return None
    with running(network.settings, network.seed):
        embedded = _embedded(network, scaled, bags)
        for bag in np.flatnonzero(bags.sizes):
            weights = weights_of(embedded.take(np.array([bag])))
            assert weights is not None
            by_bag.append(weights[0].double().numpy())
    return np.concatenate(by_bag)


def _embedded(network: Trained, scaled: Iterable[Numbers], bags: Bags) -> Bags:
    rows = (piece.tensor(lambda array: as_tensor(array, network.dtype, "cpu")) for piece in scaled)
    return replace(
        bags, child=Dense(torch.cat(list(map(_classifier_of(network).embed, rows))).numpy())
    )


def _classifier_of(network: Trained) -> Classifier:
    """Build the network's module once, and load its weights again if they have been replaced."""
    classifier, loaded = _CLASSIFIERS.get(network) or (_new_classifier(network), None)
    if loaded is not network.weights:
        load_weights(classifier, network.weights)
        _CLASSIFIERS[network] = classifier, network.weights
    return classifier


def _new_classifier(network: Trained) -> Classifier:
    settings = network.settings
    with running(settings, network.seed):
        classifier = new_classifier(settings, network.features, network.outputs)
    set_dtype(classifier, network.dtype)
    saved = {k: w.shape for k, w in network.weights.items() if not k.startswith(vae.PREFIX)}
    if saved != {name: tensor.shape for name, tensor in classifier.state_dict().items()}:
        raise InputError(
            f"the model's weights don't fit {settings.plugin or 'its architecture'} as it is now. "
            "Load the model with the code that it was trained with."
        )
    return classifier.eval()


class VaeModule:
    def __init__(self, network: Trained, classes: int) -> None:
        self.dtype = network.dtype
        self.module = vae.Vae(network.settings, network.features, classes)
        set_dtype(self.module, self.dtype)
        load_weights(self.module, network.weights, vae.PREFIX)

    @torch.no_grad()
    def error_and_kl(self, scaled: Iterable[Bags]) -> tuple[Array, Array]:
        parts = [self.module(as_tensor(bags.instances, self.dtype, "cpu"), 0.0) for bags in scaled]
        error, kl = (torch.cat(side).double().numpy() for side in zip(*parts, strict=True))
        return error, kl

    @torch.no_grad()
    def decode(self, z: Array, label: int) -> Array:
        return self.module.decode(as_tensor(z, self.dtype, "cpu"), label).numpy()
