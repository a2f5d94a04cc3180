"""What the methods that train a network share."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

from hybrid.engines import costs
from hybrid.engines.batching import Batching
from hybrid.errors import InputError
from hybrid.learners.calibration import FOLDS, check_calibration
from hybrid.learners.networks.temperature import temper
from hybrid.learners.plugins import catalogue
from hybrid.networks import poolings
from hybrid.networks.objectives import Objective
from hybrid.networks.options import (
    ABMIL,
    BUILT_IN_NETWORKS,
    POOLING,
    PRESETS,
    BatchOptions,
    NetworkOptions,
    marked,
    unread_by,
)
from hybrid.notices import notify
from hybrid.options import Options
from hybrid.tasks import Classification
from hybrid.tasks.task import OWN_LOSS, Task
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SampleOptions
from hybrid.training.model import Model
from hybrid.training.plugin import Kind, Plugin
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.training.stored import Card

NETWORK_OPTIONS = (NetworkOptions, BatchOptions, SampleOptions, LabelOptions)


class NetworkLearner(Learner):
    objective: ClassVar[type[Objective]]
    option_groups: ClassVar[tuple[type[Options], ...]] = NETWORK_OPTIONS
    diagnostics: ClassVar = {"steps_trained": float, "fitted_temperature": float}

    @property
    def team(self) -> Hashable:
        return NetworkLearner

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        from hybrid.engines import trainer  # importing torch takes seconds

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

    def check_job(self, job: Job) -> None:
        batching = Batching(job, (job.seed, job.init, 0))
        self.objective(job.settings, job.task).check(batching)
        if batching.steps < batching.count:
            notify(
                f"The training bags form {batching.count:,} batches, and steps is "
                f"{batching.steps:,}, so the scores are of a model that saw only some of them.",
                is_caution=True,
            )
        if _is_tempered(job.settings):
            check_calibration(job)

    def rehearse(self, job: Job, saving: bool = False) -> None:
        if job.settings.plugin:
            from hybrid.networks.rehearsal import rehearse

            rehearse(job.settings, job.bags.features, job.task)

    def seconds(self, settings: Settings, size: DataSize) -> float:
        fits = FOLDS if _is_tempered(settings) else 1  # the folds cost as much as FOLDS − 1 fits
        return fits * costs.seconds(settings, self.objective.has_vae, size)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        own = costs.stacked_bytes(settings, self.objective.has_vae, size)
        return own + 12 * size.working_values

    def plugin_in(self, values: Mapping[str, Any]) -> Plugin | None:
        network = _plugin_named("network", values, list(BUILT_IN_NETWORKS))
        if values.get("network") == ABMIL:
            return None
        return network or _plugin_named("pooling", values, poolings.names())

    def defaults(self, network: str | None = None) -> dict[str, Any]:
        defaults = super().defaults()
        network = network or defaults["network"]
        read = {key: value for key, value in defaults.items() if key not in unread_by(network)}
        return read | PRESETS.get(network, {})

    def settings(self, **values: Any) -> Settings:
        if "epochs" in values:  # whoever asks for five passes should get five
            values.setdefault("min_steps", 0)
        return super().settings(**values)

    def idle(self, values: Mapping[str, Any]) -> dict[str, str]:
        idle, full = {}, self.defaults(values.get("network")) | dict(values)
        for key, replaced_by in (("steps", "epochs"), ("batch_instances", "batch_bags")):
            if full[replaced_by]:
                idle[key] = f"{replaced_by} = 0"
        for key, needed in (("patience", "validation_fraction"), ("min_steps", "epochs")):
            if not full[needed]:
                idle[key] = f"{needed} above 0"
        for key in full.keys() & set(marked(POOLING)) & self.defaults(full["network"]).keys():
            if full[key] != self.defaults()[key]:  # the poolings' signatures need torch
                takers = [name for name in poolings.names() if key in poolings.setting_keys(name)]
                if full["pooling"] not in takers:
                    idle[key] = f"the pooling {' or '.join(takers)}"
        return {key: needed for key, needed in idle.items() if key in values}


class PlainLearner(NetworkLearner):
    """A network with no generative term."""

    objective = Objective

    def card(self, plugin: Plugin | None, network: str | None) -> Card:
        """It is HDGM at α = 1, and its rows say so."""
        card = super().card(plugin, network)
        return card.model_copy(update={"defaults": {"alpha": 1.0} | card.defaults})


def _is_tempered(settings: Settings) -> bool:
    return bool(settings["calibration"] == "temperature")


def _plugin_named(kind: Kind, values: Mapping[str, Any], built_in: list[str]) -> Plugin | None:
    if kind not in values or values[kind] in built_in:
        return None
    if plugin := catalogue.find(kind, values[kind]):
        return plugin
    raise catalogue.unknown(kind, kind, values[kind], built_in)
