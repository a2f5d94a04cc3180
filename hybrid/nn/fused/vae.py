"""The VAE's bounds and their gradient, a cache-sized block of instances at a time.

No reconstruction is formed. With g the decoder's hidden units and x̂ = Wᵀg,

    ½‖x − x̂‖² = ½‖x‖² − gᵀ(Wx) + ½ gᵀ(WWᵀ)g.

The classes share Wx and the encoder's product with x. ½‖x‖² is the same for every class and has no
gradient, so it is left out, and with it the cancellation that it would cause.
"""

from typing import Any

import numpy as np

from hybrid.nn.fused.elementwise import add, fill
from hybrid.nn.fused.functions import exp, tanh
from hybrid.nn.fused.graph import Buffers, Graph
from hybrid.nn.fused.inputs import Block, input_gradient
from hybrid.nn.fused.jit import compiled
from hybrid.nn.fused.layout import Columns, Parameters, join_bias, matrix, panels, split_bias
from hybrid.nn.fused.products import PANEL, add_gradient, product
from hybrid.nn.fused.simd import LANES, filled, fma, lane_sum, load, store
from hybrid.nn.layers import Weights
from hybrid.types import Array

PIECE = 768  # the most instances of a block that go through the VAE together


def pack_weights(weights: Weights, columns: Columns, dtype: str) -> Parameters:
    matrices = {
        "vae.encoder": columns.arrange(join_bias(weights, "vae.encoder")),
        "vae.moments": np.vstack([join_bias(weights, f"vae.{n}") for n in ("mean", "log_std")]),
        "vae.decoder": join_bias(weights, "vae.decoder"),
        "vae.output": columns.arrange(join_bias(weights, "vae.output").T),  # W
    }
    return Parameters(matrices, dtype)


def unpack_weights(parameters: Parameters, columns: Columns) -> Weights:
    encoder, moments, decoder, output = parameters.matrices().values()
    mean, log_std = np.split(moments, 2)
    return {
        **split_bias("vae.encoder", columns.restore(encoder)),
        **split_bias("vae.mean", mean),
        **split_bias("vae.log_std", log_std),
        **split_bias("vae.decoder", decoder),
        **split_bias("vae.output", columns.restore(output).T),
    }


def add_gradient_of_bounds(
    graph: Graph, blocks: list[Block], places: Array, weights: Array, bounds: Array, features: int
) -> None:
    """Add the gradient of Σ weights·J, and fill `bounds` with J. Both are [class, instance]."""
    output, instances = graph.layers["vae.output"], sum(block.instances for block in blocks)
    rows = len(output.weight)
    noise = graph.draws("noise", graph.settings["latent"], instances, spare=PANEL)
    gram, g_outer = graph.kept.columns(rows, rows), graph.kept.columns(rows, rows)
    cross = graph.kept.columns(*output.weight.shape)  # Σ weight · gxᵀ
    for sums in (gram, g_outer, cross):
        graph.forward(fill, sums, 0.0)
    graph.forward(add_gradient, gram, output.weight, panels(output.weight))
    scratch = _Scratch(graph, len(weights))
    for block, place in zip(blocks, places.tolist(), strict=False):
        assert block.x is not None
        start, pieces = 0, -(-len(block.x) * PANEL // PIECE)
        for x in np.array_split(block.x, pieces) if pieces else ():
            stop = start + len(x) * PANEL
            own, drawn = (
                slice(place + start, place + stop),
                noise[:, block.first_instance + start :],
            )
            data = x, block.x_rows[start:stop], drawn, weights[:, own], bounds[:, own]
            _record_piece(graph, scratch, features, (gram, g_outer, cross), *data)
            start = stop
    graph.forward(product, output.gradient, g_outer, panels(output.weight))
    graph.forward(add, output.gradient, cross, -1.0)


class _Scratch:
    """Buffers with rows that never change, so that no step has to write them."""

    def __init__(self, graph: Graph, classes: int) -> None:
        hidden, latent = graph.settings["hidden"], graph.settings["latent"]
        self.encoded, self.g = (matrix(hidden + 1, PIECE, graph.dtype) for _ in range(2))
        self.z = matrix(latent + classes + 1, PIECE, graph.dtype)  # z, one-hot c, 1
        self.encoded[-1] = self.g[-1] = self.z[-1] = 1
        self.buffers = Buffers(graph.dtype)


def _record_piece(
    graph: Graph,
    scratch: _Scratch,
    features: int,
    sums: tuple[Array, Array, Array],
    x: Array,
    x_rows: Array,
    noise: Array,
    weights: Array,
    bounds: Array,
) -> None:
    """`d_` marks a gradient."""
    encoder, moments, decoder, output = (
        graph.layers[f"vae.{n}"] for n in ("encoder", "moments", "decoder", "output")
    )
    hidden, latent, n = graph.settings["hidden"], graph.settings["latent"], weights.shape[1]
    (gram, g_outer, cross), beta, call = sums, float(graph.settings["beta"]), graph.forward
    encoded, z, g = scratch.encoded[:, :n], scratch.z[:, :n], scratch.g[:, :n]
    scratch.buffers.rewind()
    take = scratch.buffers.columns
    shared, d_shared, d_encoded = (take(hidden, n) for _ in range(3))
    projected, d_g, weighted_g, summed_g = (take(hidden + 1, n) for _ in range(4))
    code, std, d_z = take(2 * latent, n), take(latent, n), take(latent, n)
    call(product, shared, encoder.weight, x)
    call(product, projected, output.weight, x[:, :-1])
    call(fill, d_shared, 0.0)
    call(fill, summed_g, 0.0)
    for label in range(len(weights)):
        column, weight = features + 1 + label, weights[label : label + 1]
        call(_encode, encoded, shared, encoder.weight[:, column])
        call(product, code, moments.weight, panels(encoded))
        call(_sample, z, code, std, noise, label)
        call(product, g[:-1], decoder.weight, panels(z))
        call(_encode, g, g[:-1], np.zeros(hidden, graph.dtype))
        call(product, d_g, gram, panels(g))
        call(
            _bounds,
            bounds[label : label + 1],
            d_g,
            weighted_g,
            summed_g,
            g,
            projected,
            code,
            std,
            weight,
            beta,
        )
        call(add_gradient, g_outer, weighted_g, panels(g))
        call(add_gradient, decoder.gradient, d_g[:-1], panels(z))
        call(product, d_z, decoder.weight.T, panels(d_g[:-1]))
        call(_sample_backward, code, d_z, std, noise, weight, beta)
        call(add_gradient, moments.gradient, code, panels(encoded))
        call(product, d_encoded, moments.weight.T, panels(code))
        call(_encode_backward, d_shared, encoder.gradient[:, column], d_encoded, encoded)
    call(*input_gradient(encoder.gradient, d_shared, x, x_rows))
    call(add_gradient, cross, summed_g, x[:, :-1])


@compiled
def _through_tanh(error: Any, value: Any) -> Any:
    return error * fma(0 - value, value, 1)


@compiled
def _encode(out: Any, inputs: Any, shifts: Any) -> None:
    for unit in range(len(inputs)):
        for k in range(0, inputs.shape[1], LANES):
            store(out, unit, k, tanh(load(inputs, unit, k) + shifts[unit]))


@compiled
def _encode_backward(d_shared: Any, d_shifts: Any, d_encoded: Any, encoded: Any) -> None:
    for unit in range(len(d_shared)):
        total = filled(encoded, 0)
        for k in range(0, encoded.shape[1], LANES):
            error = _through_tanh(load(d_encoded, unit, k), load(encoded, unit, k))
            store(d_shared, unit, k, load(d_shared, unit, k) + error)
            total = total + error
        d_shifts[unit] += lane_sum(total)


@compiled
def _sample(z: Any, code: Any, std: Any, noise: Any, label: int) -> None:
    """`code` becomes μ, then log σ."""
    latent = len(std)
    for unit in range(2 * latent):
        for k in range(0, z.shape[1], LANES):
            store(code, unit, k, tanh(load(code, unit, k)))
    for unit in range(latent):
        for k in range(0, z.shape[1], LANES):
            spread = exp(load(code, latent + unit, k))
            store(std, unit, k, spread)
            store(z, unit, k, fma(spread, load(noise, unit, k), load(code, unit, k)))
    for row in range(latent, len(z) - 1):
        for k in range(0, z.shape[1], LANES):
            store(z, row, k, filled(z, row == latent + label))


@compiled
def _sample_backward(code: Any, d_z: Any, std: Any, noise: Any, weights: Any, beta: float) -> None:
    """`code` becomes its gradient."""
    latent = len(std)
    for unit in range(latent):
        for k in range(0, code.shape[1], LANES):
            d_kl, error, spread = beta * load(weights, 0, k), load(d_z, unit, k), load(std, unit, k)
            mean, log_std = load(code, unit, k), load(code, latent + unit, k)
            d_log_std = fma(error * spread, load(noise, unit, k), d_kl * fma(spread, spread, -1))
            store(code, unit, k, _through_tanh(fma(d_kl, mean, error), mean))
            store(code, latent + unit, k, _through_tanh(d_log_std, log_std))


@compiled
def _bounds(
    bounds: Any,
    d_g: Any,
    weighted_g: Any,
    summed_g: Any,
    g: Any,
    projected: Any,
    code: Any,
    std: Any,
    weights: Any,
    beta: float,
) -> None:
    """Store J, less its constants, and turn `d_g` from (WWᵀ)g into the decoder's error."""
    latent = len(std)
    for k in range(0, g.shape[1], LANES):
        weight, error, kl = load(weights, 0, k), filled(bounds, 0), filled(bounds, 0)
        for unit in range(len(g)):
            value, gram_g, wx = load(g, unit, k), load(d_g, unit, k), load(projected, unit, k)
            error = fma(value, 0.5 * gram_g - wx, error)
            store(d_g, unit, k, _through_tanh(weight * (gram_g - wx), value))
            store(weighted_g, unit, k, weight * value)
            store(summed_g, unit, k, fma(weight, value, load(summed_g, unit, k)))
        for unit in range(latent):
            mean, spread = load(code, unit, k), load(std, unit, k)
            kl = kl + (
                0.5 * fma(mean, mean, fma(spread, spread, -1)) - load(code, latent + unit, k)
            )
        store(bounds, 0, k, fma(beta, kl, error))
