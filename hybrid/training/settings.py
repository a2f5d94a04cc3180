"""One configuration of one method, with the code that trains it."""

import json
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from hybrid.samples.inputs import ALL
from hybrid.storage.kinds import Storable
from hybrid.tasks import Task
from hybrid.training.plugin import Plugin
from hybrid.training.size import DataSize
from hybrid.training.stored import CONTEXT, StoredSettings


class Method(Protocol):
    """What may be asked of the `Learner` that made some settings. It documents each of these.

    A `Job` holds settings, so it can't be named here.
    """

    @property
    def diagnostics(self) -> dict[str, type]: ...
    @property
    def uses_unlabelled(self) -> bool: ...
    @property
    def shared_work(self) -> frozenset[str]: ...
    @property
    def suits_tables(self) -> bool: ...
    def uses_device(self, settings: "Settings") -> bool: ...
    def needs_dense_bags(self, settings: "Settings") -> bool: ...
    def needs_instances(self, settings: "Settings") -> bool: ...
    def seconds(self, settings: "Settings", size: DataSize) -> float: ...
    def peak_bytes(self, settings: "Settings", size: DataSize) -> int: ...
    def settings(self, **values: Any) -> "Settings": ...
    def check_task(self, settings: "Settings", task: Task) -> None: ...
    def check_job(self, job: Any) -> None: ...
    def rehearse(self, job: Any, saving: bool = False) -> None: ...


@dataclass(frozen=True, eq=False)
class Settings(StoredSettings, Storable, kind="settings"):
    """Every setting of a method, as `Learner.settings` has validated them."""

    learner: Method
    plugin: Plugin | None = None
    candidates: tuple["Settings", ...] = ()
    term: Plugin | None = None

    @property
    def plugins(self) -> list[Plugin]:
        """The plug-ins that it names, and those of its candidates."""
        of_candidates = [plugin for candidate in self.candidates for plugin in candidate.plugins]
        return [*filter(None, (self.plugin, self.term)), *of_candidates]

    @property
    def context(self) -> dict[str, int]:
        """The width of each input that its network takes beside the bags."""
        return json.loads(self.named.get(CONTEXT, "{}"))

    def without_term(self) -> Self:
        """A trained model needs neither a user's term nor its code."""
        if self.term is None:
            return self
        named = {key: value for key, value in self.named.items() if key not in self.info.term}
        return replace(self, named=named, term=None)

    @property
    def uses_unlabelled(self) -> bool:
        by_candidate = (candidate.uses_unlabelled for candidate in self.candidates)
        return self.learner.uses_unlabelled or any(by_candidate)

    @property
    def picks_inputs(self) -> bool:
        return any(settings["use"] != ALL for settings in (self, *self.candidates))

    @property
    def needs_dense_bags(self) -> bool:
        return self.learner.needs_dense_bags(self)

    @property
    def plugin_arguments(self) -> dict[str, Any]:
        return {key: self[key] for key in self.plugin.parameters} if self.plugin else {}

    def with_values(self, **values: Any) -> Self:
        """Return a copy with other valid values for settings that the method reads."""
        return replace(self, named=self.named | values)

    def stored_fields(self) -> dict[str, Any]:
        return self.named
