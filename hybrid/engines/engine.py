"""What an engine is. It owns the data on its device, but never decides which rows a step sees."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from hybrid.samples.bags import Bags
from hybrid.samples.numbers import Numbers
from hybrid.samples.scaling import Scaler
from hybrid.training.job import Compute
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.types import Array

if TYPE_CHECKING:  # importing torch takes seconds
    from hybrid.engines.member import Member
    from hybrid.engines.reads import Reads


Item = TypeVar("Item")
Result = TypeVar("Result")


class Work(NamedTuple):
    """What an engine is asked to take on. Prediction needs only the settings."""

    settings: Settings
    loss: str | None = None  # as `Task.loss_named` gives it
    compute: Compute = Compute()
    is_dense: bool = True  # whether the batches are


class Trained(Protocol):
    """What an engine needs of a trained network in order to predict."""

    settings: Settings
    scaler: Scaler
    weights: dict[str, Array]
    outputs: int
    dtype: str
    seed: int

    @property
    def features(self) -> int: ...


class Run(Protocol):
    """Members that an engine has loaded. They take their steps together."""

    members: Sequence["Member"]

    def advance(self, steps: int) -> None:
        """Fit every member for that many more steps."""

    def last_layers(self, rows: Sequence[Array]) -> list[Array]:
        """Compute each member's last layer, [bag, output], for its entry's bags of the job."""

    def weights(self, member: int) -> dict[str, Array]:
        """Return a copy of the present weights of the member with that number."""

    def finish(self) -> None:
        """Raise InputError if the weights don't hold all that was learned."""


class Engine(ABC):
    @abstractmethod
    def accepts(self, work: Work) -> bool:
        """Tell whether all of the work is on this engine's list. Anything unknown means no."""

    def stacks(self, members: Sequence["Member"]) -> Iterator[list["Member"]]:
        """Group members into those that may be loaded as one run."""
        return ([member] for member in members)

    @abstractmethod
    def load(self, members: Sequence["Member"], reads: "Reads") -> Run:
        """Load a stack. Batches that are not kept come from `reads`."""

    def within_memory(
        self, work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], device: str
    ) -> list[Result]:
        """Do some work that gives a result for each item, in parts if the device needs that."""
        return work(items)

    @abstractmethod
    def predict(self, network: Trained, scaled: Iterable[Numbers], bags: Bags) -> Array:
        """Compute the last layer, [bag, output], from the pieces of the bags' scaled instances."""

    @abstractmethod
    def cost(self, settings: Settings, has_vae: bool, size: DataSize) -> float:
        """Estimate the seconds that one trial takes on one core."""
