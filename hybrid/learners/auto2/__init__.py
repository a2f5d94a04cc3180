"""`auto2`: several kinds of model, which held-out training bags choose among and blend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from hybrid.learners.auto2 import members
from hybrid.learners.auto2.weighing import blend_of
from hybrid.learners.calibration import FOLDS, Validated, check_calibration
from hybrid.learners.classic.linear import LINEAR, BagLinear
from hybrid.learners.classic.trees import TREES, BagTrees
from hybrid.learners.in_memory import sample_size
from hybrid.notices import notify
from hybrid.progress import tracked
from hybrid.samples.levels import is_nested
from hybrid.samples.limits import UNLIMITED
from hybrid.samples.nodes import Node
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SampleOptions, SharingOptions
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.training.viewed import ViewKind


class Auto2(Learner):
    name = "auto2"
    about = (
        "A blend of networks, extra trees, a linear model and support vector machines. Held-out "
        "training bags decide which of them stay, and how much each weighs."
    )
    option_groups = (SharingOptions, SampleOptions, LabelOptions)
    diagnostics: ClassVar = {"members": str, "sampled_instances": float}
    suits_tables = True
    shared_work = frozenset([LINEAR, TREES])

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        # Copies, because a job that shares the model sets a threshold of its own.
        return [
            replace(self.validated(j, compute).model) for j in tracked("Training", jobs, len(jobs))
        ]

    def validated(self, job: Job, compute: Compute) -> Validated:
        def fit() -> Validated:
            sized = members.with_sample_size(job)
            return blend_of(members.fit_members(sized, compute), sized, sample_size(sized))

        return job.once(
            (self.name, job.settings["keep_instances"], job.settings["max_instances"]), fit
        )

    def views(self, settings: Settings, node: Node) -> tuple[ViewKind, ...]:
        return ("instances", "summaries") if is_nested(node) else ("instances",)

    def check_job(self, job: Job) -> None:
        check_calibration(job)
        most = sample_size(members.with_sample_size(job))
        if most and not job.settings["max_instances"]:
            notify(
                f"Some of auto2's members need their bags in memory, so they see {most:,} evenly "
                "spaced instances of each. The setting max_instances changes that. Its abmil, "
                "trees and linear model use whole bags.",
                is_caution=True,
            )

    def uses_device(self, settings: Settings) -> bool:
        return True

    def needs_instances(self, settings: Settings) -> bool:
        return bool(settings["keep_instances"])

    def seconds(self, settings: Settings, size: DataSize) -> float:
        held = _sampled(settings, size)
        fold, held_fold = (whole.of_share(1 - 1 / FOLDS) for whole in (size, held))
        networks = sum(
            network.learner.seconds(members.for_short_bags(network, fold), fold)
            if name == "abmil"
            else network.learner.seconds(members.in_batches(network, held_fold), held_fold)
            for name, network in members.networks_for(size.task).items()
        )
        others = [BagLinear(), *[BagTrees()] * size.task.has_classic_methods]
        machines = super().seconds(settings, held) * size.task.has_classic_methods
        return FOLDS * networks + sum(o.seconds(o.settings(), size) for o in others) + machines

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        attention = members.ATTENTION.learner.peak_bytes(members.ATTENTION, size)
        return attention + super().peak_bytes(settings, _sampled(settings, size))


def _sampled(settings: Settings, size: DataSize) -> DataSize:
    fitting = max(members.SAMPLE_VALUES // (size.features * size.bags), members.LEAST_SAMPLE)
    most = settings["max_instances"] or (0 if size.footprint.most_dense < UNLIMITED else fitting)
    return size.sampled(most)
