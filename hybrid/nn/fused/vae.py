"""The VAE's bounds and their gradient, a cache-sized block of instances at a time.

No reconstruction is formed. With g the decoder's hidden units and x̂ = Wᵀg,

    ½‖x − x̂‖² = ½‖x‖² − gᵀ(Wx) + ½ gᵀ(WWᵀ)g.

The classes share Wx and the encoder's product with x. ½‖x‖² is the same for every class and has no
gradient, so it is left out, and with it the cancellation that it would cause.
"""

from typing import Any, NamedTuple

import numpy as np

from hybrid.nn.fused.classifier import activate, through_activation
from hybrid.nn.fused.inputs import add_input_gradient
from hybrid.nn.fused.jit import helper, kernel
from hybrid.nn.fused.layout import Columns, Layer, Parameters, join_bias, matrix, split_bias
from hybrid.nn.fused.products import add_gradient, product
from hybrid.nn.fused.simd import LANES, exp, filled, fma, lane_sum, load, store, tanh
from hybrid.nn.layers import Weights
from hybrid.training.settings import Settings
from hybrid.types import Array

BLOCK = 256


class Vae(NamedTuple):
    encoder: Layer
    moments: Layer  # μ, then log σ
    decoder: Layer
    output: Layer  # W, as [hidden unit and bias, feature]
    features: int


class Scratch(NamedTuple):
    """Buffers for one block, but for the first three. `d_` marks a gradient."""

    gram: Array  # WWᵀ
    g_outer: Array  # Σ weight · ggᵀ
    cross: Array  # Σ weight · gxᵀ
    shared: Array  # the encoder's product with x
    d_shared: Array
    projected: Array  # Wx
    encoded: Array
    d_encoded: Array
    moments: Array
    d_moments: Array
    std: Array
    z: Array  # z, one-hot c, 1
    d_z: Array
    g: Array
    d_g: Array
    weighted_g: Array
    summed_g: Array  # weighted_g, summed over the classes


def pack_weights(weights: Weights, columns: Columns, dtype: str) -> Parameters:
    encoder = columns.arrange(join_bias(weights, "vae.encoder"))
    moments = np.vstack([join_bias(weights, "vae.mean"), join_bias(weights, "vae.log_std")])
    output = columns.arrange(join_bias(weights, "vae.output").T)
    return Parameters([encoder, moments, join_bias(weights, "vae.decoder"), output], dtype)


def unpack_weights(parameters: Parameters, columns: Columns) -> Weights:
    encoder, moments, decoder, output = parameters.matrices()
    mean, log_std = np.split(moments, 2)
    return {
        **split_bias("vae.encoder", columns.restore(encoder)),
        **split_bias("vae.mean", mean),
        **split_bias("vae.log_std", log_std),
        **split_bias("vae.decoder", decoder),
        **split_bias("vae.output", columns.restore(output).T),
    }


def new_scratch(settings: Settings, features: int, classes: int, dtype: str) -> Scratch:
    hidden, latent = settings["hidden"], settings["latent"]

    def rows(count: int, ones: bool = False) -> Array:
        return matrix(count, BLOCK, dtype, ones)

    return Scratch(
        gram=matrix(hidden + 1, hidden + 1, dtype),
        g_outer=matrix(hidden + 1, hidden + 1, dtype),
        cross=matrix(hidden + 1, features, dtype),
        shared=rows(hidden),
        d_shared=rows(hidden),
        projected=rows(hidden + 1),
        encoded=rows(hidden, ones=True),
        d_encoded=rows(hidden),
        moments=rows(2 * latent),
        d_moments=rows(2 * latent),
        std=rows(latent),
        z=rows(latent + classes, ones=True),
        d_z=rows(latent),
        g=rows(hidden, ones=True),
        d_g=rows(hidden + 1),
        weighted_g=rows(hidden + 1),
        summed_g=rows(hidden + 1),
    )


@helper
def _fill(values: Any, value: float) -> None:
    for row in range(len(values)):
        for k in range(0, values.shape[1], LANES):
            store(values, row, k, filled(values, value))


@helper
def _forward(vae: Any, s: Any, noise: Any, label: int, start: int, n: int) -> None:
    latent = len(s.std)
    for unit in range(len(s.shared)):
        shift = vae.encoder.weight[unit, vae.features + 1 + label]
        for k in range(0, n, LANES):
            store(s.encoded, unit, k, tanh(load(s.shared, unit, k) + shift))
    product(s.moments, vae.moments.weight, s.encoded, n)
    activate(s.moments, n, False)
    for unit in range(latent):
        for k in range(0, n, LANES):
            std = exp(load(s.moments, latent + unit, k))
            store(s.std, unit, k, std)
            store(s.z, unit, k, fma(std, load(noise, unit, start + k), load(s.moments, unit, k)))
    _fill(s.z[latent:-1], 0.0)
    _fill(s.z[latent + label : latent + label + 1], 1.0)
    product(s.g[:-1], vae.decoder.weight, s.z, n)
    activate(s.g[:-1], n, False)
    product(s.d_g, s.gram, s.g, n)


@helper
def _bounds(s: Any, bounds: Any, weights: Any, beta: float, label: int, start: int, n: int) -> None:
    """Store J, less its constants, and turn `d_g` from (WWᵀ)g into the decoder's error."""
    latent = len(s.std)
    for k in range(0, n, LANES):
        weight = load(weights, label, start + k)
        error, kl = filled(bounds, 0), filled(bounds, 0)
        for unit in range(len(s.g)):
            g, gram_g, wx = load(s.g, unit, k), load(s.d_g, unit, k), load(s.projected, unit, k)
            error = fma(g, 0.5 * gram_g - wx, error)
            store(s.d_g, unit, k, through_activation(weight * (gram_g - wx), g, False))
            store(s.weighted_g, unit, k, weight * g)
            store(s.summed_g, unit, k, fma(weight, g, load(s.summed_g, unit, k)))
        for unit in range(latent):
            mean, std = load(s.moments, unit, k), load(s.std, unit, k)
            kl = kl + (0.5 * fma(mean, mean, fma(std, std, -1)) - load(s.moments, latent + unit, k))
        store(bounds, label, start + k, fma(beta, kl, error))


@helper
def _backward(
    vae: Any, s: Any, noise: Any, weights: Any, beta: float, label: int, start: int, n: int
) -> None:
    latent = len(s.std)
    add_gradient(s.g_outer, s.weighted_g, s.g, n)
    add_gradient(vae.decoder.gradient, s.d_g[:-1], s.z, n)
    product(s.d_z, vae.decoder.weight.T, s.d_g[:-1], n)
    for unit in range(latent):
        for k in range(0, n, LANES):
            d_kl, d_z = beta * load(weights, label, start + k), load(s.d_z, unit, k)
            mean, log_std = load(s.moments, unit, k), load(s.moments, latent + unit, k)
            std = load(s.std, unit, k)
            d_log_std = fma(d_z * std, load(noise, unit, start + k), d_kl * fma(std, std, -1))
            store(s.d_moments, unit, k, through_activation(fma(d_kl, mean, d_z), mean, False))
            store(s.d_moments, latent + unit, k, through_activation(d_log_std, log_std, False))
    add_gradient(vae.moments.gradient, s.d_moments, s.encoded, n)
    product(s.d_encoded, vae.moments.weight.T, s.d_moments, n)
    for unit in range(len(s.shared)):
        total = filled(weights, 0)
        for k in range(0, n, LANES):
            error = through_activation(load(s.d_encoded, unit, k), load(s.encoded, unit, k), False)
            store(s.d_shared, unit, k, load(s.d_shared, unit, k) + error)
            total = total + error
        vae.encoder.gradient[unit, vae.features + 1 + label] += lane_sum(total)


@kernel
def add_vae_gradient(
    vae: Any, s: Any, work: Any, noise: Any, weights: Any, beta: float, bounds: Any
) -> None:
    """Add the gradient of Σ weights·J, and fill `bounds` with J. Both are [class, instance]."""
    output, instances = vae.output, work.offsets[-1]
    _fill(s.gram, 0.0)
    _fill(s.g_outer, 0.0)
    _fill(s.cross, 0.0)
    add_gradient(s.gram, output.weight, output.weight, vae.features)
    for start in range(0, instances, BLOCK):
        n, x = min(BLOCK, instances - start), work.x[:, start:]
        product(s.shared, vae.encoder.weight, x, n)
        product(s.projected, output.weight, x[:-1], n)
        _fill(s.d_shared, 0.0)
        _fill(s.summed_g, 0.0)
        for label in range(len(weights)):
            _forward(vae, s, noise, label, start, n)
            _bounds(s, bounds, weights, beta, label, start, n)
            _backward(vae, s, noise, weights, beta, label, start, n)
        add_input_gradient(vae.encoder.gradient, s.d_shared, x, work.x_rows[start:], n)
        add_gradient(s.cross, s.summed_g, x[:-1], n)
    product(output.gradient, s.g_outer, output.weight, vae.features)
    for unit in range(len(s.cross)):
        for k in range(0, vae.features, LANES):
            store(output.gradient, unit, k, load(output.gradient, unit, k) - load(s.cross, unit, k))
