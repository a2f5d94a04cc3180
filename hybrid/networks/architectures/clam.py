"""Clustering-constrained attention (Lu, Williamson, Chen, Chen, Barbieri and Mahmood 2021)."""

import math
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hybrid.networks.architectures import Architecture
from hybrid.networks.options import FOR_SLIDES, DropoutOptions, WidthOptions
from hybrid.options import Options, number, whole
from hybrid.training.settings import Settings

if TYPE_CHECKING:
    from torch import nn


class ClamOptions(Options):
    branches: Literal["single", "multi"] = Field(
        "single",
        description="single or multi",
        title='With `"multi"`, each class or label has an attention of its own.',
    )
    instance_loss: float = number(
        0.43, 0, 1000, "The instance loss's weight beside the bags' loss. The paper has 0.3 to 0.7."
    )
    top_instances: int = whole(
        8, 1, 10**4, "How many of the most and of the least attended instances that loss takes."
    )


def build(settings: Settings, features: int, outputs: int) -> "nn.Module":
    """Build a dense layer, gated attention, a classifier of bags, and one of instances."""
    import torch
    from torch import Tensor
    from torch.nn.functional import softplus

    from hybrid.networks.classifiers import BlockNetwork
    from hybrid.networks.layers import Dense
    from hybrid.networks.output import Output

    width, is_multi = settings["xi"], settings["branches"] == "multi"

    class Clam(BlockNetwork):
        def __init__(self) -> None:
            super().__init__(width, settings["dropout"])
            self.instance = Dense(features, width)
            hidden = math.ceil(width / 2)
            # Positive first weights make the first attention favour instances far from the mean.
            # A single random direction shuts rare telling instances out in every third run.
            self.content_and_gate = Dense(width, 2 * hidden, centre=4 / width)
            self.score = Dense(hidden, outputs if is_multi else 1, False, 0.01, centre=60 / hidden)
            self.output = Dense(width, outputs)
            # The paper's two logits for each class only ever count by their difference.
            self.evidence = Dense(width, outputs)

        def embed(self, x: Tensor) -> Tensor:
            return self.instance(x).relu()

        def of_block(self, h: Tensor, mask: Tensor, keep: Tensor, targets: Tensor | None) -> Output:
            content, gate = self.content_and_gate(h).chunk(2, dim=-1)
            scores = self.score(content.tanh() * gate.sigmoid()).mT  # [bag, branch, instance]
            attention = scores.masked_fill(~mask.unsqueeze(1), -math.inf).softmax(-1)
            pooled = attention @ h
            logits = (pooled * keep.unsqueeze(1) * self.output.weight.T).sum(-1) + self.output.bias
            term = None
            if targets is not None and not targets.is_floating_point():  # classes or labels
                term = settings["instance_loss"] * self._clustering(h, scores, mask, targets)
            # Several branches weigh in by their classes' probabilities.
            shown = logits.softmax(-1).unsqueeze(1) @ attention if is_multi else attention
            return Output(logits, shown.squeeze(1), term, pooled.mean(1))

        def _clustering(self, h: Tensor, scores: Tensor, mask: Tensor, targets: Tensor) -> Tensor:
            """Give each bag's smooth SVM loss, [bag].

            The most attended instances are evidence for the bag's own class and for no other. The
            least attended are no evidence for its own class.
            """
            count = min(settings["top_instances"], h.shape[1])
            margins, outside = self.evidence(h).mT, ~mask.unsqueeze(1)
            is_real = mask[:, None, :count]

            def hinge(ranking: Tensor, sign: Tensor | float) -> Tensor:
                places = ranking.detach().masked_fill(outside, -math.inf).topk(count).indices
                picked = margins.gather(-1, places.expand(-1, outputs, -1))
                return (softplus(1 - sign * picked) * is_real).sum(-1) / is_real.sum(-1)

            if targets.ndim == 1:
                targets = (targets.unsqueeze(1) == torch.arange(outputs, device=h.device)).long()
            is_own, is_known = targets == 1, targets >= 0
            top = hinge(scores, (2 * targets - 1).unsqueeze(-1))
            each = torch.where(is_own, (top + hinge(-scores, -1.0)) / 2, top)
            return (each * is_known).sum(1) / is_known.sum(1).clamp(min=1)

    return Clam()


ARCHITECTURE = Architecture(
    title="CLAM",
    about="An attention network whose most and least attended instances also train a classifier of "
    "instances.",
    build=build,
    option_groups=(WidthOptions, ClamOptions, DropoutOptions),
    preset={"xi": 128, "dropout": 0.25, **FOR_SLIDES},
    rough_size=lambda settings: (settings["xi"], 2),
    is_ragged=True,
)
