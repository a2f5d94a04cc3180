"""What a network is trained for. Any architecture works under any objective."""

from typing import TYPE_CHECKING, ClassVar

from hybrid.errors import InputError
from hybrid.networks import losses
from hybrid.tasks import Task
from hybrid.training.settings import Settings
from hybrid.types import Array

if TYPE_CHECKING:
    from torch import Tensor

    from hybrid.networks.batches import Batch, Draws, Streams
    from hybrid.networks.vae import Vae

NOTHING_TO_CONTRAST = (
    "HDGM contrasts a bag with the others in its batch, so with one bag per batch it is only D."
)


def _bags_last(values: "Tensor") -> "Tensor":
    """Turn [bag, label] into [label, bag], so that losses treat the labels as separate models."""
    return values.movedim(0, -1)


class Objective:
    """The task's own loss, with nothing added.

    Members of a stack share one objective, and may differ in its `coefficients`. So `loss` reads
    those from its batch, and never from `self.settings`.
    """

    coefficient_keys: ClassVar[tuple[str, ...]] = ()  # the settings that only weigh its terms
    has_vae: ClassVar[bool] = False

    def __init__(self, settings: Settings, task: Task) -> None:
        self.settings, self.task, self.loss_name = settings, task, settings["loss"]

    def name_loss(self, in_one_batch: bool) -> None:
        """Settle which loss the setting `loss` stands for, which may depend on the batches."""
        self.loss_name = self.task.loss_named(self.settings["loss"], in_one_batch)

    @property
    def label_factor(self) -> float:
        """The weight of the task's loss."""
        return 1.0

    @property
    def penalty_factor(self) -> float:
        """The weight of what the classifier adds to the loss: its L2 penalty, and its own term."""
        return 1.0

    @property
    def decay(self) -> float:
        """λ of the L2 penalty on the classifier."""
        return self.penalty_factor * float(self.settings["weight_decay"])

    @property
    def coefficients(self) -> dict[str, float]:
        of_terms = {key: float(self.settings[key]) for key in self.coefficient_keys}
        return of_terms | {"decay": self.decay, "penalty": self.penalty_factor}

    def check_lone_bags(self) -> None:
        """Raise InputError if batches of one bag would empty the objective of its meaning."""
        if self.settings["loss"] == "cox":
            raise InputError(
                "Cox's loss compares the bags of a batch, and here most bags fill a batch alone. "
                'Set loss = "poisson", which needs no second bag, or raise batch_bags.'
            )

    def draw(self, streams: "Streams", sizes: Array) -> "Draws":
        """Draw the random numbers of one step, on bags of these sizes."""
        return {}

    def loss(self, logits: "Tensor", batch: "Batch", draws: "Draws", vae: "Vae | None") -> "Tensor":
        return self.task.loss(logits, batch.labels, batch.label_weights, self.loss_name)


class Contrast(Objective):
    """HDGM (3.13): α·cross-entropy + (1 − α)·a softmax over bags."""

    coefficient_keys = ("alpha",)

    @property
    def label_factor(self) -> float:
        return float(self.settings["alpha"])

    def check_lone_bags(self) -> None:
        raise InputError(
            f"{NOTHING_TO_CONTRAST} Here most bags fill a batch alone. Raise batch_instances, "
            "or set batch_bags and max_instances."
        )

    def draw(self, streams: "Streams", sizes: Array) -> "Draws":
        sampled = self.settings["contrast_bags"]
        return {"rivals": streams.permutation("rivals", len(sizes)) < sampled} if sampled else {}

    def loss(self, logits: "Tensor", batch: "Batch", draws: "Draws", vae: "Vae | None") -> "Tensor":
        logits, labels = self.task.by_class(logits), _bags_last(batch.labels)
        rivals = (_bags_last(batch.labelled) > 0) & draws.get("rivals", True)
        per_bag = losses.hdgm(logits, labels, batch.coefficients["alpha"], rivals)
        return (_bags_last(batch.label_weights) * per_bag).sum()


class SeparateVae(Objective):
    """(3.24): Σ J + cross-entropy. Its subclasses add U, which couples the two parts."""

    coefficient_keys: ClassVar[tuple[str, ...]] = ("beta",)
    has_vae = True
    # How often a labelled bag counts in Σ J, and in Σ U. An unlabelled bag counts once in Σ U.
    labelled_counts = (1.0, 0.0)
    sums_over_all = False  # as the thesis's script does

    @property
    def penalty_factor(self) -> float:
        """Penalties join the cross-entropy under ν, so a large ν still gives D."""
        return self.label_factor

    def draw(self, streams: "Streams", sizes: Array) -> "Draws":
        return {"noise": streams.normal("noise", self.settings["latent"], int(sizes.sum())).T}

    def loss(self, logits: "Tensor", batch: "Batch", draws: "Draws", vae: "Vae | None") -> "Tensor":
        assert vae is not None
        bags, (in_j, in_u) = batch.bags, self.labelled_counts
        labelled, unlabelled = _bags_last(batch.labelled), _bags_last(batch.unlabelled)
        on_label, on_posterior = in_j * labelled, in_u * labelled + unlabelled
        # A sampled instance stands for those that were passed over, so ν keeps its meaning.
        stands_for = bags.whole_sizes / bags.sizes.clamp(min=1)
        on_label, on_posterior = stands_for * on_label, stands_for * on_posterior
        error, kl = vae(bags.x, draws["noise"])
        beta = batch.coefficients["beta"]
        bounds = bags.sums(losses.labelled_bound(error, kl, beta, batch.log_prior))
        by_class = self.task.by_class(logits)
        # The VAE has a class for each outcome of each label.
        bounds = bounds.unflatten(-1, (*by_class.shape[:-2], -1)).movedim(0, -2)
        at_label = on_label * losses.at_label(bounds, _bags_last(batch.labels))
        if self.sums_over_all:
            bounds = bags.sizes.unsqueeze(-1) * (on_posterior.unsqueeze(-2) @ bounds)
        posterior = on_posterior * losses.unlabelled_bound(bounds, by_class, bags.sizes)
        supervised = super().loss(logits, batch, draws, vae)
        generative = (at_label + posterior).sum(-1).mean()  # over the labels
        return generative + batch.coefficients.get("nu", 1.0) * supervised


class SemiSupervised(SeparateVae):
    """(2.32): Σ J on labelled bags + Σ U on unlabelled ones + ν·cross-entropy."""

    coefficient_keys = ("beta", "nu")

    @property
    def label_factor(self) -> float:
        return float(self.settings["nu"])


class HybridVae(SemiSupervised):
    """(3.25): Σ (J + U) + ν·cross-entropy."""

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.sums_over_all = settings["weighting"] == "script"
        self.labelled_counts = (0.0 if self.sums_over_all else 1.0, 1.0)
