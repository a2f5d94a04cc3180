"""What the methods that train a network share."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from hybrid.learners.plugins import catalogue
from hybrid.nn import costs, poolings
from hybrid.nn.objectives import Objective
from hybrid.nn.options import BUILT_IN_NETWORK, POOLING, SHAPE, NetworkOptions, marked
from hybrid.options import Options
from hybrid.training.job import Compute, Job
from hybrid.training.learner import DataSize, LabelOptions, Learner
from hybrid.training.model import Model
from hybrid.training.plugin import Kind, Plugin
from hybrid.training.settings import Settings

NETWORK_OPTIONS = (NetworkOptions, LabelOptions)


class NetworkLearner(Learner):
    objective: ClassVar[type[Objective]]
    option_groups: ClassVar[tuple[type[Options], ...]] = NETWORK_OPTIONS
    diagnostics: ClassVar = {"steps_trained": float}

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        from hybrid.nn import trainer  # importing torch takes seconds

        return trainer.fit(jobs, self.objective, compute)

    def rehearse(self, job: Job, saving: bool = False) -> None:
        if job.settings.plugin:
            from hybrid.nn.rehearsal import rehearse

            rehearse(job.settings, job.bags.features, job.outputs)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        return costs.seconds(settings, self.objective.has_vae, size)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        own = costs.stacked_bytes(settings, self.objective.has_vae, size)
        return own + 12 * size.instances * size.features

    def plugin_in(self, values: Mapping[str, Any]) -> Plugin | None:
        network = _plugin_named("network", values, [BUILT_IN_NETWORK])
        return network or _plugin_named("pooling", values, poolings.names())

    def defaults(self, plugin: Plugin | None = None) -> dict[str, Any]:
        replaced = marked(SHAPE) if plugin and plugin.kind == "network" else []
        return {key: value for key, value in super().defaults().items() if key not in replaced}

    def idle(self, values: Mapping[str, Any]) -> dict[str, str]:
        idle, values = {}, dict(values)
        if "patience" in values and not values.get("validation_fraction"):
            idle["patience"] = "a validation_fraction above 0"
        pooling = values.get("pooling", NetworkOptions.defaults()["pooling"])
        for key in values.keys() & set(marked(POOLING)):
            takers = [name for name in poolings.names() if key in poolings.setting_keys(name)]
            if pooling not in takers:
                idle[key] = f"the pooling {' or '.join(takers)}"
        return idle


def _plugin_named(kind: Kind, values: Mapping[str, Any], built_in: list[str]) -> Plugin | None:
    if kind not in values or values[kind] in built_in:
        return None
    if plugin := catalogue.find(kind, values[kind]):
        return plugin
    raise catalogue.unknown(kind, kind, values[kind], built_in)
