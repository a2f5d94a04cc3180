"""What learns. A learner owns its options; grid keys, arguments and columns follow from them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Literal, cast

from pydantic import Field, field_validator

from hybrid.errors import InputError
from hybrid.options import Options, whole
from hybrid.progress import tracked
from hybrid.samples.inputs import ALL, in_order
from hybrid.samples.nodes import Node
from hybrid.tasks import Task
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model, logits_of
from hybrid.training.plugin import Plugin
from hybrid.training.settings import Settings
from hybrid.training.size import FLOPS, DataSize
from hybrid.training.stored import PLUGIN_CHECKSUM, MethodInfo
from hybrid.training.viewed import ViewKind


class LabelOptions(Options):
    """What every method is shown of the data."""

    use: str = Field(
        ALL,
        pattern=r"^[^+]+(\+[^+]+)*$",
        description='names of inputs joined by +, such as "bags+covariates"',
        title='The [inputs](inputs.md) to train on, joined by `+`, such as `"bags+covariates"`.',
    )
    labelled_fraction: float = Field(
        1.0,
        gt=0,
        le=1,
        description="a number above 0 and up to 1",
        title="The share of each class's training labels that stay visible.",
    )
    class_weight: Literal["none", "balanced"] = Field(
        "none",
        description="none or balanced",
        title='With `"balanced"`, every class weighs the same in the loss.',
    )

    @field_validator("use")
    @classmethod
    def _in_one_spelling(cls, use: str) -> str:
        return "+".join(in_order(name.strip() for name in use.split("+")))


class SampleOptions(Options):
    max_instances: int = whole(
        0,
        0,
        10**9,
        "The most instances to use from each bag. A network draws them anew at each step, and "
        "predicts from the whole bag. Other methods take an even sample, in prediction too, if "
        "any training bag is longer than this. 0 sets no limit.",
    )


class SharingOptions(Options):
    keep_instances: bool = Field(
        False,
        description="true or false",
        title="Whether a saved model may [hold training instances](models.md#sharing-a-model).",
    )


class Learner(ABC):
    """A subclass with a `name`, in any file under hybrid/learners, is a built-in method."""

    name: str
    title: str = ""  # in reports; the default is the name
    about: str  # one sentence, for reports and the manual
    # Part of its trials' ids. Raise it when the same settings would train another model.
    version: ClassVar[int] = 1
    option_groups: ClassVar[tuple[type[Options], ...]] = (LabelOptions,)
    diagnostics: ClassVar[dict[str, type]] = {}  # result columns that its models fill
    uses_unlabelled: ClassVar[bool] = False
    suits_tables: ClassVar[bool] = False  # if not, covariates beside bags get a linear model
    # Names of the work that it leaves in `Job.shared`, and takes from there.
    shared_work: ClassVar[frozenset[str]] = frozenset()
    term_weight: ClassVar[str | None] = None  # the setting that weighs its generative term

    def twin(self, network: str | None = None) -> "Learner | None":
        """Return the same method without the generative term, on that network."""
        return None

    @property
    def trainer_key(self) -> Hashable:
        """Learners with equal keys can train each other's jobs, and so share the work."""
        return self

    @abstractmethod
    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        """Train a model for each job. It must be the one that its job would give alone."""

    def seconds(self, settings: Settings, size: DataSize) -> float:
        """Estimate how long one trial takes on one core. Estimates only size the packs."""
        compared = size.instances * min(size.instances, 10_000)
        return 0.3 + 4 * compared * (size.features + 100) / FLOPS

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        """Estimate how much memory one trial needs, beside the interpreter's own."""
        return 16 * size.values

    def rehearse(self, job: Job, saving: bool = False) -> None:  # noqa: B027
        """Try the job's plug-in, if any, so that a fault in it shows before any training."""

    def check_task(self, settings: Settings, task: Task) -> None:
        """Raise InputError if these settings can't learn that task."""
        if settings.values.get("class_weight", "none") != "none" and not task.has_classes:
            raise InputError(f"{task.name} has no classes to weigh. Remove class_weight.")

    def views(self, settings: Settings, node: Node) -> tuple[ViewKind, ...]:
        """Name the views of an input that it trains on. With none, it gets the samples whole."""
        return ("instances",)

    def uses_device(self, settings: Settings) -> bool:
        """Tell whether it trains anything on the `Compute`'s device."""
        return False

    def needs_dense_bags(self, settings: Settings) -> bool:
        """Tell whether each of its batches of sparse bags must be made dense."""
        return False

    def needs_instances(self, settings: Settings) -> bool:
        """Tell whether it is sure that its models will hold training instances."""
        return False

    def check_job(self, job: Job) -> None:  # noqa: B027
        """Give notice of what limits the job's model. Raise InputError if it makes no sense."""

    def plugin_in(self, values: Mapping[str, Any]) -> Plugin | None:
        """Return the plug-in that these values name."""
        return None

    def term_in(self, values: Mapping[str, Any]) -> Plugin | None:
        """Return the user's term that these values name, if it takes one."""
        return None

    def context_wanted(self, settings: Settings, features: int, outputs: int) -> dict[str, bool]:
        """Say which of coords and covariates it takes with the bags, and if it must have them."""
        return {}

    def option_groups_on(self, network: str | None) -> tuple[type[Options], ...]:
        """Return the options that it reads if the setting `network` has this value."""
        return self.option_groups

    def defaults(self, network: str | None = None) -> dict[str, Any]:
        """Return the default of each setting that it reads on that network."""
        groups = self.option_groups_on(network)
        return {key: value for group in groups for key, value in group.defaults().items()}

    def idle(self, values: Mapping[str, Any]) -> dict[str, str]:
        """Find those of `values` that the others leave with no effect, and what each would need."""
        return {}

    def settings(self, **values: Any) -> Settings:
        """Validate, and name every setting. Equal models get equal settings."""
        plugin, network = self.plugin_in(values), values.get("network")
        defaults = self.defaults(network)
        named = {"method": self.name, **defaults}
        for group in self.option_groups_on(network):
            given = {key: values[key] for key in group.model_fields if key in values}
            named |= group.parse(given).model_dump(exclude_unset=True)
        named |= {key: defaults[key] for key in self.idle(named)}
        info = _info(self, plugin, network)
        if plugin:
            named |= plugin.arguments(values) | {PLUGIN_CHECKSUM: plugin.checksum}
        return Settings(named, info, self, plugin)

    def info(self, plugin: Plugin | None, network: str | None) -> MethodInfo:
        defaults, twin = self.defaults(network), self.twin(network)
        parameters = plugin.defaults if plugin else {}
        if plugin and (taken := sorted(defaults.keys() & parameters.keys())):
            raise InputError(
                f"{plugin} has a parameter {taken[0]!r}, but that name is taken by a setting of "
                f"{self.name}. Rename the parameter."
            )
        of_twin = twin.defaults(network) if twin else defaults
        return MethodInfo(
            title=self.title or self.name,
            about=self.about,
            version=self.version,
            defaults=defaults | parameters,
            twin=twin.name if twin else None,
            term=tuple(key for key in defaults if key not in of_twin),
            weight=self.term_weight,
            parameters=tuple(parameters),
            plugins={plugin.name: plugin.about} if plugin else {},
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.name)


@lru_cache(maxsize=256)
def _info(learner: Learner, plugin: Plugin | None, network: str | None) -> MethodInfo:
    return learner.info(plugin, network)


def fit_pack(jobs: Sequence[Job], compute: Compute | None = None) -> list[Model]:
    """Train every job on its flat bags. Every method is trained through this function."""
    learners = [cast(Learner, job.settings.learner) for job in jobs]
    by_trainer = defaultdict(list)
    for number, learner in enumerate(learners):
        by_trainer[learner.trainer_key].append(number)
    models: dict[int, Model] = {}
    visible = sharing([job.visible() for job in jobs])
    for numbers in by_trainer.values():
        learner = learners[numbers[0]]
        fitted = _timed(learner, [visible[n] for n in numbers], compute or Compute())
        models.update(zip(numbers, fitted, strict=True))
    for number, job in enumerate(jobs):
        set_threshold(models[number], job)
    return [models[number] for number in range(len(jobs))]


def _timed(learner: Learner, jobs: list[Job], compute: Compute) -> list[Model]:
    """A learner that trains several jobs at once times them itself."""
    if learner.trainer_key is not learner:
        return learner.fit(jobs, compute)
    models = []
    for job in tracked("Training", jobs, len(jobs)):
        started = job.clock()
        (model,) = learner.fit([job], compute)
        model.seconds = job.clock() - started
        models.append(model)
    return models


def set_threshold(model: Model, job: Job) -> None:
    """Fit it on the job's validation bags, or on its training bags if the task wants that."""
    if len(rows := job.labelled_rows if job.task.cuts_on_training else job.validation):
        (outputs,) = logits_of([model], job.source, rows)
        model.threshold = job.task.threshold([(outputs, job.labels[rows])])


def sharing(jobs: list[Job]) -> list[Job]:
    """Let the jobs on the same training bags share what more than one of them would work out."""
    sharers = defaultdict(list)
    for number, job in enumerate(jobs):
        if job.settings.learner.shared_work and job.shared is None:
            sharers[job.identity].append(number)
    for numbers in sharers.values():
        shared: dict[Hashable, Any] = {}
        for number in numbers if len(numbers) > 1 else ():
            jobs[number] = replace(jobs[number], shared=shared)
    return jobs
