"""The driver's side of a run: stores what arrives, and shows the progress."""

import sys
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from sweeps.execute.executor import Failure
from sweeps.plan.packs import Pack
from sweeps.store.folder import Store

_MOST_SHOWN = 2  # packs whose progress fits beside the bar


class Recorder:
    def __init__(self, store: Store, packs: list[Pack], quiet: bool) -> None:
        self.store, self.packs, self.quiet = store, packs, quiet
        self.failures: list[dict[str, Any]] = []
        self.done, self.total = 0, sum(len(pack.trials) for pack in packs)
        self.bar = tqdm(disable=True)
        self.doing: dict[int, str] = {}  # by the id of each pack that has said so

    def start(self) -> None:
        # The bar counts estimated work, as trials differ in length a hundredfold.
        self.bar = tqdm(
            total=sum(map(self._work, self.packs)),
            desc=f"0/{self.total} trials",
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 15,
            miniters=0,
            smoothing=0.05,
            disable=self.quiet,
        )

    def working(self, pack: Pack, doing: str) -> None:
        self.doing[id(pack)] = doing
        self._show_doing()
        self.bar.update(0)

    def _show_doing(self) -> None:
        shown = [doing for doing in self.doing.values() if doing][:_MOST_SHOWN]
        self.bar.set_postfix_str(", ".join(shown), refresh=False)

    def ended(self, pack: Pack, outcome: pa.Table | Failure) -> None:
        self.doing.pop(id(pack), None)
        self._show_doing()
        if isinstance(outcome, Failure):
            failure = {"dataset": pack.dataset, "trials": len(pack.trials), "cause": outcome.cause}
            self.failures.append(
                failure | ({"traceback": outcome.traceback} if outcome.traceback else {})
            )
            self.store.write_failures(self.failures)
        else:
            self.store.publish(outcome)
            self.done += len(outcome)
            self.bar.set_description_str(f"{self.done}/{self.total} trials", refresh=False)
        self.bar.update(self._work(pack))

    def printed(self, out: str, err: str) -> None:
        for text, stream in ((out, sys.stdout), (err, sys.stderr)):
            if text:
                tqdm.write(text.removesuffix("\n"), file=stream)

    def tell(self, message: str) -> None:
        if not self.quiet:
            tqdm.write(message, file=sys.stderr)

    def close(self) -> None:
        self.bar.close()

    @staticmethod
    def _work(pack: Pack) -> int:
        return int(1000 * pack.seconds) + 1
