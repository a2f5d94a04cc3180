"""A running study as seen from its store alone: how far, how fast, and which settings lead."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from time import sleep, time
from typing import Any

import pandas as pd

from hybrid.errors import DamagedFileError
from hybrid.tasks import TASKS, Metric, task_named, task_of
from hybrid.types import PathLike
from sweeps.console import duration, printable
from sweeps.report.naming import name_all
from sweeps.store.folder import RESULTS, Store
from sweeps.store.manifest import Manifest
from sweeps.store.state import Status, require_manifest, status_from

_COLUMNS = ["trial_id", "status", "seconds", *dict.fromkeys(t.main_metric.column for t in TASKS)]
_RECENT_SECONDS, _RECENT_FILES = 300, 10  # the pace is that of whichever takes in more
_QUIET_SECONDS, _QUIET_GAPS = 120, 10  # a silence is told once it is longer than both
_LEADERS = 3


@dataclass(frozen=True)
class Leader:
    dataset: str
    setting: str
    score: float
    trials: int
    left_out: int  # the data set's settings that have too few trials to be compared
    task: str


@dataclass(frozen=True)
class Snapshot:
    """A snapshot shows a running study at one moment. It prints as `status --watch` does.

    Attributes
    ----------
    status : Status
        The numbers of trials that are `wanted`, `stored` and `left`, and any `failures`.
    metric : Metric
        The first data set's main metric. Each data set's leaders are ranked by its own task's.
    leaders : list of Leader
        Up to three settings for each data set, best first. Each has its `dataset`, its `setting`'s
        name, and its mean test `score` over the `trials` splits that all compared settings have.
    trials_per_minute, seconds_left : float or None
        The recent rate and the time left at that rate, if the study is advancing.
    silent_seconds : float or None
        The time since the last result, if that is unusually long.
    is_over : bool
        Whether each trial is stored or has failed.
    """

    status: Status
    metric: Metric
    leaders: list[Leader]
    trials_per_minute: float | None = None
    seconds_left: float | None = None
    silent_seconds: float | None = None

    @property
    def is_over(self) -> bool:
        return sum(failure["trials"] for failure in self.status.failures) >= self.status.left

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in asdict(self).items() if key != "status"}
        return self.status.to_json() | fields | {"metric": self.metric.key}

    def __str__(self) -> str:
        pace = [f"{self.status.stored * 100 // self.status.wanted}% of the trials are stored."]
        if self.trials_per_minute:
            pace.append(f"The rate is {float(f'{self.trials_per_minute:.3g}'):,g} trials a minute.")
        if self.seconds_left:
            pace.append(f"About {duration(self.seconds_left)} are left.")
        if self.silent_seconds:
            pace.append(f"Nothing has arrived for {duration(self.silent_seconds)}: check the run.")
        lines = [" ".join(pace)]
        metrics = [task_named(leader.task, ()).main_metric for leader in self.leaders]
        if headings := " or ".join(dict.fromkeys(metric.heading for metric in metrics)):
            lines.append(
                f"Leading so far by mean test {headings} (this is no verdict, and no reason to "
                "stop):"
            )
        for leader, metric in zip(self.leaders, metrics, strict=True):
            score = metric.show(leader.score)
            lines.append(f"  {leader.dataset}: {score}  {leader.setting} (n={leader.trials})")
        behind = {leader.dataset: leader.left_out for leader in self.leaders if leader.left_out}
        for dataset, count in behind.items():
            lines.append(f"  {dataset}: {count} more have too few trials to compare")
        return "\n".join([str(self.status), *map(printable, lines)])


class Watch:
    """A watch reads each file of a store once, so that looking again costs little, on S3 too."""

    def __init__(self, out: PathLike, clock: Callable[[], float] = time) -> None:
        self.store, self.clock = Store(out), clock
        self.files: dict[tuple[str, float], pd.DataFrame | None] = {}  # None if it is damaged

    def look(self) -> Snapshot:
        manifest = require_manifest(self.store)
        wanted = _wanted(manifest)
        rows = wanted.merge(self._rows(), on="trial_id")
        damaged = [f"{RESULTS}/{name}" for (name, _), table in self.files.items() if table is None]
        status = status_from(self.store, manifest, rows["status"].tolist(), sorted(damaged))
        metric = task_of(next(iter(manifest.datasets.values()))).main_metric
        pace = {} if status.complete else self._pace(rows, wanted)
        return Snapshot(status, metric, _leaders(rows, manifest), **pace)

    def _rows(self) -> pd.DataFrame:
        present = self.store.written().items()
        self.files = {
            key: self.files[key] if key in self.files else self._read(*key) for key in present
        }
        tables = [table for table in self.files.values() if table is not None and len(table)]
        rows = pd.concat(tables) if tables else pd.DataFrame({"trial_id": pd.Series(dtype=str)})
        return rows.reindex(columns=[*_COLUMNS, "written"]).drop_duplicates("trial_id")

    def _read(self, name: str, written: float) -> pd.DataFrame | None:
        try:
            table = self.store.read(name, _COLUMNS)
        except DamagedFileError:
            return None
        return pd.DataFrame() if table is None else table.to_pandas().assign(written=written)

    def _pace(self, rows: pd.DataFrame, wanted: pd.DataFrame) -> dict[str, float]:
        """Measure the pace of the latest run alone, which wrote study.json as it began."""
        began, now = self.store.written("")["study.json"], self.clock()
        times = sorted(set(rows["written"][rows["written"] >= began]))
        recent = [
            t for t in times if t > times[-1] - _RECENT_SECONDS or t in times[-_RECENT_FILES:]
        ]
        first, last = (recent[0], recent[-1]) if recent else (began, began)
        span, silence = last - first, now - last
        if silence > max(_QUIET_SECONDS, _QUIET_GAPS * span / max(len(recent) - 1, 1)):
            return {"silent_seconds": silence}
        if not span:
            return {}
        gained = rows[rows["written"] > first]
        # Trials differ in length a hundredfold, so each counts as long as those most like it took.
        missing = wanted[~wanted["trial_id"].isin(rows["trial_id"])]
        seconds = pd.Series(float("nan"), missing.index)
        for like in ("cell", "dataset"):
            seconds = seconds.fillna(missing[like].map(rows.groupby(like)["seconds"].mean()))
        work = seconds.fillna(gained["seconds"].mean()).sum()
        return {
            "trials_per_minute": 60 * len(gained) / span,
            "seconds_left": float(work * span / gained["seconds"].sum()),
        }


def _wanted(manifest: Manifest) -> pd.DataFrame:
    rows = [(t.id, t.cell, manifest.cells[t.cell].dataset, str(t.place)) for t in manifest.trials]
    return pd.DataFrame(rows, columns=["trial_id", "cell", "dataset", "place"])


def _leaders(rows: pd.DataFrame, manifest: Manifest) -> list[Leader]:
    """Rank the settings that are done or half as far as the furthest, on the splits they share.

    As in a report, only those with the most labels are ranked.
    """
    cells, leaders, stored = manifest.cells, [], rows["cell"].value_counts()
    given = {cell.settings.text: cell.name for cell in reversed(cells) if cell.name}
    names = name_all({cell.settings.text: cell.settings for cell in cells}, given)
    for dataset, of_dataset in rows.groupby("dataset", sort=False):
        task = task_of(manifest.datasets[dataset])
        metric = task.main_metric
        if (scored := of_dataset.dropna(subset=metric.column)).empty:
            continue
        shares = {
            number: cell.settings["labelled_fraction"]
            for number, cell in enumerate(cells)
            if cell.dataset == dataset
        }
        most = scored["cell"].map(shares).max()
        rivals = [number for number, share in shares.items() if share == most]
        scores = (
            scored[scored["cell"].isin(rivals)]
            .pivot(index="place", columns="cell", values=metric.column)
            .astype(float)
        )
        counts = scores.count().sort_values(ascending=False, kind="stable")
        is_shared = pd.Series(True, scores.index)
        compared: list[int] = []
        for cell in counts.index:
            is_done = stored[cell] == len(manifest.places(cells[cell]))
            least = 1 if is_done else min(counts.max() / 2, is_shared.sum())
            if (kept := is_shared & scores[cell].notna()).sum() >= least:
                is_shared, compared = kept, [*compared, cell]
        shared = scores.loc[is_shared, compared]
        means = shared.mean().sort_values(ascending=metric.sign < 0, kind="stable")
        left_out = len(rivals) - len(compared)
        leaders += [
            Leader(
                dataset,
                names[cells[cell].settings.text],
                float(score),
                len(shared),
                left_out,
                task.name,
            )
            for cell, score in means.head(_LEADERS).items()
        ]
    return leaders


def watch(out: PathLike, every: float = 10) -> Iterator[Snapshot]:
    """Follow a running study through its store, until each trial is stored or has failed.

    Parameters
    ----------
    out : str or path
        The store: a folder, or an address such as ``s3://bucket/prefix``.
    every : float, default 10
        The pause between two looks, in seconds.

    Yields
    ------
    Snapshot
        The study's `status`, its `leaders`, its `trials_per_minute` and the `seconds_left`.
    """
    watcher = Watch(out)
    while True:
        yield (snapshot := watcher.look())
        if snapshot.is_over:
            return
        sleep(every)
