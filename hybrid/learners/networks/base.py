"""What the methods that train a network share."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

from hybrid.data.folders.bags import LONG_VALUES
from hybrid.errors import InputError
from hybrid.learners.calibration import FOLDS, calibration_cautions
from hybrid.learners.networks.temperature import temper
from hybrid.learners.plugins import catalogue
from hybrid.nn import costs, poolings
from hybrid.nn.batching import Batching
from hybrid.nn.objectives import Objective
from hybrid.nn.options import (
    ABMIL,
    ABMIL_RECIPE,
    BUILT_IN_NETWORKS,
    OF_THESIS,
    POOLING,
    SHAPE,
    THESIS,
    BatchOptions,
    NetworkOptions,
    marked,
)
from hybrid.options import Options
from hybrid.tasks import Classification
from hybrid.tasks.task import OWN_LOSS, Task
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SampleOptions
from hybrid.training.model import Model
from hybrid.training.plugin import Kind, Plugin
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize

NETWORK_OPTIONS = (NetworkOptions, BatchOptions, SampleOptions, LabelOptions)


class NetworkLearner(Learner):
    objective: ClassVar[type[Objective]]
    option_groups: ClassVar[tuple[type[Options], ...]] = NETWORK_OPTIONS
    diagnostics: ClassVar = {"steps_trained": float, "fitted_temperature": float}

    def __init__(self, recipe: str = THESIS) -> None:
        """`recipe` is the built-in network whose defaults count. Plug-ins take the thesis's."""
        self.recipe = recipe

    @property
    def team(self) -> Hashable:
        return NetworkLearner

    def for_values(self, values: Mapping[str, Any]) -> Learner:
        return type(self)(ABMIL if values.get("network") == ABMIL else THESIS)

    def option_classes(self) -> tuple[type[Options], ...]:
        groups = self.option_groups
        return tuple(map(_with_abmil_s_defaults, groups)) if self.recipe == ABMIL else groups

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        from hybrid.nn import trainer  # importing torch takes seconds

        learners: list[Any] = [job.settings.learner for job in jobs]
        models = trainer.fit(jobs, [learner.objective for learner in learners], compute)
        for model, job in zip(models, jobs, strict=True):
            if _is_tempered(job.settings):
                temper(model, job, compute)
        return models

    def check_task(self, settings: Settings, task: Task) -> None:
        super().check_task(settings, task)
        if settings["loss"] not in (OWN_LOSS, *task.losses):
            remedy = f"Use {' or '.join(task.losses)}" if task.losses else "Remove it"
            raise InputError(f"the loss {settings['loss']} is not one for {task.name}. {remedy}.")
        if _is_tempered(settings) and not isinstance(task, Classification):
            raise InputError(
                f"calibration is for classification, not {task.name}. Remove it, or set method to "
                "auto2, which calibrates itself."
            )

    def needs_dense_bags(self, settings: Settings) -> bool:
        """A built-in network only multiplies the instances by its first weights."""
        return settings.has_own_network or self.objective.has_vae or settings["scaling"] == "rank"

    def cautions(self, job: Job) -> list[str]:
        batching = Batching(job, (job.seed, job.init, 0))
        self.objective(job.settings, job.task).check(batching)
        cautions = calibration_cautions(job) if _is_tempered(job.settings) else []
        if batching.steps < batching.count:
            cautions.append(
                f"The training bags form {batching.count:,} batches, but steps is "
                f"{batching.steps:,}, so some bags are never trained on. Raise steps, or set "
                "epochs."
            )
        return cautions

    def rehearse(self, job: Job, saving: bool = False) -> None:
        if job.settings.plugin:
            from hybrid.nn.rehearsal import rehearse

            rehearse(job.settings, job.bags.features, job.task)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        fits = FOLDS if _is_tempered(settings) else 1  # the folds cost as much as FOLDS − 1 fits
        return fits * costs.seconds(settings, self.objective.has_vae, size)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        own = costs.stacked_bytes(settings, self.objective.has_vae, size)
        return own + 12 * (LONG_VALUES if size.on_disk else size.values)

    def plugin_in(self, values: Mapping[str, Any]) -> Plugin | None:
        network = _plugin_named("network", values, list(BUILT_IN_NETWORKS))
        if self.recipe == ABMIL:
            return None
        return network or _plugin_named("pooling", values, poolings.names())

    def defaults(self, plugin: Plugin | None = None) -> dict[str, Any]:
        replaced = marked(SHAPE) if plugin and plugin.kind == "network" else []
        replaced = marked(OF_THESIS) if self.recipe == ABMIL else replaced
        return {key: value for key, value in super().defaults().items() if key not in replaced}

    def idle(self, values: Mapping[str, Any]) -> dict[str, str]:
        idle, values = {}, dict(values)
        for key, replaced_by in (("steps", "epochs"), ("batch_instances", "batch_bags")):
            if key in values and values.get(replaced_by, self.defaults()[replaced_by]):
                idle[key] = f"{replaced_by} = 0"
        if "patience" in values and not values.get("validation_fraction"):
            idle["patience"] = "a validation_fraction above 0"
        pooling = values.get("pooling", NetworkOptions.defaults()["pooling"])
        for key in values.keys() & set(marked(POOLING)):
            takers = [name for name in poolings.names() if key in poolings.setting_keys(name)]
            if pooling not in takers:
                idle[key] = f"the pooling {' or '.join(takers)}"
        return idle


def _is_tempered(settings: Settings) -> bool:
    return bool(settings["calibration"] == "temperature")


@cache
def _with_abmil_s_defaults(group: type[Options]) -> type[Options]:
    return group.with_defaults(ABMIL_RECIPE)


def _plugin_named(kind: Kind, values: Mapping[str, Any], built_in: list[str]) -> Plugin | None:
    if kind not in values or values[kind] in built_in:
        return None
    if plugin := catalogue.find(kind, values[kind]):
        return plugin
    raise catalogue.unknown(kind, kind, values[kind], built_in)
