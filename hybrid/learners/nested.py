"""Nested selection: pick a setting and a threshold by cross-validation inside the training bags."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from hybrid.errors import InputError
from hybrid.learners.fusion import fit_samples, flat_jobs
from hybrid.learners.search import Search, check_search
from hybrid.options import Options, whole
from hybrid.progress import tracked
from hybrid.samples.inputs import ALL
from hybrid.samples.nodes import Node
from hybrid.seeds import derive_seed
from hybrid.splits import Split
from hybrid.tasks import TASKS, Task
from hybrid.training.job import Compute, Job
from hybrid.training.learner import LabelOptions, Learner, SharingOptions
from hybrid.training.model import Model, logits_of
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.training.stored import canonical
from hybrid.training.viewed import ViewKind
from hybrid.types import Array

Outcome = tuple[Array, Array]  # the logits and the labels of one inner split's held-out bags
Choice = tuple[Settings, list[Outcome], dict[str, str]]  # with any further diagnostics


class SelectionOptions(Options):
    inner_folds: int = whole(3, 2, 100, "The number of folds inside each training set.")
    inner_repeats: int = whole(1, 1, 100, "How often those folds are drawn.")
    halving: int = whole(
        1,
        1,
        10,
        "Above 1, candidates are dropped in rounds. With 3, each round keeps the best third, and "
        "tries those on three times as many inner splits.",
    )


class SearchOptions(Options):
    tries: int = whole(
        0,
        0,
        10_000,
        "Above 0, Optuna searches the ranges with this many tries in each training set.",
    )


class RangeOptions(Options):
    ranges: str = Field(
        "{}",
        description='a dictionary such as {"xi": {"low": 5, "high": 50}}',
        title="The ranges that are searched. A study takes them from its grid.",
    )

    @field_validator("ranges", mode="before")
    @classmethod
    def _as_text(cls, ranges: Any) -> Any:
        tables = json.loads(ranges) if isinstance(ranges, str) else ranges
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise ValueError("each key needs a dictionary")
        return canonical(tables)


class Nested(Learner):
    name = "nested"
    about = "Picks one of several settings by cross-validation inside each training set."
    option_groups = (SelectionOptions, SearchOptions, RangeOptions, SharingOptions, LabelOptions)
    diagnostics: ClassVar = {
        **{f"inner_{t.main_metric.key}": float for t in TASKS},
        "chosen": str,
        "tried": str,
    }

    def settings(self, **values: Any) -> Settings:
        """Take `candidates`, which are Settings. They do the training, so get the class weights."""
        selection, candidates = super().settings(**values), values.get("candidates")
        if not candidates:
            raise InputError("the method 'nested' needs candidates: a list of settings.")
        named, defaults = dict(selection.named), dict(selection.info.defaults)
        if (weight := named.pop("class_weight")) != defaults.pop("class_weight"):
            candidates = [_with(candidate, class_weight=weight) for candidate in candidates]
        if named["use"] != ALL:
            candidates = [_with(candidate, use=named["use"]) for candidate in candidates]
        check_search(named["tries"], named["ranges"], named["halving"], candidates)
        infos = tuple(candidate.info for candidate in candidates)
        plugins = {name: about for info in infos for name, about in info.plugins.items()}
        return Settings(
            named | {"candidates": [candidate.named for candidate in candidates]},
            selection.info.model_copy(
                update={"defaults": defaults, "candidates": infos, "plugins": plugins}
            ),
            self,
            candidates=tuple(candidates),
        )

    def fit(self, jobs: Sequence[Job], compute: Compute) -> list[Model]:
        return [_select(job, compute) for job in jobs]

    def rehearse(self, job: Job, saving: bool = False) -> None:
        for candidate in job.settings.candidates:
            for flat in flat_jobs(replace(job, settings=candidate)):
                flat.settings.learner.rehearse(flat, saving)

    def check_task(self, settings: Settings, task: Task) -> None:
        for candidate in settings.candidates:
            candidate.learner.check_task(candidate, task)

    def check_job(self, job: Job) -> None:
        for candidate in job.settings.candidates:
            for flat in flat_jobs(replace(job, settings=candidate)):
                flat.settings.learner.check_job(flat)

    def views(self, settings: Settings, node: Node) -> tuple[ViewKind, ...]:
        return ()

    def uses_device(self, settings: Settings) -> bool:
        return any(candidate.learner.uses_device(candidate) for candidate in settings.candidates)

    def needs_instances(self, settings: Settings) -> bool:
        return any(
            candidate.learner.needs_instances(candidate) for candidate in settings.candidates
        )

    def seconds(self, settings: Settings, size: DataSize) -> float:
        rounds = settings["inner_folds"] * settings["inner_repeats"] / settings["halving"]
        candidates = settings.candidates
        rounds *= (settings["tries"] or len(candidates)) / len(candidates)
        return rounds * sum(candidate.learner.seconds(candidate, size) for candidate in candidates)

    def peak_bytes(self, settings: Settings, size: DataSize) -> int:
        return max(
            candidate.learner.peak_bytes(candidate, size) for candidate in settings.candidates
        )


def _with(settings: Settings, **changes: Any) -> Settings:
    values = settings.named | {"candidates": settings.candidates, **changes}
    return settings.learner.settings(**values)


def rungs(candidates: int, splits: int, halving: int) -> list[tuple[int, int]]:
    """Say how many candidates run on how many splits, rung by rung. The last has every split."""
    if halving == 1:
        return [(candidates, splits)]
    count = 1
    while halving**count < candidates and halving**count <= splits:
        count += 1
    return [
        (math.ceil(candidates / halving**rung), splits // halving ** (count - 1 - rung))
        for rung in range(count)
    ]


def _select(job: Job, compute: Compute) -> Model:
    settings = job.settings
    seeds = (derive_seed("inner", job.seed, repeat) for repeat in range(settings["inner_repeats"]))
    splits = [split for seed in seeds for split in job.inner_folds(settings["inner_folds"], seed)]
    chosen, held_out, tried = (_searched if settings["tries"] else _ranked)(job, splits, compute)
    (model,) = fit_samples([replace(job, settings=chosen)], compute)
    main = job.task.main_metric
    model.diagnostics |= {"chosen": chosen.text, **tried}
    model.diagnostics[f"inner_{main.key}"] = _mean(partial(job.task.score, main), held_out)
    model.threshold = job.task.threshold(held_out)
    return model


def _ranked(job: Job, splits: list[Split], compute: Compute) -> Choice:
    settings = job.settings
    outcomes: list[list[Outcome]] = [[] for _ in settings.candidates]
    ranked = list(range(len(settings.candidates)))
    for survivors, budget in rungs(len(ranked), len(splits), settings["halving"]):
        ranked = ranked[:survivors]
        untried = splits[len(outcomes[ranked[0]]) : budget]
        for split in tracked("Selecting", untried, len(untried)):
            for number, outcome in zip(ranked, _try(job, ranked, split, compute), strict=True):
                outcomes[number].append(outcome)
        ranked.sort(key=lambda number: _shortfall(job.task, outcomes[number]))
    return settings.candidates[ranked[0]], outcomes[ranked[0]], {}


def _searched(job: Job, splits: list[Split], compute: Compute) -> Choice:
    settings, outcomes, tried = job.settings, dict[Settings, list[Outcome]](), []
    search = Search(
        settings.candidates, settings["ranges"], derive_seed("search", job.seed, job.init)
    )
    for _ in tracked("Searching", range(settings["tries"]), settings["tries"]):
        candidate, point = search.ask()
        if candidate not in outcomes:
            jobs = [replace(job, settings=candidate, rows=split.train) for split in splits]
            with np.errstate(all="ignore"):
                outcomes[candidate] = [
                    (logits_of([model], job.source, split.test)[0], job.labels[split.test])
                    for model, split in zip(fit_samples(jobs, compute), splits, strict=True)
                ]
        search.tell(shortfall := _shortfall(job.task, outcomes[candidate])[0])
        if math.isfinite(shortfall):
            tried.append({"point": point, "score": -job.task.main_metric.sign * shortfall})
    best = min(outcomes, key=lambda candidate: _shortfall(job.task, outcomes[candidate]))
    return best, outcomes[best], {"tried": json.dumps(tried)}


def _try(job: Job, numbers: list[int], split: Split, compute: Compute) -> list[Outcome]:
    jobs = [replace(job, settings=job.settings.candidates[n], rows=split.train) for n in numbers]
    by_candidate = logits_of(fit_samples(jobs, compute), job.source, split.test)
    return [(logits, job.labels[split.test]) for logits in by_candidate]


def _mean(score_of: Callable[..., float | None], outcomes: list[Outcome]) -> float | None:
    scores = [score_of(*outcome) for outcome in outcomes]
    defined = [score for score in scores if score is not None]
    return float(np.mean(defined)) if defined else None


def _shortfall(task: Task, outcomes: list[Outcome]) -> list[float]:
    """Return a key that sorts the best first: by the mean main metric, and then by the loss."""
    if not outcomes or not all(np.isfinite(logits).all() for logits, _ in outcomes):
        return [math.inf, math.inf]
    main = _mean(partial(task.score, task.main_metric), outcomes) or 0.0
    return [-task.main_metric.sign * main, _mean(task.validation_loss, outcomes) or 0.0]
