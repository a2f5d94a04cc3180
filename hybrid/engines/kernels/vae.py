"""The VAE's bounds and their gradient, a cache-sized block of instances at a time.

No reconstruction is formed. With g the decoder's hidden units and x̂ = Wᵀg,

    ½‖x − x̂‖² = ½‖x‖² − gᵀ(Wx) + ½ gᵀ(WWᵀ)g.

The classes share Wx and the encoder's product with x. ½‖x‖² is the same for every class and has no
gradient, so it is left out, and with it the cancellation that it would cause.
"""

from typing import Any, NamedTuple

import numpy as np

from hybrid.engines.kernels.elementwise import add, fill
from hybrid.engines.kernels.functions import exp, tanh
from hybrid.engines.kernels.graph import Graph
from hybrid.engines.kernels.inputs import Block, input_gradient
from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.layout import Columns, Parameters, join_bias, panels, split_bias
from hybrid.engines.kernels.products import PANEL, add_gradient, product
from hybrid.engines.kernels.simd import filled, fma, lane_sum, load, store
from hybrid.networks.layers import Weights
from hybrid.types import Array

PIECE = 768  # the most instances of a block that go through the VAE together, in whole panels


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


class _Scratch(NamedTuple):
    """Buffers for one piece. `d_` marks a gradient."""

    shared: Array  # the encoder's product with x
    d_shared: Array
    projected: Array  # Wx
    encoded: Array
    d_encoded: Array
    code: Array  # μ, then log σ
    std: Array
    z: Array  # z, one-hot c, 1
    d_z: Array
    g: Array
    d_g: Array
    weighted_g: Array
    summed_g: Array  # weighted_g, summed over the classes


def _new_scratch(graph: Graph, classes: int) -> _Scratch:
    hidden, latent = graph.settings["hidden"], graph.settings["latent"]
    rows = dict.fromkeys(("shared", "d_shared", "d_encoded"), hidden)
    rows |= dict.fromkeys(
        ("projected", "encoded", "g", "d_g", "weighted_g", "summed_g"), hidden + 1
    )
    rows |= {"code": 2 * latent, "std": latent, "d_z": latent, "z": latent + classes + 1}
    scratch = _Scratch(**{name: graph.kept.columns(count, PIECE) for name, count in rows.items()})
    for inputs in (scratch.encoded, scratch.z, scratch.g):
        graph.forward(fill, inputs[-1:], 1.0)
    return scratch


class Bounds:
    """Adds the gradient of Σ weights·J, and fills `bounds` with J. Both are [class, instance]."""

    def __init__(self, graph: Graph, weights: Array, bounds: Array, features: int) -> None:
        self.graph, self.weights, self.bounds, self.features = graph, weights, bounds, features
        self.encoder, self.output = graph.layers["vae.encoder"], graph.layers["vae.output"]
        rows, columns = self.output.weight.shape
        self.gram = graph.kept.columns(rows, rows)  # WWᵀ
        self.g_outer = graph.kept.columns(rows, rows)  # Σ weight · ggᵀ
        self.cross = graph.kept.columns(rows, columns)  # Σ weight · gxᵀ
        self.scratch = _new_scratch(graph, len(weights))

    def record(self, blocks: list[Block], places: list[int]) -> None:
        """Each block has its place in `weights` and `bounds`."""
        graph, output, instances = self.graph, self.output, sum(b.instances for b in blocks)
        noise = graph.draws("noise", graph.settings["latent"], instances, spare=PANEL)
        for sums in (self.gram, self.g_outer, self.cross):
            graph.forward(fill, sums, 0.0)
        graph.forward(add_gradient, self.gram, output.weight, panels(output.weight))
        for block, place in zip(blocks, places, strict=True):
            for start in range(0, block.instances, PIECE):
                assert block.x is not None
                x = block.x[start // PANEL : (start + PIECE) // PANEL]
                piece_noise = noise[:, block.first_instance + start :]
                self._piece(x, block.x_rows[start:], piece_noise, place + start)
        graph.forward(product, output.gradient, self.g_outer, panels(output.weight))
        graph.forward(add, output.gradient, self.cross, -1.0)

    def _piece(self, x: Array, x_rows: Array, noise: Array, place: int) -> None:
        call, columns = self.graph.forward, slice(place, place + len(x) * PANEL)
        s = _Scratch(*(buffer[:, : len(x) * PANEL] for buffer in self.scratch))
        call(product, s.shared, self.encoder.weight, x)
        call(product, s.projected, self.output.weight, x[:, :-1])
        call(fill, s.d_shared, 0.0)
        call(fill, s.summed_g, 0.0)
        for label in range(len(self.weights)):
            self._class(
                s,
                label,
                noise,
                self.weights[None, label, columns],
                self.bounds[None, label, columns],
            )
        call(*input_gradient(self.encoder.gradient, s.d_shared, x, x_rows))
        call(add_gradient, self.cross, s.summed_g, x[:, :-1])

    def _class(self, s: _Scratch, label: int, noise: Array, weights: Array, bounds: Array) -> None:
        moments, decoder = self.graph.layers["vae.moments"], self.graph.layers["vae.decoder"]
        call, beta = self.graph.forward, float(self.graph.settings["beta"])
        one_hot = self.features + 1 + label  # the encoder's column for this class
        call(_tanh_of_sum, s.encoded, s.shared, self.encoder.weight[:, one_hot])
        call(product, s.code, moments.weight, panels(s.encoded))
        call(_sample, s.z, s.code, s.std, noise, label)
        call(product, s.g[:-1], decoder.weight, panels(s.z))
        call(_tanh_of_sum, s.g, s.g[:-1], np.zeros(len(decoder.weight), self.graph.dtype))
        call(product, s.d_g, self.gram, panels(s.g))
        written = bounds, s.d_g, s.weighted_g, s.summed_g
        call(_bounds, *written, s.g, s.projected, s.code, s.std, weights, beta)
        call(add_gradient, self.g_outer, s.weighted_g, panels(s.g))
        call(add_gradient, decoder.gradient, s.d_g[:-1], panels(s.z))
        call(product, s.d_z, decoder.weight.T, panels(s.d_g[:-1]))
        call(_sample_backward, s.code, s.d_z, s.std, noise, weights, beta)
        call(add_gradient, moments.gradient, s.code, panels(s.encoded))
        call(product, s.d_encoded, moments.weight.T, panels(s.code))
        call(
            _encoder_backward, s.d_shared, self.encoder.gradient[:, one_hot], s.d_encoded, s.encoded
        )


@compiled
def _through_tanh(error: Any, value: Any) -> Any:
    return error * fma(0 - value, value, 1)


@compiled
def _tanh_of_sum(out: Any, inputs: Any, shifts: Any) -> None:
    for unit in range(len(inputs)):
        for k in range(0, inputs.shape[1], LANES):
            store(out, unit, k, tanh(load(inputs, unit, k) + shifts[unit]))


@compiled
def _encoder_backward(d_shared: Any, d_shifts: Any, d_encoded: Any, encoded: Any) -> None:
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
