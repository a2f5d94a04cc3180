"""Nested selection: pick a setting and a threshold by cross-validation inside the training bags."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hybrid import metrics
from hybrid.bags import Array
from hybrid.jobs import Compute, Job, Model, fit_pack
from hybrid.seeds import derive_seed
from hybrid.splits import Split

Outcome = tuple[Array, Array]  # the logits and the labels of one inner split's held-out bags


def fit(jobs: Sequence[Job], compute: Compute) -> list[Model]:
    return [_select(job, compute) for job in jobs]


def rungs(candidates: int, splits: int, halving: int) -> list[tuple[int, int]]:
    """How many candidates run on how many splits, rung by rung. The last rung has every split."""
    schedule = [(candidates, splits)]
    if halving > 1:
        count = 1
        while halving**count < candidates and halving**count <= splits:
            count += 1
        schedule = [
            (math.ceil(candidates / halving**rung), splits // halving ** (count - 1 - rung))
            for rung in range(count)
        ]
    return schedule


def _select(job: Job, compute: Compute) -> Model:
    settings = job.settings
    seeds = (derive_seed("inner", job.seed, repeat) for repeat in range(settings.inner_repeats))
    splits = [split for seed in seeds for split in job.inner_folds(settings.inner_folds, seed)]
    outcomes: list[list[Outcome]] = [[] for _ in settings.candidates]
    ranked = list(range(len(settings.candidates)))
    for survivors, budget in rungs(len(ranked), len(splits), settings.halving):
        ranked = ranked[:survivors]
        for split in splits[len(outcomes[ranked[0]]) : budget]:
            for number, outcome in zip(ranked, _try(job, ranked, split, compute), strict=True):
                outcomes[number].append(outcome)
        ranked.sort(key=lambda number: _shortfall(outcomes[number]))
    chosen, held_out = settings.candidates[ranked[0]], outcomes[ranked[0]]
    (model,) = fit_pack([replace(job, settings=chosen)], compute)
    model.diagnostics |= {"chosen": chosen.canonical(), "inner_auc": _mean_auc(held_out)}
    if job.classes == 2 and held_out:
        logits, labels = (np.concatenate(side) for side in zip(*held_out, strict=True))
        model.threshold = best_threshold(logits[:, 1] - logits[:, 0], labels == 1)
    return model


def _try(job: Job, numbers: list[int], split: Split, compute: Compute) -> list[Outcome]:
    jobs = [replace(job, settings=job.settings.candidates[n], rows=split.train) for n in numbers]
    bags = job.bags.take(split.test)
    return [(model.logits(bags), job.labels[split.test]) for model in fit_pack(jobs, compute)]


def _mean_auc(outcomes: list[Outcome]) -> float | None:
    areas = [metrics.one_against_rest(metrics.roc_auc, *outcome) for outcome in outcomes]
    defined = [area for area in areas if area is not None]
    return float(np.mean(defined)) if defined else None


def _shortfall(outcomes: list[Outcome]) -> tuple[float, float]:
    """Lower is better: the mean AUC over splits, and between equals the cross-entropy."""
    if not outcomes or not all(np.isfinite(logits).all() for logits, _ in outcomes):
        return math.inf, math.inf
    entropy = float(np.mean([metrics.cross_entropy(*outcome) for outcome in outcomes]))
    return -(_mean_auc(outcomes) or 0.0), entropy


def best_threshold(scores: Array, positive: Array) -> float:
    """The cut with the best balanced accuracy; of equals, the one nearest to zero."""
    levels, true, false = metrics.counts_above(scores, positive)
    if len(levels) < 2 or not true[-1] or not false[-1] or not np.isfinite(levels).all():
        return 0.0
    cuts = (levels[:-1] + levels[1:]) / 2
    gain = (true * false[-1] - false * true[-1])[:-1]
    return float(min(cuts[gain == gain.max()], key=abs))
