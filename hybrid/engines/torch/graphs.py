"""A step as a CUDA graph, which launches all of its kernels with one call."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

_WARM_UP, _MOST_GRAPHS = 3, 4


class Replayed:
    """Calls a step, and records it for each set of shapes that it has met a few times."""

    def __init__(self, step: Callable[..., None]) -> None:
        self.step, self.stream = step, torch.cuda.Stream()
        self.met: Counter[Hashable] = Counter()
        # Each graph with the tensors that it reads, and with those that were last copied there.
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Any], list[Any]]] = {}

    def __call__(self, *inputs: Any) -> None:
        leaves, structure = tree_flatten(inputs)
        shapes = tuple(getattr(leaf, "shape", None) for leaf in leaves)
        self.met[shapes] += 1
        if shapes not in self.graphs:
            if self.met[shapes] <= _WARM_UP or len(self.graphs) == _MOST_GRAPHS:
                return self._aside(inputs)
            fixed = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=self.stream):
                self.step(*tree_unflatten(fixed, structure))
            self.graphs[shapes] = graph, fixed, leaves
        graph, fixed, last = self.graphs[shapes]
        for target, before, leaf in zip(fixed, last, leaves, strict=True):
            if leaf is not before:
                target.copy_(leaf)
        last[:] = leaves
        graph.replay()

    def _aside(self, inputs: tuple[Any, ...]) -> None:
        """torch wants the steps before a recording on the stream that will record."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.step(*inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
