"""The driver's side of a run: stores what arrives, and shows the progress."""

import sys
from typing import Any, NamedTuple

import pyarrow as pa
from tqdm import tqdm

from sweeps.execute.executor import Failure
from sweeps.execute.meter import Meter
from sweeps.plan.packs import Pack
from sweeps.store.folder import Store

_MOST_SHOWN = 2  # packs whose progress fits beside the bar
_MOST_BEFORE_THE_END = 0.9


class _UnderWay(NamedTuple):
    doing: str
    work: float


class Recorder:
    def __init__(self, store: Store, packs: list[Pack], quiet: bool) -> None:
        self.store, self.packs, self.quiet = store, packs, quiet
        self.failures: list[dict[str, Any]] = []
        self.done, self.total = 0, sum(len(pack.trials) for pack in packs)
        # Progress counts estimated work, as trials differ in length a hundredfold.
        self.work_done, self.work = 0, sum(map(self._work, packs))
        self.under_way: dict[int, _UnderWay] = {}  # by the id of each pack that has said so
        self.meter = Meter(quiet=True)

    def start(self) -> None:
        self.meter = Meter(self.quiet)
        self._show()

    def working(self, pack: Pack, doing: str, share: float) -> None:
        before = self.under_way.get(id(pack), _UnderWay("", 0))
        # A pack may have several stages, so the end of one is not yet the end of the pack.
        work = max(before.work, min(share, _MOST_BEFORE_THE_END) * self._work(pack))
        self.under_way[id(pack)] = _UnderWay(doing and f"{doing} {share:.0%}", work)
        self._show()

    def _show(self) -> None:
        packs = self.under_way.values()
        share = (self.work_done + sum(pack.work for pack in packs)) / self.work
        doing = [pack.doing for pack in packs if pack.doing][:_MOST_SHOWN]
        failed = sum(failure["trials"] for failure in self.failures)
        counts = f"{self.done}/{self.total} trials" + f", {failed} failed" * bool(failed)
        self.meter.show(share, counts, doing)

    def ended(self, pack: Pack, outcome: pa.Table | Failure) -> None:
        self.under_way.pop(id(pack), None)
        if isinstance(outcome, Failure):
            failure = {"dataset": pack.dataset, "trials": len(pack.trials), "cause": outcome.cause}
            self.failures.append(
                failure | ({"traceback": outcome.traceback} if outcome.traceback else {})
            )
            self.store.write_failures(self.failures)
        else:
            self.store.publish(outcome)
            self.done += len(outcome)
        self.work_done += self._work(pack)
        self._show()

    def printed(self, out: str, err: str) -> None:
        for text, stream in ((out, sys.stdout), (err, sys.stderr)):
            if text:
                tqdm.write(text.removesuffix("\n"), file=stream)

    def close(self) -> None:
        self.meter.close()

    @staticmethod
    def _work(pack: Pack) -> int:
        return int(1000 * pack.seconds) + 1
