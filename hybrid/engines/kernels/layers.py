"""A dense layer, by our products or by BLAS, and the pieces that only move values about."""

import numpy as np

from hybrid.engines.kernels.elementwise import add, fill, multiply, transpose
from hybrid.engines.kernels.graph import Graph, Node
from hybrid.engines.kernels.layout import panels
from hybrid.engines.kernels.products import add_gradient, product
from hybrid.types import Array


def is_wide(units: int, inputs: int) -> bool:
    """Whether BLAS repays the copies that it makes, as benchmarks/wide_layers.py measures.

    It is a rule, and no race at run time, because a trial must repeat to the last bit.
    """
    return units >= 32 and units * inputs >= 2**16


def blas_product(out: Array, weight: Array, inputs: Array) -> None:
    np.matmul(weight[: len(out), : len(inputs)], inputs, out=out)


def add_blas_gradient(out: Array, errors: Array, inputs: Array) -> None:
    out[:, : len(inputs)] += errors @ inputs.T


def dense(graph: Graph, name: str, node: Node, bias: bool = True) -> Node:
    layer, inputs = graph.layers[name], node.value
    out = graph.node(len(layer.weight), inputs.shape[1])
    if bias:
        assert node.with_ones is not None
        inputs = node.with_ones
        graph.forward(fill, inputs[-1:], 1.0)
    if is_wide(len(out.value), len(node.value)):
        graph.forward(blas_product, out.value, layer.weight, inputs)
        graph.backward(add_blas_gradient, layer.gradient, out.gradient, inputs)
        graph.backward(blas_product, node.gradient, layer.weight.T, out.gradient)
    else:
        graph.forward(product, out.value, layer.weight, panels(inputs))
        graph.backward(add_gradient, layer.gradient, out.gradient, panels(inputs))
        graph.backward(product, node.gradient, layer.weight.T, panels(out.gradient))
    return out


def fork(graph: Graph, node: Node) -> Node:
    """The same values for a second reader. Call it before either reads them."""
    other = node._replace(gradient=graph.passing.rows(*node.gradient.shape))
    graph.backward(add, node.gradient, other.gradient, 1.0)
    return other


def transpose_into(graph: Graph, out: Node, node: Node) -> None:
    graph.forward(transpose, out.value, node.value)
    graph.backward(transpose, node.gradient, out.gradient)


def drop_out(graph: Graph, node: Node, bags: int) -> None:
    keep = graph.draws("keep", len(node.value), bags)
    graph.forward(multiply, node.value, node.value, keep)
    graph.backward(multiply, node.gradient, node.gradient, keep)
