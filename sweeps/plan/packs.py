"""Trials → packs. Packs follow from the study alone, never from the number of workers."""

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hybrid.engines.reads import MOST_HELD_BYTES
from hybrid.learners import fusion
from hybrid.samples.inputs import MAIN
from hybrid.samples.limits import Footprint
from hybrid.splits import Place
from hybrid.tasks import task_of
from hybrid.training.settings import Settings
from hybrid.training.size import DataSize
from sweeps.store.manifest import Cell, Manifest, Trial

MOST_TRIALS = 256
_WANTED_PACKS = 64  # so that a small study still spreads over a cluster
_SECONDS = (0.3, 10.0)  # shorter packs are mostly dispatch; longer ones lose too much in a fault
_SHARING = 4  # trials; with more, reading is a small part of the time anyway
# A card is only busy with a large stack. The seconds are those that one core would need.
_MOST_ON_DEVICE, _SECONDS_ON_DEVICE = 2048, 30_000.0
WORKER_BYTES = 500 * 2**20
_DEVICE_BYTES = 2 * 2**30  # an allowance for its libraries, on the host

_Model = list[Trial]  # a trial, and those on external sets that share its model


@dataclass(frozen=True)
class Pack:
    dataset: str  # that is trained on
    trials: tuple[Trial, ...]
    cells: dict[int, Cell[Settings]]
    seconds: float  # estimated, on one core
    memory: int  # estimated, in bytes
    uses_device: bool = False  # other than the CPU


def plan_packs(
    manifest: Manifest,
    cells: Sequence[Cell[Settings]],
    stored: Container[str],
    size: int | None = None,
    gpu: bool = False,
) -> list[Pack]:
    """The packs that hold missing trials, longest first. `cells` are the manifest's, with code.

    They are cut from all of the study's trials, so a resumed run meets the same packs again.
    """
    sizes = {name: _sizes_of(summary) for name, summary in manifest.datasets.items()}
    reread = {name: sum(s.footprint.reread for s in each.values()) for name, each in sizes.items()}
    seconds = [fusion.seconds(cell.settings, sizes[cell.dataset]) for cell in cells]
    memory = [
        max(
            cell.settings.learner.peak_bytes(cell.settings, s) for s in sizes[cell.dataset].values()
        )
        for cell in cells
    ]
    on_device = [gpu and c.settings.learner.uses_device(c.settings) for c in cells]
    units = _units(manifest, cells, on_device)
    if size:  # which the user wants kept
        units = [[model] for unit in units for model in unit]
    total = sum(seconds[model[0].cell] for unit in units for model in unit)
    usual_seconds = min(max(total / _WANTED_PACKS, _SECONDS[0]), _SECONDS[1])

    groups: list[list[_Model]] = []
    open_groups: dict[Hashable, tuple[list[_Model], float]] = {}
    for unit in units:
        first, load_of_unit = unit[0][0], sum(seconds[model[0].cell] for model in unit)
        dataset, uses_device = cells[first.cell].dataset, on_device[first.cell]
        # Trials with the same initialisation take the same samples of bags that are on disk.
        shares_reads = reread[dataset] > 0 and not uses_device
        key = dataset, uses_device, first.place.init if shares_reads else None
        most, target = (
            (_MOST_ON_DEVICE, _SECONDS_ON_DEVICE) if uses_device else (MOST_TRIALS, usual_seconds)
        )
        group, load = open_groups.get(key, ([], 0.0))
        may_end = size is None and (not shares_reads or len(group) >= _SHARING)
        too_long = may_end and load + load_of_unit > target
        if not group or len(group) + len(unit) > (size or most) or too_long:
            group, load = [], 0.0
            groups.append(group)
        group += unit
        open_groups[key] = group, load + load_of_unit

    packs = []
    for group in groups:
        if missing := [model for model in group if any(t.id not in stored for t in model)]:
            trials = tuple(trial for model in missing for trial in model if trial.id not in stored)
            trained = [model[0].cell for model in missing]
            dataset, uses_device = cells[trained[0]].dataset, on_device[trained[0]]
            needed = WORKER_BYTES + uses_device * _DEVICE_BYTES + max(memory[n] for n in trained)
            if len({model[0].place for model in missing}) > 1:
                needed += min(4 * reread[dataset], MOST_HELD_BYTES)
            in_pack = {trial.cell: cells[trial.cell] for trial in trials}
            duration = sum(seconds[cell] for cell in trained)
            packs.append(Pack(dataset, trials, in_pack, duration, needed, uses_device))
    return sorted(packs, key=lambda pack: -pack.seconds)


def _sizes_of(summary: Mapping[str, Any]) -> dict[str, DataSize]:
    """Return each input's size."""
    task, sizes = task_of(summary), {}
    for name, facts in summary.get("inputs", {MAIN: summary}).items():
        instances, features = facts["instances"], facts["features"]
        footprint = Footprint.of(instances, features, facts["on_disk"], facts["nonzeros"])
        sizes[name] = DataSize(instances, features, task.outputs, summary["bags"], footprint, task)
    return sizes


def _units(
    manifest: Manifest, cells: Sequence[Cell[Settings]], on_device: Sequence[bool]
) -> list[list[_Model]]:
    """List the models to train. Those of one split that share work form a unit, and so a pack."""
    models: dict[tuple[str, Settings, Place], _Model] = defaultdict(list)
    for trial in manifest.trials:
        cell = cells[trial.cell]
        models[manifest.trained_on(cell.dataset), cell.settings, trial.place].append(trial)
    units: dict[Hashable, list[_Model]] = defaultdict(list)
    for (dataset, settings, place), model in models.items():
        is_sharing = settings.learner.shared_work and not on_device[model[0].cell]
        units[dataset, place, None if is_sharing else settings].append(model)

    def order(unit: list[_Model]) -> tuple[int, ...]:
        """On disk, one split's trials share the most. Elsewhere, one setting's stack the best."""
        first = unit[0][0]
        is_read = manifest.datasets[cells[first.cell].dataset]["on_disk"]
        return first.place if is_read and not on_device[first.cell] else ()

    return sorted(units.values(), key=order)
