"""The packs that the trainer is timed on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybrid import Splits, load_dataset, load_plugins
from hybrid.learners.registry import resolve
from hybrid.networks import poolings
from hybrid.tasks import Multilabel, Regression, Survival, Task
from hybrid.training.job import Job
from hybrid.types import Array

SETS = ("musk1", "fox", "musk2")
STEPS = 1000


class Case(NamedTuple):
    name: str
    settings: dict[str, Any]
    trials: int = 2  # the kernels train one at a time, so more would change nothing
    task: Task | None = None

    def pack(self, dataset: str) -> list[Job]:
        """Trials with seeds of their own, on one split."""
        data = load_dataset(dataset)
        rows = Splits(stratify=False).split(data.labels, 0).train
        settings = resolve({"method": "hdgm", "steps": STEPS, **self.settings})
        job = Job(settings, data.bags, data.labels, rows, data.task)
        if self.task:
            job = replace(job, task=self.task, labels=_made_up_targets(self.task, data.labels))
        return [replace(job, seed=seed) for seed in range(self.trials)]


def _made_up_targets(task: Task, classes: Array) -> Array:
    random = np.random.default_rng(0)
    noisy = classes[:, None] + random.normal(size=(len(classes), task.outputs))
    if isinstance(task, Survival):
        return np.column_stack([np.ceil(50 * np.exp(-noisy)), random.random(len(classes)) < 0.6])
    return (noisy > 0.5).astype(float) if isinstance(task, Multilabel) else noisy[:, 0]


def cases() -> Iterator[Case]:
    yield Case("HDGM, unscaled as in the thesis", {"scaling": "none"})
    yield Case("HDGM", {})
    for pooling in sorted(set(poolings.names()) - {"mean_max"}):
        yield Case(f"Pooling `{pooling}`", {"pooling": pooling})
    yield Case("Depth 2", {"depth": 2})
    for activation in ("relu", "gelu", "selu"):
        yield Case(f"Activation `{activation}`", {"activation": activation})
    yield Case("`contrast_bags` of 16", {"contrast_bags": 16})
    plain = {"method": "discriminative"}
    for task in (Regression(), Survival()):
        for loss in task.losses:
            yield Case(f"{task.name.capitalize()}, `{loss}`", plain | {"loss": loss}, task=task)
    yield Case("Five labels", plain, task=Multilabel(tuple("abcde")))
    vae = {"method": "hybrid_vae", "beta": 1000, "nu": 1e10, "scaling": "none"}
    yield Case("Hybrid VAE, as in the thesis", vae, trials=1)
    load_plugins(Path(__file__).parents[1] / "examples" / "deep_set.py")
    plugin = plain | {"network": "deep_set"}
    yield Case("A plug-in network, one trial", plugin | {"steps": 300}, trials=1)
    yield Case("A plug-in network, a pack of 48", plugin | {"steps": 60}, trials=48)
