"""Hierarchical multiple-instance learning (Pevný and Somol 2017; Mandlík and others 2022)."""

import json
from typing import TYPE_CHECKING

from hybrid.networks.architectures import Architecture
from hybrid.networks.options import DropoutOptions, WidthOptions
from hybrid.training.settings import Settings
from hybrid.training.stored import LAYOUT

if TYPE_CHECKING:
    from torch import nn


def build(settings: Settings, features: int, outputs: int) -> "nn.Module":
    """Give each level of the tree two dense layers, whose inputs include its lists' summaries.

    It reads the rows of `views.outline`. Flat bags are one list of instances.
    """
    import torch
    from torch import Tensor, nn

    from hybrid.networks.batches import Blocks, Draws, Streams
    from hybrid.networks.classifiers import Classifier, dropout_draws
    from hybrid.networks.layers import Dense
    from hybrid.networks.output import Output

    is_outline, width = LAYOUT in settings.named, settings["xi"]
    layout = json.loads(settings[LAYOUT]) if is_outline else [(-1, 0), (0, features)]
    parents, columns = zip(*layout, strict=True)

    def summary(items: Tensor, owners: Tensor, lists: int) -> Tensor:
        """Give each list its items' mean and maximum, and log(1 + length). No unit is negative."""
        zeros, lengths = items.new_zeros(lists, width), owners.bincount(minlength=lists)[:, None]
        mean = zeros.index_add(0, owners, items) / lengths.clamp(min=1)
        top = zeros.scatter_reduce(0, owners[:, None].expand_as(items), items, "amax")
        return torch.cat([mean, top, lengths.to(items.dtype).log1p()], dim=1)

    class Hmil(Classifier):
        def __init__(self) -> None:
            super().__init__()
            inputs = (own + (2 * width + 1) * parents.count(n) for n, own in enumerate(columns))
            self.first = nn.ModuleList(Dense(count, width) for count in inputs)
            self.second = nn.ModuleList(Dense(width, width) for _ in columns)
            self.output = Dense(width, outputs)

        def draw(self, streams: Streams, bags: int) -> Draws:
            return dropout_draws(streams, settings["dropout"], width, bags)

        def decide(self, h: Tensor, bags: Blocks, draws: Draws, targets: Tensor | None) -> Output:
            fields, owners = self._outlined(h) if is_outline else self._flat(h, bags.sizes)
            inputs = [[own] for own in fields]
            for level in reversed(range(len(layout))):  # a level comes after its parent
                rows = self.second[level](self.first[level](torch.cat(inputs[level], 1)).relu())
                if level:
                    of_parent = inputs[parents[level]]
                    of_parent.append(summary(rows.relu(), owners[level], len(of_parent[0])))
            return Output(self.output(rows.relu() * draws.get("keep", 1)), pooled=rows.relu())

        def _outlined(self, rows: Tensor) -> tuple[list[Tensor], list[Tensor]]:
            """Return each level's own fields, and the row of each one's parent."""
            is_of = [rows[:, -1] == level for level in range(len(layout))]
            fields = [rows[:, :own][is_of[level]] for level, own in enumerate(columns)]
            return fields, [is_of[p].cumsum(0)[is_of[level]] - 1 for level, p in enumerate(parents)]

        def _flat(self, rows: Tensor, sizes: Tensor) -> tuple[list[Tensor], list[Tensor]]:
            owners = torch.repeat_interleave(sizes.long())
            return [rows.new_zeros(len(sizes), 0), rows], [owners, owners]

    return Hmil()


ARCHITECTURE = Architecture(
    title="HMIL",
    about="A network with the shape of the data's own tree. Each list is pooled into the record "
    "that holds it, which suits nested JSON.",
    build=build,
    option_groups=(WidthOptions, DropoutOptions),
    preset={
        "xi": 32,
        "steps": 100,
        "learning_rate": 0.006,
        "schedule": "cosine",
        "weight_decay": 0.001,
        "ensemble": 3,
        "dropout": 0.1,
        "scaling": "clipped",
    },
    rough_size=lambda settings: (settings["xi"], 3),
    is_ragged=True,
    reads_trees=True,
)
