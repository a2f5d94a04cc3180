"""The settings of networks. One that only a single architecture reads is declared in its file."""

import pkgutil
from pathlib import Path
from typing import Literal

from pydantic import Field

from hybrid.options import Options, number, whole
from hybrid.samples.scaling import Scaling
from hybrid.tasks import TASKS
from hybrid.tasks.task import OWN_LOSS

DEFAULT_NETWORK = "thesis"
# The files' names, with the default first. Those files import this one, so they are only listed.
BUILT_IN_NETWORKS = sorted(
    (file.name for file in pkgutil.iter_modules([str(Path(__file__).with_name("architectures"))])),
    key=lambda name: name != DEFAULT_NETWORK,
)
# A plug-in may take any other built-in network's name, so that no new one breaks a user's study.
RESERVED_NETWORKS = (DEFAULT_NETWORK, "abmil")
_LOSSES = (OWN_LOSS, *(loss for task in TASKS for loss in task.losses))


def _losses_by_task() -> str:
    return ", and ".join(
        " or ".join(f'`"{loss}"`' for loss in task.losses) + f" for {task.name}"
        for task in TASKS
        if task.losses
    )


class WidthOptions(Options):
    xi: int = whole(10, 1, 4096, "ξ, the classifier's width.")


class PoolingOptions(Options):
    pooling: str = Field(
        "mean_max",
        description="the name of a pooling",
        title="How a bag's instances become one vector: a [built-in pooling]"
        "(methods.md#the-thesiss-network) or a [plug-in](plugins.md).",
    )
    pool_power: float = number(
        3.0, 1, 100, 'The sharpness of `"logsumexp"`, or the p of `"pnorm"`.'
    )


class HeadOptions(Options):
    heads: int = whole(
        16, 1, 4096, "The number of attention heads. Each has its own share of the `xi` units."
    )


class DropoutOptions(Options):
    dropout: float = number(0.0, 0, 0.95, "The dropout rate of the pooled vector.")


class ArchitectureOptions(Options):
    network: str = Field(
        DEFAULT_NETWORK,
        description="the name of a network",
        title="The architecture: a [built-in one](#networks), which may bring "
        "defaults of its own, or a [plug-in](plugins.md).",
    )


class NetworkOptions(Options):
    steps: int = whole(1000, 1, 10**7, "The number of Adam steps.")
    scaling: Scaling = "standard"
    loss: Literal[_LOSSES] = Field(  # type: ignore[valid-type]
        OWN_LOSS,
        description=f"{', '.join(_LOSSES[:-1])} or {_LOSSES[-1]}",
        title=f"The [task's loss](tasks.md#methods-and-losses): {_losses_by_task()}.",
    )
    weight_decay: float = number(0.0, 0, 1000, "λ of an L2 penalty on the classifier.")
    learning_rate: float = Field(
        1e-3, gt=0, description="a number above 0", title="Adam's learning rate."
    )
    validation_fraction: float = number(
        0.0,
        0,
        0.5,
        "For early stopping, the share of the training bags that is held out. Their loss is "
        "checked every 10 steps, or after each epoch if `epochs` is set, and the best weights are "
        "kept. If the splits have a validation part, any value above 0 uses that part instead.",
    )
    patience: int = whole(
        100,
        1,
        10**7,
        "Early stopping ends after this many steps, or epochs if `epochs` is set, with no better "
        "validation loss.",
    )
    ensemble: int = whole(1, 1, 1000, "The number of initialisations whose logits are averaged.")
    calibration: Literal["none", "temperature"] = Field(
        "none",
        description="none or temperature",
        title='With `"temperature"`, a classifier\'s logits are divided by [one fitted number]'
        "(methods.md#a-fitted-temperature), which tempers overconfident probabilities.",
    )


class BatchOptions(Options):
    epochs: int = whole(
        0, 0, 10**6, "The number of passes over the training bags. Above 0, it replaces `steps`."
    )
    min_steps: int = whole(
        0,
        0,
        10**7,
        "Passes are added to `epochs` until there are this many steps. It is 0 if you set `epochs` "
        "alone.",
    )
    batch_bags: int = whole(
        0,
        0,
        10**7,
        "The number of bags in each step, shuffled anew for each pass. Above 0, it replaces "
        "`batch_instances`.",
    )
    schedule: Literal["constant", "cosine"] = Field(
        "constant",
        description="constant or cosine",
        title='With `"cosine"`, the learning rate falls smoothly to zero by the last step.',
    )
    batch_instances: int = whole(
        100_000,
        1,
        10**9,
        "Above this many training instances, a step takes a mini-batch of whole bags of about that "
        "size.",
    )


# Small batches of sampled instances.
FOR_SLIDES = {
    "epochs": 20,
    "min_steps": 300,
    "batch_bags": 16,
    "max_instances": 512,
    "schedule": "cosine",
}
