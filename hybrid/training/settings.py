"""One configuration of one method, with the code that trains it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from hybrid.storage.kinds import Storable
from hybrid.training.stored import StoredSettings

if TYPE_CHECKING:
    from hybrid.training.learner import Learner
    from hybrid.training.plugin import Plugin


@dataclass(frozen=True, eq=False)
class Settings(StoredSettings, Storable, kind="settings"):
    """Made by `Learner.settings`, which validates them."""

    learner: "Learner"
    plugin: "Plugin | None" = None
    candidates: tuple["Settings", ...] = ()

    @property
    def plugins(self) -> list["Plugin"]:
        """Its own, and its candidates'."""
        own = [self.plugin] if self.plugin else []
        return own + [plugin for one in self.candidates for plugin in one.plugins]

    @property
    def uses_unlabelled(self) -> bool:
        return self.learner.uses_unlabelled or any(one.uses_unlabelled for one in self.candidates)

    @property
    def has_own_network(self) -> bool:
        return self.plugin is not None and self.plugin.kind == "network"

    @property
    def needs_dense_bags(self) -> bool:
        return self.learner.needs_dense_bags(self)

    @property
    def plugin_arguments(self) -> dict[str, Any]:
        return {key: self[key] for key in self.plugin.parameters} if self.plugin else {}

    def with_values(self, **values: Any) -> Self:
        """A copy with other values, already validated, for settings that the method reads."""
        return replace(self, named=self.named | values)

    def stored_fields(self) -> dict[str, Any]:
        return self.named
