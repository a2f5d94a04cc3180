"""What the methods that train a network share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from hybrid.engines import costs
from hybrid.engines.batching import Batching
from hybrid.engines.choice import engine_for
from hybrid.engines.engine import Work
from hybrid.engines.model import Network
from hybrid.errors import InputError
from hybrid.learners.calibration import (
    FOLDS,
    check_calibration,
    fitted_temperature,
    fold_fits,
)
from hybrid.learners.plugins import catalogue
from hybrid.networks import architectures, poolings
from hybrid.networks.objectives import Objective
from hybrid.networks.options import (
    DEFAULT_NETWORK,
    ArchitectureOptions,
    BatchOptions,
    NetworkOptions,
    PoolingOptions,
)
from hybrid.notices import notify
from hybrid.options import Options
from hybrid.samples.levels import is_nested
from hybrid.samples.nodes import Node
from hybrid.tasks.task import OWN_LOSS, Task
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SampleOptions
from hybrid.training.model import Model, logits_of
from hybrid.training.plugin import Kind, Plugin
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.training.stored import TERM, TERM_CHECKSUM, MethodInfo
from hybrid.training.viewed import ViewKind

NO_TERM = "none"
_INFOS: dict[str, MethodInfo] = {}
_TRAINING_OPTIONS = (NetworkOptions, BatchOptions, SampleOptions, LabelOptions)


class NetworkLearner(Learner):
    """Trains any architecture under its `objective`. Its `option_groups` are the objective's."""

    objective: ClassVar[type[Objective]]
    option_groups: ClassVar[tuple[type[Options], ...]] = ()
    diagnostics: ClassVar = {"steps_trained": float, "fitted_temperature": float}

    def architecture(self, network: str | None) -> architectures.Architecture:
        """Return the architecture that it trains if the setting `network` has this value."""
        is_plugin = ("network", str(network)) in catalogue.ENTRIES
        return architectures.PLUGIN if is_plugin else architectures.named(network)

    def option_groups_on(self, network: str | None) -> tuple[type[Options], ...]:
        of_architecture = self.architecture(network).option_groups
        return *self.option_groups, ArchitectureOptions, *of_architecture, *_TRAINING_OPTIONS

    @property
    def trainer_key(self) -> Hashable:
        return NetworkLearner

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        from hybrid.engines import trainer  # importing torch takes seconds

        learners: list[Any] = [job.settings.learner for job in jobs]
        models = trainer.fit(jobs, [learner.objective for learner in learners], compute)
        for model, job in zip(models, jobs, strict=True):
            if _is_tempered(job.settings):
                started = job.clock()
                _temper(model, job, compute)
                model.seconds += job.clock() - started
        return models

    def check_task(self, settings: Settings, task: Task) -> None:
        super().check_task(settings, task)
        if settings["loss"] not in (OWN_LOSS, *task.losses):
            remedy = f"Use {' or '.join(task.losses)}" if task.losses else "Remove it"
            raise InputError(f"the loss {settings['loss']} is not one for {task.name}. {remedy}.")
        if _is_tempered(settings) and task.default_loss != "cross_entropy":
            raise InputError(
                f"calibration is for classification, not {task.name}. Remove it, or set method to "
                "auto2, which calibrates itself."
            )

    def views(self, settings: Settings, node: Node) -> tuple[ViewKind, ...]:
        if not architectures.of(settings).reads_trees or not is_nested(node):
            return ("instances",)
        if self.objective.has_vae or settings["max_instances"]:
            raise InputError(
                f"on nested data, the network {settings['network']} takes each sample whole, and "
                "has no instances for a VAE to model or for max_instances to sample. Use it alone "
                "or with hdgm, and without max_instances."
            )
        return ("outline",)

    def uses_device(self, settings: Settings) -> bool:
        return True

    def needs_dense_bags(self, settings: Settings) -> bool:
        """A ragged network only multiplies the instances by its first weights."""
        architecture = architectures.of(settings)
        only_multiplies = architecture.is_ragged and not architecture.reads_trees
        return not only_multiplies or self.objective.has_vae or settings["scaling"] == "rank"

    def check_job(self, job: Job) -> None:
        batching = Batching(job, (job.seed, job.init, 0))
        if batching.has_lone_bags:
            self.objective(job.settings, job.task).check_lone_bags()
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

            rehearse(job)
        if job.settings.term:
            few = job.settings.with_values(steps=2, epochs=0, ensemble=1, calibration="none")
            (model,) = self.fit([replace(job.visible(), settings=few)], Compute())
            if not np.isfinite(logits_of([model], job.bags, job.rows[:2])[0]).all():
                raise InputError(f"{job.settings.term} gives NaN or infinity, or such a gradient.")

    def context_wanted(self, settings: Settings, features: int, outputs: int) -> dict[str, bool]:
        if settings.plugin is None:
            return {}
        from hybrid.networks.adapters import context_wanted

        return context_wanted(settings, features, outputs)

    def term_in(self, values: Mapping[str, Any]) -> Plugin | None:
        return _plugin_named("term", values.get(TERM) or NO_TERM, [NO_TERM])

    def seconds(self, settings: Settings, size: DataSize) -> float:
        fits = FOLDS if _is_tempered(settings) else 1  # the folds cost as much as FOLDS − 1 fits
        work = Work(settings, size.task.default_loss, is_dense=not size.footprint.is_limited)
        return fits * engine_for(work).cost(settings, self.objective.has_vae, size)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        return costs.member_bytes(settings, self.objective.has_vae, size) + 12 * size.working_values

    def plugin_in(self, values: Mapping[str, Any]) -> Plugin | None:
        network = values.get("network", DEFAULT_NETWORK)
        if plugin := _plugin_named("network", network, architectures.names()):
            return plugin
        if "pooling" in values and "pooling" in self.architecture(network).setting_keys:
            return _plugin_named("pooling", values["pooling"], poolings.names())
        return None

    def defaults(self, network: str | None = None) -> dict[str, Any]:
        return super().defaults(network) | dict(self.architecture(network).preset)

    def info(self, plugin: Plugin | None, network: str | None) -> MethodInfo:
        version = self.version + self.architecture(network).revision
        return super().info(plugin, network).model_copy(update={"version": version})

    def settings(self, **values: Any) -> Settings:
        if "epochs" in values:  # whoever asks for five passes should get five
            values.setdefault("min_steps", 0)
        settings, term = super().settings(**values), self.term_in(values)
        return settings if term is None else _with_term(settings, term, values)

    def idle(self, values: Mapping[str, Any]) -> dict[str, str]:
        defaults = self.defaults(values.get("network"))
        idle, full = {}, defaults | dict(values)
        for key, replaced_by in (("steps", "epochs"), ("batch_instances", "batch_bags")):
            if full[replaced_by]:
                idle[key] = f"{replaced_by} = 0"
        for key, needed in (("patience", "validation_fraction"), ("min_steps", "epochs")):
            if not full[needed]:
                idle[key] = f"{needed} above 0"
        for key in defaults.keys() & PoolingOptions.model_fields.keys() - {"pooling"}:
            if full[key] != defaults[key]:  # the poolings' signatures need torch
                takers = [name for name in poolings.names() if key in poolings.setting_keys(name)]
                if full["pooling"] not in takers:
                    idle[key] = f"the pooling {' or '.join(takers)}"
        return {key: needed for key, needed in idle.items() if key in values}


def _with_term(twin: Settings, term: Plugin, values: Mapping[str, Any]) -> Settings:
    if taken := sorted(twin.values.keys() & set(term.parameters)):
        raise InputError(
            f"{term} has a parameter {taken[0]!r}, but that name is taken by a setting of "
            f"{twin.method} or of its network. Rename the parameter."
        )
    added = {TERM: term.name, TERM_CHECKSUM: term.checksum, **term.arguments(values)}
    weights = (key for key in ("strength", "weight") if isinstance(added.get(key), int | float))
    changes = {
        "defaults": twin.info.defaults | term.defaults,
        "twin": twin.method,
        "term": tuple(added),
        "weight": next(weights, TERM),
        "plugins": twin.info.plugins | {term.name: term.about},
        "parameters": (*twin.info.parameters, *term.parameters),
    }
    return replace(
        twin,
        named=twin.named | added,
        info=_shared(twin.info.model_copy(update=changes)),
        term=term,
    )


def _shared(info: MethodInfo) -> MethodInfo:
    """A store keeps each object once, however many settings have it."""
    return _INFOS.setdefault(info.model_dump_json(), info)


def _is_tempered(settings: Settings) -> bool:
    return bool(settings["calibration"] == "temperature")


def _temper(model: Model, job: Job, compute: Compute) -> None:
    """Divide the logits by a temperature (Guo and others 2017), fitted on folds of the job."""
    (fit,) = fold_fits(job, job.settings.with_values(calibration="none"), compute)
    temperature = fitted_temperature(fit().held_out, job)
    for network in model.inner_models or [model]:
        assert isinstance(network, Network)
        network.scale /= temperature
    model.diagnostics["fitted_temperature"] = temperature


def _plugin_named(kind: Kind, name: Any, built_in: list[str]) -> Plugin | None:
    if name in built_in and (kind, name) not in catalogue.ENTRIES:
        return None
    if plugin := catalogue.find(kind, name):
        return plugin
    raise catalogue.unknown(kind, kind, name, built_in)
