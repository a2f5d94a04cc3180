"""Train on samples that are more than flat bags: a model for each input, and a stack of those.

Covariates copied onto every instance drown among the features, and a network that is trained on
both overfits the bags. So each input gets a model of its own, and their predictions for held-out
training bags say how much each weighs. An input that tells nothing then weighs next to nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from hybrid.errors import InputError
from hybrid.learners.calibration import (
    FOLDS,
    Validated,
    Validating,
    calibrated_blend,
    gain_of,
    held_out_of,
    mean_threshold,
    validated,
)
from hybrid.learners.classic.linear import BagLinear
from hybrid.samples.inputs import COVARIATES, inputs_of, used
from hybrid.training.job import Compute, Job
from hybrid.training.learner import Learner, fit_pack, set_threshold, sharing
from hybrid.training.model import Model
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.training.viewed import View, Viewed


def fit_samples(jobs: Sequence[Job], compute: Compute | None = None) -> list[Model]:
    """Train every job on the inputs that its setting `use` picks."""
    compute, views = compute or Compute(), list(map(_views_of, jobs))
    flat = list(map(_flat_jobs, jobs, views))
    shared = iter(sharing([job.visible() for parts in flat for job in parts]))
    flat = [[next(shared) for _ in parts] for parts in flat]

    alone = iter(fit_pack([parts[0] for parts in flat if len(parts) == 1], compute))
    models: list[Model] = []
    for job, of_job, parts in zip(jobs, views, flat, strict=True):
        if len(parts) > 1:
            models.append(_stack(job.visible(), of_job, parts, compute))
        else:
            models.append(Viewed.of(of_job[0], next(alone)) if of_job else next(alone))
    return models


def flat_jobs(job: Job) -> list[Job]:
    """List the jobs that `fit_samples` would train for this one, so that they can be checked."""
    return _flat_jobs(job, _views_of(job))


def _views_of(job: Job) -> list[View]:
    """A job on flat bags needs none, and neither does one that passes its samples on."""
    inputs = inputs_of(job.source)
    names = used(job.settings["use"], inputs)
    of_bags = [name for name in names if name != COVARIATES]
    if of_bags and (
        wanted := _learner(job).context_wanted(job.settings, job.bags.features, job.outputs)
    ):
        if wanted.get("covariates") and COVARIATES not in inputs:
            raise InputError(
                f"{job.settings.plugin} needs covariates, and the data has none. Name their "
                "columns with `covariates`, or give that parameter of forward a default."
            )
        each = (View.fitted(job.visible(), name, "instances") for name in of_bags)
        beside = [view.with_context(job.visible(), wanted, COVARIATES in names) for view in each]
        if COVARIATES in names and "covariates" not in wanted:
            beside.append(View.fitted(job.visible(), COVARIATES, "instances"))
        return beside
    if job.samples is None:
        return []
    kinds = [
        (name, kind) for name in names for kind in _learner(job).views(job.settings, inputs[name])
    ]
    return [View.fitted(job.visible(), name, kind) for name, kind in kinds]


def _learner(job: Job) -> Learner:
    return cast(Learner, job.settings.learner)


def _flat_jobs(job: Job, views: list[View]) -> list[Job]:
    flat = [view.flat_job(job.visible()) for view in views]
    return [
        replace(part, settings=settings_for(part.settings, view.input))
        for view, part in zip(views, flat, strict=True)
    ] or [job]


def settings_for(settings: Settings, name: str) -> Settings:
    """Return what trains on that input. Covariates have nothing for a network to pool."""
    if name != COVARIATES or settings.learner.suits_tables:
        return settings
    return BagLinear().settings(class_weight=settings["class_weight"])


def seconds(settings: Settings, sizes: Mapping[str, DataSize]) -> float:
    """Estimate a trial's time on one core, from the size of each input."""
    names = used(settings["use"], sizes)
    each = {name: settings_for(settings, name) for name in names}
    return sum(
        part.learner.seconds(part, sizes[name])
        * (FOLDS if len(names) > 1 and not isinstance(part.learner, Validating) else 1)
        for name, part in each.items()
    )


def _stack(job: Job, views: list[View], jobs: list[Job], compute: Compute) -> Model:
    each, seconds = [], 0.0
    for flat in jobs:
        started = flat.clock()
        each.append(validated(flat, compute))
        seconds += flat.clock() - started
    parts = [_centred(view, part, job) for view, part in zip(views, each, strict=True)]
    job = replace(job, rows=job.labelled_rows)
    stack = calibrated_blend(parts, job, np.array([gain_of(part.held_out, job) for part in parts]))
    stack.threshold = mean_threshold(held_out_of(stack, parts, job), job)
    for part in reversed(each):  # the leading input has the say
        stack.diagnostics |= part.model.diagnostics
    set_threshold(stack, job)
    stack.seconds = seconds
    return stack


def _centred(view: View, part: Validated, job: Job) -> Validated:
    """Put the model behind its view, with its usual outputs, from which `explain` measures."""
    viewed, held_out = Viewed.of(view, part.model), part.held_out[job.labelled_rows]
    held_out = held_out[np.isfinite(held_out).all(axis=1)]
    if job.task.cuts_on_training:  # whose held-out scores were taken from this threshold
        set_threshold(viewed, job)
        viewed.usual = np.full(job.outputs, viewed.threshold)
    else:
        viewed.usual = held_out.mean(axis=0) if len(held_out) else np.zeros(job.outputs)
    return Validated(viewed, part.held_out)


def _coords_wanted(settings: Settings, features: int, outputs: int) -> list[bool]:
    every = (
        cast(Learner, s.learner).context_wanted(s, features, outputs)
        for s in (settings, *settings.candidates)
    )
    return [wanted["coords"] for wanted in every if "coords" in wanted]


def needs_coords(settings: Settings, features: int, outputs: int) -> bool:
    return any(_coords_wanted(settings, features, outputs))


def takes_coords(settings: Settings, features: int, outputs: int) -> bool:
    return bool(_coords_wanted(settings, features, outputs))
