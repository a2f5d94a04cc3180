"""The networks that the engines are tested on, over the awkward bags."""

from dataclasses import replace

import numpy as np

from hybrid.networks import poolings
from hybrid.tasks import Multilabel, Regression, Survival
from hybrid.training.job import Compute
from tests.catalogue import awkward_bags, job_of
from tests.plain import member_for

THESIS_MODELS = [
    {"method": "discriminative"},
    {"method": "discriminative", "xi": 1},
    {"method": "hdgm", "alpha": 0.3, "xi": 7},
    {"method": "hdgm", "alpha": 0.9, "xi": 20, "scaling": "none"},
    {"method": "hybrid_vae", "nu": 10},
    {"method": "hybrid_vae", "nu": 1e4, "weighting": "script"},
    {"method": "separate_vae", "scaling": "none", "beta": 5},
    {"method": "semi_supervised", "nu": 5, "beta": 0.3, "hidden": 5, "latent": 3},
]
_D = {"method": "discriminative"}
_WHOLE_BATCHES = {"batch_bags": 0, "max_instances": 0}
FURTHER_MODELS = [
    *({"pooling": name, "xi": 19, "dropout": 0.2} for name in poolings.names()),
    *({"pooling": name, "xi": 3, "depth": 2, "activation": "relu"} for name in poolings.names()),
    *({"activation": name, "depth": 3} for name in ("tanh", "gelu", "selu")),
    {"pooling": "logsumexp", "pool_power": 100, "activation": "selu"},
    {"pooling": "pnorm", "pool_power": 1},
    {"contrast_bags": 1},
    {"contrast_bags": 5, "alpha": 0.1},
    {"method": "hybrid_vae", "nu": 10, "pooling": "attention", "depth": 2},
    *(
        {"network": "abmil", "xi": 9, "heads": heads, "schedule": "constant", **_WHOLE_BATCHES}
        for heads in (1, 4, 16)
    ),
    *(_D | {"task": "regression", "loss": loss} for loss in Regression.losses),
    *(_D | {"task": "survival", "loss": loss} for loss in Survival.losses),
    _D | {"task": "multilabel"},
]


def _targets(task, unlabelled):
    """With tied times, a time that only the censored have, and labels that are missing."""
    random, count = np.random.default_rng(1), len(unlabelled)
    if task == "regression":
        kind, targets = Regression(), random.normal(50, 9, count)
    elif task == "survival":
        times = random.integers(1, 7, count)
        kind, targets = (
            Survival(),
            np.c_[times, (random.random(count) < 0.7) & (times != 2)].astype(float),
        )
    else:
        kind, targets = Multilabel(("a", "b", "c")), random.choice([0, 0, 1, 1, np.nan], (count, 3))
    targets[unlabelled] = np.nan
    return kind, targets


def member_of(settings, dtype="float64", data=None, weights=None, **keys):
    """`settings` may name a task."""
    settings = dict(settings)
    name = settings.pop("task", None)
    job = replace(job_of(*(data or awkward_bags()), **keys, **settings), weights=weights)
    if name:
        task, labels = _targets(name, job.labels < 0)
        job = replace(job, task=task, labels=labels)
    return member_for(job.visible(), Compute(dtype=dtype))
