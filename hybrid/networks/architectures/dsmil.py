"""The dual-stream network (Li, Li and Eliceiri 2021)."""

import math
from typing import TYPE_CHECKING

from hybrid.networks.architectures import Architecture
from hybrid.networks.options import FOR_SLIDES, WidthOptions
from hybrid.training.settings import Settings

if TYPE_CHECKING:
    from torch import nn


def build(settings: Settings, features: int, outputs: int) -> "nn.Module":
    """For each output, average its top instance's score and that of the instances like that one."""
    import torch
    from torch import Tensor, nn

    from hybrid.networks.classifiers import BlockNetwork
    from hybrid.networks.layers import Dense
    from hybrid.networks.output import Output

    width = settings["xi"]
    # Small first weights soon turn to wherever rare telling instances lie. Usual ones seldom do.
    limit = 0.03 / math.sqrt(features)

    def normaliser(logits: Tensor, targets: Tensor) -> Tensor:
        """Give the part of each bag's cross-entropy that is not linear in its logits."""
        if targets.ndim == 1:
            return logits.logsumexp(-1)
        is_known = targets >= 0
        return (nn.functional.softplus(logits) * is_known).sum(1) / is_known.sum(1).clamp(min=1)

    class Dsmil(BlockNetwork):
        def __init__(self) -> None:
            super().__init__(width, dropout=0.0)
            # An instance's own scores, its query, and its values. The paper's values and its bag
            # classifier are both linear, so one layer stands for the two.
            self.instance = Dense(features, outputs + width + outputs, limit=limit)
            self.bias = nn.Parameter(torch.zeros(outputs))

        def embed(self, x: Tensor) -> Tensor:
            return self.instance(x)

        def of_block(self, h: Tensor, mask: Tensor, keep: Tensor, targets: Tensor | None) -> Output:
            scores, queries, values = h.split([outputs, width, outputs], dim=-1)
            top, critical = scores.masked_fill(~mask.unsqueeze(-1), -math.inf).max(1)
            wanted = queries.gather(1, critical.unsqueeze(-1).expand(-1, -1, width))
            likeness = wanted @ queries.mT / math.sqrt(width)  # [bag, output, instance]
            attention = likeness.masked_fill(~mask.unsqueeze(1), -math.inf).softmax(-1)
            of_bag = (attention * values.mT).sum(-1) + self.bias
            logits, term = (top + of_bag) / 2, None
            if targets is not None and not targets.is_floating_point():  # classes or labels
                # Added to the loss of the mean, this gives the mean of the two streams' losses.
                term = (normaliser(top, targets) + normaliser(of_bag, targets)) / 2
                term = term - normaliser(logits, targets)
            shown = logits.softmax(-1).unsqueeze(1) @ attention
            return Output(logits, shown.squeeze(1), term, (shown @ queries).squeeze(1))

    return Dsmil()


ARCHITECTURE = Architecture(
    title="DSMIL",
    about="A network that finds each class's most telling instance, and attends to the instances "
    "that resemble it.",
    build=build,
    option_groups=(WidthOptions,),
    preset={"xi": 64, **FOR_SLIDES},
    rough_size=lambda settings: (settings["xi"], 1),
    is_ragged=True,
)
