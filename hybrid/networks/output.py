"""What a network gives for a batch of bags."""

from typing import NamedTuple

from torch import Tensor


class Output(NamedTuple):
    """What a network may return in place of bare logits, and what a term is given.

    Parameters
    ----------
    logits : tensor [bag, output]
    attention : tensor [bag, instance], optional
        Each instance's weight in its bag.
    term : tensor [bag], or one number, optional
        A loss of the network's own, which is added to the labels' loss.
    pooled : tensor [bag, unit], optional
        The vector from which each bag is classified.
    """

    logits: Tensor
    attention: Tensor | None = None
    term: Tensor | None = None
    pooled: Tensor | None = None
