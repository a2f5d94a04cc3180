"""A network from another library: DSMIL (Li, Li and Eliceiri 2021), as torchmil implements it.

It needs `pip install torchmil`, on the workers too.
"""

import torch
from torch import Tensor, nn
from torchmil.models import DSMIL

import hybrid


@hybrid.register_network("dsmil")
class Dsmil(nn.Module):
    """torchmil's DSMIL, which attends to the instances that resemble the most suspicious one."""

    def __init__(self, features: int, outputs: int, attention_width: int = 16) -> None:
        super().__init__()
        if outputs != 2:
            raise hybrid.InputError("torchmil's DSMIL knows two classes only. Keep two.")
        self.model = DSMIL(in_shape=(features,), att_dim=attention_width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # torchmil picks the most suspicious instance with no regard to the mask. So the padding
        # becomes copies of the bag's first instance, which can't change that pick.
        filled = torch.where(mask.unsqueeze(-1), x, x[:, :1])
        of_bag, of_instances = self.model(filled, mask, return_inst_pred=True)
        return (of_bag + of_instances.amax(1)) / 2  # the log-odds: the mean of its two streams
