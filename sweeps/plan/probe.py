"""How long a trial takes on this machine, from a timed trial on less of the data."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba.core.event import install_timer

from hybrid.learners import fusion
from hybrid.numerics import first_of_each
from hybrid.reading.dataset import Dataset
from hybrid.samples.inputs import MAIN
from hybrid.samples.limits import Footprint
from hybrid.seeds import stream
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from hybrid.training.parallel import one_thread
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from hybrid.types import Array

_FEWEST_BAGS = 20  # of each class
_STEPS = (300, 100, 30)


class _Trial(NamedTuple):
    settings: Settings
    bags: Array
    most: int  # instances of each


class Probe:
    def __init__(self, data: Dataset, training: Array, allowed: float, network: Settings) -> None:
        """Trials train on bags like `training`. A probe should take about `allowed` seconds."""
        self.data, self.allowed = data, allowed
        known = training[data.task.known(data.labels[training])]
        self.training = stream("probe").permutation(known)
        self._factors: dict[object, float] = {}
        self.slowness = self._factor(network)  # of this machine, against the estimates

    def seconds(self, settings: Settings) -> float:
        """The leading input is timed, and any others follow from their estimates."""
        of_lead = self._factor(settings) * self._estimate(self._whole(settings), is_copy=False)
        sizes = {n: DataSize.of(bags, self.data.task) for n, bags in self.data.inputs.items()}
        return (
            of_lead
            * fusion.seconds(settings, sizes)
            / settings.learner.seconds(settings, sizes[MAIN])
        )

    def _whole(self, settings: Settings) -> _Trial:
        return _Trial(settings, self.training, int(self.data.bags.sizes.max()))

    def _factor(self, settings: Settings) -> float:
        """Find how many times its estimate a method really takes."""
        if (kind := (settings.method, settings.plugin)) not in self._factors:
            for trial in self._ever_smaller(self._whole(settings)):
                if (estimate := self._estimate(trial)) <= self.allowed:
                    break
            if "steps" in settings.values:
                self._timed(trial._replace(settings=_with_steps(settings, 1)))  # loads the code
            self._factors[kind] = self._timed(trial) / estimate
        return self._factors[kind]

    def _ever_smaller(self, trial: _Trial) -> Iterator[_Trial]:
        """Take fewer steps, then fewer bags, and then fewer instances."""
        yield trial
        for steps in _STEPS if "steps" in trial.settings.values else ():
            yield (trial := trial._replace(settings=_with_steps(trial.settings, steps)))
        task, count = self.data.task, len(self.training)
        classes = task.strata(self.data.labels[self.training]) * task.targets_are_classes
        while count > _FEWEST_BAGS:
            count = max(count * 2 // 3, _FEWEST_BAGS)
            yield (trial := trial._replace(bags=self.training[first_of_each(classes, count)]))
        while trial.most > _FEWEST_BAGS:
            yield (trial := trial._replace(most=trial.most // 2))

    def _estimate(self, trial: _Trial, is_copy: bool = True) -> float:
        bags, task = self.data.bags, self.data.task
        instances, facts = (
            int(bags.sizes[trial.bags].clip(max=trial.most).sum()),
            bags.numbers.facts(),
        )
        nonzeros = facts["nonzeros"] and facts["nonzeros"] * instances // len(bags.child)
        footprint = Footprint.of(
            instances, bags.features, facts["on_disk"] and not is_copy, nonzeros
        )
        size = DataSize(instances, bags.features, task.outputs, len(trial.bags), footprint, task)
        return trial.settings.learner.seconds(trial.settings, size)

    def _timed(self, trial: _Trial) -> float:
        import sklearn.ensemble  # noqa: F401 (which a worker loads only once)

        data, bags = self.data, np.sort(trial.bags)
        copy = data.bags.thinned(bags, trial.most)
        job = Job(trial.settings, copy, data.labels[bags], np.arange(len(bags)), data.task)
        job = job if data.groups is None else replace(job, groups=data.groups[bags])
        compiling: list[float] = []
        with one_thread(), install_timer("numba:compiler_lock", compiling.append):
            started = time.perf_counter()
            (logits,) = logits_of(fit_pack([job]), copy)
            data.task.evaluate(np.nan_to_num(logits), job.labels)
            seconds = time.perf_counter() - started
        return seconds - sum(compiling)


def _with_steps(settings: Settings, steps: int) -> Settings:
    return settings.with_values(epochs=0, steps=steps)
