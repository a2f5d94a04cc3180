"""A model of the library torchmil as a network. It gets one bag at a time, as in its papers."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor, nn

from hybrid.errors import InputError
from hybrid.networks.output import Output

_NEIGHBOURS, _MOST_NODES = 8, 20_000
_FEWEST = 4  # instances; some models fail on fewer, so a smaller bag is repeated


class TorchmilNetwork(nn.Module):
    replaces_loss = True  # its term is all of its loss, with its own criterion

    def __init__(self, model: Any, outputs: int, subject: str) -> None:
        super().__init__()
        self.model, self.subject = model, subject
        if outputs > 2 or (outputs == 1 and isinstance(model.criterion, nn.BCEWithLogitsLoss)):
            raise InputError(
                f"{subject} is a model of torchmil, which gives one number for each bag. Use two "
                "classes, or predict a number with a criterion such as MSELoss."
            )
        if hasattr(model, "update_prototypes"):
            raise InputError(
                f"{subject} needs a training loop that updates its prototypes, or else it would "
                "train as another model. Wrap it in a module that does so, and returns its loss as "
                "the term of a hybrid.Output."
            )
        avoid_hard_loss(model)
        needs_places = {"adj", "coords"} & inspect.signature(model.compute_loss).parameters.keys()
        self.wants = ["coords"] if needs_places else []

    def forward(
        self, x: Tensor, coords: Tensor | None = None, targets: Tensor | None = None
    ) -> Output:
        rows = torch.arange(x.shape[1], device=x.device).repeat(-(-_FEWEST // x.shape[1]))
        given = {
            "X": x[:, rows],
            "mask": torch.ones(1, len(rows), dtype=torch.bool, device=x.device),
        }
        if coords is not None and "coords" in self.wants:
            given |= self._places(coords[0, rows])
        if targets is None:
            logit = _called(self.model.predict, given | {"return_inst_pred": False})
            return Output(logit.reshape(1))
        if targets.ndim > 1:
            raise InputError(f"{self.subject} is a model of torchmil, which can't learn this task.")
        logit, losses = _called(self.model.compute_loss, given | {"Y": targets})
        return Output(
            logit.reshape(1), term=torch.stack([loss.mean() for loss in losses.values()]).sum()
        )

    def _places(self, coords: Tensor) -> dict[str, Tensor]:
        """Give the normalised graph of each patch's nearest ones, and its place on a grid."""
        if len(coords) > _MOST_NODES:
            raise InputError(
                f"{self.subject} takes a bag's graph as a full matrix, so a bag may have at most "
                f"{_MOST_NODES:,} instances, and not {len(coords):,}. Sample them."
            )
        distances = torch.cdist(coords, coords, compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(min(_NEIGHBOURS + 1, len(coords)), largest=False)
        linked = torch.zeros_like(distances).scatter_(1, nearest.indices, 1.0)
        linked = linked.maximum(linked.T)
        scale = linked.sum(1).rsqrt()
        # Ranks keep a grid as it is, and close the gaps in a sample of it.
        grid = torch.stack([axis.unique(return_inverse=True)[1] for axis in coords.T], dim=1)
        return {"adj": (scale[:, None] * linked * scale)[None], "coords": grid[None]}


def avoid_hard_loss(model: Any) -> None:
    """CLAM's instance loss takes a shortcut for wide margins, which raises in torchmil 1.0.2."""
    if hasattr(loss := getattr(model, "inst_loss_fn", None), "thresh"):
        loss.thresh = math.inf  # type: ignore[union-attr]


def _called(method: Any, given: dict[str, Any]) -> Any:
    parameters = inspect.signature(method).parameters
    # ProbSmoothABMIL's `predict` passes its mask on as the graph.
    if "adj" in given and "adj" not in parameters:
        given = {name: value for name, value in given.items() if name != "mask"}
    return method(**{name: value for name, value in given.items() if name in parameters})
