"""Trials → packs. Packs follow from the study alone, never from the number of workers."""

from collections.abc import Container
from dataclasses import dataclass

from hybrid import costs
from hybrid.settings import Settings
from sweeps.manifest import Manifest, Trial

MOST_TRIALS = 256
_WANTED_PACKS = 64  # so that a small study still spreads over a cluster
_SECONDS = (0.3, 10.0)  # shorter packs are mostly dispatch; longer ones lose too much in a fault
_GPU_SPEEDUP = 100
_WORKER_BYTES = 500 * 2**20


@dataclass(frozen=True)
class Pack:
    dataset: str
    trials: tuple[Trial, ...]
    settings: dict[int, Settings]  # by cell
    seconds: float  # estimated, on one core
    memory: int  # estimated, in bytes


def plan_packs(
    manifest: Manifest, stored: Container[str], size: int | None = None, gpu: bool = False
) -> list[Pack]:
    """The packs that hold missing trials, longest first.

    They are cut from all of the study's trials, so a resumed run meets the same packs again.
    """
    shapes = {
        name: (data["instances"], data["features"], len(data["classes"]))
        for name, data in manifest.datasets.items()
    }
    seconds = [costs.seconds(cell.settings, *shapes[cell.dataset]) for cell in manifest.cells]
    memory = [costs.peak_bytes(cell.settings, *shapes[cell.dataset]) for cell in manifest.cells]
    total = sum(seconds[trial.cell] for trial in manifest.trials)
    target = min(max(total / _WANTED_PACKS, _SECONDS[0]), _SECONDS[1]) * (
        _GPU_SPEEDUP if gpu else 1
    )

    groups: list[list[Trial]] = []
    open_groups: dict[str, tuple[list[Trial], float]] = {}
    for trial in manifest.trials:
        dataset = manifest.cells[trial.cell].dataset
        group, load = open_groups.get(dataset, ([], 0.0))
        too_long = size is None and load + seconds[trial.cell] > target
        if not group or len(group) == (size or MOST_TRIALS) or too_long:
            group, load = [], 0.0
            groups.append(group)
        group.append(trial)
        open_groups[dataset] = group, load + seconds[trial.cell]

    packs = []
    for group in groups:
        if trials := tuple(trial for trial in group if trial.id not in stored):
            cells = {trial.cell: manifest.cells[trial.cell].settings for trial in trials}
            duration = sum(seconds[trial.cell] for trial in trials)
            needed = _WORKER_BYTES + max(memory[cell] for cell in cells)
            packs.append(
                Pack(manifest.cells[group[0].cell].dataset, trials, cells, duration, needed)
            )
    return sorted(packs, key=lambda pack: -pack.seconds)
