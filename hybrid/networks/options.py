"""The settings of networks."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field

from hybrid.options import Options, number, whole
from hybrid.samples.scaling import Scaling

THESIS, ABMIL = BUILT_IN_NETWORKS = ("thesis", "abmil")
# Marks on settings: of the built-in networks alone, of just one of those, and of the poolings that
# take it by name.
SHAPE, OF_THESIS, OF_ABMIL, POOLING = "shape", "of the thesis's network", "of ABMIL", "pooling"
# The values that come with a network's name, unless the user sets others.
PRESETS: dict[str, dict[str, Any]] = {
    ABMIL: {
        "xi": 128,
        "dropout": 0.25,
        "epochs": 20,
        "min_steps": 300,
        "batch_bags": 16,
        "max_instances": 512,
        "schedule": "cosine",
    }
}


class NetworkOptions(Options):
    network: str = Field(
        THESIS,
        description="the name of a network",
        title='The architecture: the thesis\'s, `"abmil"` with [its defaults](slides.md#abmil), '
        "or a [plug-in](plugins.md).",
    )
    xi: Annotated[int, SHAPE] = whole(10, 1, 4096, "ξ, the classifier's width.")
    steps: int = whole(1000, 1, 10**7, "The number of Adam steps.")
    scaling: Scaling = "standard"
    pooling: Annotated[str, SHAPE, OF_THESIS] = Field(
        "mean_max",
        description="the name of a pooling",
        title="How a bag's instances become one vector: a [built-in pooling]"
        "(methods.md#the-bag-classifier) or a [plug-in](plugins.md).",
    )
    pool_power: Annotated[float, SHAPE, OF_THESIS, POOLING] = number(
        3.0, 1, 100, 'The sharpness of `"logsumexp"`, or the p of `"pnorm"`.'
    )
    activation: Annotated[Literal["tanh", "relu", "gelu", "selu"], SHAPE, OF_THESIS] = Field(
        "tanh",
        description="tanh, relu, gelu or selu",
        title='The classifier\'s activation. The others are `"relu"`, `"gelu"` and `"selu"`.',
    )
    depth: Annotated[int, SHAPE, OF_THESIS] = whole(
        1, 1, 16, "The number of dense layers before the pooling."
    )
    heads: Annotated[int, SHAPE, OF_ABMIL] = whole(
        16, 1, 4096, "The number of attention heads. Each pools its own share of the `xi` units."
    )
    dropout: Annotated[float, SHAPE] = number(
        0.0, 0, 0.95, "The dropout rate of the pooled vector."
    )
    loss: Literal["auto", "squared", "huber", "cox", "poisson"] = Field(
        "auto",
        description="auto, squared, huber, cox or poisson",
        title='The [task\'s loss](tasks.md#losses): `"squared"` or `"huber"` for regression, and '
        '`"cox"` or `"poisson"` for survival.',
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


@cache
def marked(mark: str) -> list[str]:
    return [key for key, field in NetworkOptions.model_fields.items() if mark in field.metadata]


def unread_by(network: str) -> list[str]:
    """The settings that belong to other networks. A plug-in reads none of the built-in ones'."""
    return marked({THESIS: OF_ABMIL, ABMIL: OF_THESIS}.get(network, SHAPE))
