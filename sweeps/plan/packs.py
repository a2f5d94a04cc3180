"""Trials → packs. Packs follow from the study alone, never from the number of workers."""

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass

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
_GPU_SPEEDUP = 100
WORKER_BYTES = 500 * 2**20
_CUDA_BYTES = 2 * 2**30  # an allowance for its libraries, on the host


@dataclass(frozen=True)
class Pack:
    dataset: str  # that is trained on
    trials: tuple[Trial, ...]
    cells: dict[int, Cell[Settings]]
    seconds: float  # estimated, on one core
    memory: int  # estimated, in bytes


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
    sizes = {
        name: DataSize(
            data["instances"],
            data["features"],
            task_of(data).outputs,
            data["bags"],
            Footprint.of(data["instances"], data["features"], data["on_disk"], data["nonzeros"]),
            task_of(data),
        )
        for name, data in manifest.datasets.items()
    }
    seconds = [c.settings.learner.seconds(c.settings, sizes[c.dataset]) for c in cells]
    memory = [c.settings.learner.peak_bytes(c.settings, sizes[c.dataset]) for c in cells]
    # A trial on an external set goes with the one whose model it shares.
    sharing: dict[tuple[str, Settings, Place], list[Trial]] = defaultdict(list)
    for trial in manifest.trials:
        cell = cells[trial.cell]
        sharing[manifest.trained_on(cell.dataset), cell.settings, trial.place].append(trial)
    total = sum(seconds[trials[0].cell] for trials in sharing.values())
    target = min(max(total / _WANTED_PACKS, _SECONDS[0]), _SECONDS[1]) * (
        _GPU_SPEEDUP if gpu else 1
    )

    groups: list[list[list[Trial]]] = []
    open_groups: dict[Hashable, tuple[list[list[Trial]], float]] = {}
    for (dataset, _, place), (trial, *external) in sharing.items():
        # The trials of one split go together where they can share what is read.
        shares_reads = sizes[dataset].footprint.reread > 0
        key = (dataset, place) if shares_reads else dataset
        group, load = open_groups.get(key, ([], 0.0))
        may_end = size is None and (not shares_reads or len(group) >= _SHARING)
        too_long = may_end and load + seconds[trial.cell] > target
        if not group or len(group) == (size or MOST_TRIALS) or too_long:
            group, load = [], 0.0
            groups.append(group)
        group.append([trial, *external])
        open_groups[key] = group, load + seconds[trial.cell]

    packs = []
    for group in groups:
        if trials := tuple(trial for shared in group for trial in shared if trial.id not in stored):
            trained = [
                shared[0].cell for shared in group if any(t.id not in stored for t in shared)
            ]
            in_pack = {trial.cell: cells[trial.cell] for trial in trials}
            duration = sum(seconds[cell] for cell in trained)
            needed = WORKER_BYTES + gpu * _CUDA_BYTES + max(memory[cell] for cell in trained)
            packs.append(Pack(cells[trained[0]].dataset, trials, in_pack, duration, needed))
    return sorted(packs, key=lambda pack: -pack.seconds)
