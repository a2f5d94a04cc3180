"""What is asked of a trained network's torch modules. Results are in float64."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from hybrid.engines.engine import Trained
from hybrid.errors import InputError
from hybrid.networks import vae
from hybrid.networks.architectures import new_classifier, running
from hybrid.networks.batches import as_tensor, in_blocks
from hybrid.networks.classifiers import Classifier
from hybrid.networks.layers import Weights, load_weights, set_dtype
from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.types import Array

# Each network's module, with the weights that it holds. They are kept here, so a network pickles.
_CLASSIFIERS: WeakKeyDictionary[Trained, tuple[Classifier, Weights]] = WeakKeyDictionary()


@torch.no_grad()
def last_layer(network: Trained, scaled: Iterable[Numbers], sizes: Array) -> Array:
    classifier = _classifier_of(network)
    with running(network.settings, network.seed):
        blocks = in_blocks(_embedded(network, scaled, sizes), network.dtype)
        output = classifier.decide(blocks.x, classifier.prepared(blocks), {}, None)
    return output.logits.double().numpy()


@torch.no_grad()
def attention(network: Trained, scaled: Iterable[Numbers], sizes: Array) -> Array | None:
    classifier = _classifier_of(network)

    def weights_of(h: Tensor) -> Tensor | None:
        return classifier.attention_weights(h[None], torch.ones(1, len(h), dtype=torch.bool))

    by_bag = [np.empty(0)]
    with running(network.settings, network.seed):
        # A made-up instance shows whether there is any attention, before any bag is read.
        made_up = as_tensor(np.ones((1, network.features)), network.dtype, "cpu")
        if weights_of(classifier.embed(made_up)) is None:
            return None
    with running(network.settings, network.seed):
        for h in filter(len, _embedded(network, scaled, sizes)):
            weights = weights_of(as_tensor(h, network.dtype, "cpu"))
            assert weights is not None
            by_bag.append(weights[0].double().numpy())
    return np.concatenate(by_bag)


def _embedded(network: Trained, scaled: Iterable[Numbers], sizes: Array) -> Bags:
    rows = (piece.tensor(lambda array: as_tensor(array, network.dtype, "cpu")) for piece in scaled)
    return Bags.of(torch.cat(list(map(_classifier_of(network).embed, rows))).numpy(), sizes)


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
