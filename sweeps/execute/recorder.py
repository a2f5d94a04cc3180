"""The driver's side of a run: stores what arrives, and shows the progress."""

import sys
from typing import Any, NamedTuple

import pyarrow as pa
from tqdm import tqdm

from sweeps.execute.context import Failure
from sweeps.execute.meter import Meter
from sweeps.plan.packs import Pack
from sweeps.store.folder import Store

_MOST_SHOWN = 2  # packs whose progress fits beside the bar
_MOST_BEFORE_THE_END = 0.9


class _UnderWay(NamedTuple):
    doing: str
    work: float


class Recorder:
    """An executor reports to this as each pack advances and ends."""

    def __init__(self, store: Store, packs: list[Pack], quiet: bool) -> None:
        self.store, self.quiet = store, quiet
        self.failures: list[dict[str, Any]] = []
        self.done, self.total = 0, sum(len(pack.trials) for pack in packs)
        self.work_done, self.work = 0, sum(map(_work, packs))
        self.under_way: dict[int, _UnderWay] = {}  # by the id of each pack that has said so
        self.meter = Meter(quiet=True)

    def start(self) -> None:
        """Start the clock, as the first pack is about to run."""
        self.meter = Meter(self.quiet)
        self._show()

    def working(self, pack: Pack, doing: str, share: float) -> None:
        """Show what a long pack is doing, and what share of that is done."""
        before = self.under_way.get(id(pack), _UnderWay("", 0))
        # A pack may have several stages, so the end of one is not yet the end of the pack.
        work = max(before.work, min(share, _MOST_BEFORE_THE_END) * _work(pack))
        self.under_way[id(pack)] = _UnderWay(f"{doing} {share:.0%}" if doing else "", work)
        self._show()

    def ended(self, pack: Pack, outcome: pa.Table | Failure) -> None:
        """Store a pack's rows, or why it failed."""
        self.under_way.pop(id(pack), None)
        if isinstance(outcome, Failure):
            failure = {"dataset": pack.dataset, "trials": len(pack.trials), "cause": outcome.cause}
            if outcome.traceback:
                failure["traceback"] = outcome.traceback
            self.failures.append(failure)
            self.store.write_failures(self.failures)
        else:
            self.store.publish(outcome)
            self.done += len(outcome)
        self.work_done += _work(pack)
        self._show()

    def printed(self, out: str, err: str) -> None:
        """Print what a pack wrote to the standard streams of another process."""
        for text, stream in ((out, sys.stdout), (err, sys.stderr)):
            if text:
                tqdm.write(text.removesuffix("\n"), file=stream)

    def close(self) -> None:
        self.meter.close()

    def _show(self) -> None:
        packs = self.under_way.values()
        share = (self.work_done + sum(pack.work for pack in packs)) / self.work
        doing = [pack.doing for pack in packs if pack.doing][:_MOST_SHOWN]
        counts = f"{self.done}/{self.total} trials"
        if failed := sum(failure["trials"] for failure in self.failures):
            counts += f", {failed} failed"
        self.meter.show(share, counts, doing)


def _work(pack: Pack) -> int:
    """Progress counts estimated milliseconds, as trials differ in length a hundredfold."""
    return int(1000 * pack.seconds) + 1
