"""A running study as seen from its store alone: how far, how fast, and which settings lead."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from time import sleep, time
from typing import Any

import pandas as pd

from hybrid.tasks import TASKS, Metric, task_of
from sweeps.console import duration, printable
from sweeps.report.naming import name_all
from sweeps.store.folder import RESULTS, Store
from sweeps.store.manifest import Manifest
from sweeps.store.result_file import DamagedFileError
from sweeps.store.state import Status, require_manifest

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


@dataclass(frozen=True)
class Snapshot:
    status: Status
    metric: Metric
    leaders: list[Leader]
    trials_per_minute: float | None = None
    seconds_left: float | None = None
    silent_seconds: float | None = None  # since the last result, if that is unusually long

    @property
    def is_over(self) -> bool:
        return sum(failure["trials"] for failure in self.status.failures) >= self.status.left

    def to_json(self) -> dict[str, Any]:
        own = {key: value for key, value in asdict(self).items() if key != "status"}
        return self.status.to_json() | own | {"metric": self.metric.key}

    def __str__(self) -> str:
        pace = [f"{self.status.stored * 100 // self.status.wanted}% of the trials are stored."]
        if self.trials_per_minute:
            pace.append(f"The rate is {float(f'{self.trials_per_minute:.3g}'):,g} trials a minute.")
        if self.seconds_left:
            pace.append(f"About {duration(self.seconds_left)} are left.")
        if self.silent_seconds:
            pace.append(f"Nothing has arrived for {duration(self.silent_seconds)}: check the run.")
        lines = [" ".join(pace)]
        if self.leaders:
            lines.append(f"Leading so far by mean test {self.metric.heading} (this is no verdict):")
        lines += [
            f"  {one.dataset}: {self.metric.show(one.score)}  {one.setting} (n={one.trials})"
            for one in self.leaders
        ]
        behind = {one.dataset: one.left_out for one in self.leaders if one.left_out}
        lines += [
            f"  {name}: {n} more have too few trials to compare" for name, n in behind.items()
        ]
        return "\n".join([str(self.status), *map(printable, lines)])


class Watch:
    """Each file is read once, so that looking again costs little, on S3 too."""

    def __init__(self, out: str | os.PathLike[str], clock: Callable[[], float] = time) -> None:
        self.store, self.clock = Store(out), clock
        self.files: dict[tuple[str, float], pd.DataFrame | None] = {}  # None if it is damaged

    def look(self) -> Snapshot:
        manifest = require_manifest(self.store)
        wanted = _wanted(manifest)
        rows = wanted.merge(self._rows(), on="trial_id")
        failures = self.store.failures() if len(rows) < len(wanted) else []
        damaged = [f"{RESULTS}/{name}" for (name, _), own in self.files.items() if own is None]
        diverged = int((rows["status"] == "diverged").sum())
        status = Status(manifest.name, len(wanted), len(rows), diverged, failures, sorted(damaged))
        metric = task_of(next(iter(manifest.datasets.values()))).main_metric
        pace = {} if status.complete else self._pace(rows, wanted)
        return Snapshot(status, metric, _leaders(rows, manifest, metric), **pace)

    def _rows(self) -> pd.DataFrame:
        present = self.store.written().items()
        self.files = {
            key: self.files[key] if key in self.files else self._read(*key) for key in present
        }
        found = [own for own in self.files.values() if own is not None and len(own)]
        rows = pd.concat(found) if found else pd.DataFrame({"trial_id": pd.Series(dtype=str)})
        return rows.reindex(columns=[*_COLUMNS, "written"]).drop_duplicates("trial_id")

    def _read(self, name: str, written: float) -> pd.DataFrame | None:
        try:
            table = self.store.read(name, _COLUMNS)
        except DamagedFileError:
            return None
        return pd.DataFrame() if table is None else table.to_pandas().assign(written=written)

    def _pace(self, rows: pd.DataFrame, wanted: pd.DataFrame) -> dict[str, float]:
        """Of the latest run alone, which wrote study.json as it began."""
        began, now = self.store.written("")["study.json"], self.clock()
        times = sorted(set(rows["written"][rows["written"] >= began]))
        recent = [
            t for t in times if t > times[-1] - _RECENT_SECONDS or t in times[-_RECENT_FILES:]
        ]
        span, silence = recent[-1] - recent[0] if recent else 0, now - (recent or [began])[-1]
        if silence > max(_QUIET_SECONDS, _QUIET_GAPS * span / max(len(recent) - 1, 1)):
            return {"silent_seconds": silence}
        if not span:
            return {}
        gained = rows[rows["written"] > recent[0]]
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


def _leaders(rows: pd.DataFrame, manifest: Manifest, metric: Metric) -> list[Leader]:
    """Among the settings that are done or half as far as the furthest, on the splits they share."""
    cells, leaders, stored = manifest.cells, [], rows["cell"].value_counts()
    given = {cell.settings.text: cell.name for cell in reversed(cells) if cell.name}
    names = name_all({cell.settings.text: cell.settings for cell in cells}, given)
    for dataset, own in rows.dropna(subset=metric.column).groupby("dataset", sort=False):
        scores = own.pivot(index="place", columns="cell", values=metric.column).astype(float)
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
        left_out = sum(cell.dataset == dataset for cell in cells) - len(compared)
        leaders += [
            Leader(dataset, names[cells[cell].settings.text], float(score), len(shared), left_out)
            for cell, score in means.head(_LEADERS).items()
        ]
    return leaders


def watch(out: str | os.PathLike[str], every: float = 10) -> Iterator[Snapshot]:
    """A snapshot every so many seconds, until each trial is stored or has failed."""
    watcher = Watch(out)
    while True:
        yield (snapshot := watcher.look())
        if snapshot.is_over:
            return
        sleep(every)
