"""The driver's side of a run: stores what arrives, and shows the progress."""

import sys
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from sweeps.packs import Pack
from sweeps.scratch import Interruption
from sweeps.store import Store


class Recorder:
    def __init__(
        self, store: Store, packs: list[Pack], interruption: Interruption, quiet: bool
    ) -> None:
        self.store, self.interruption, self.quiet = store, interruption, quiet
        self.failures: list[dict[str, Any]] = []
        self.stream = sys.stderr  # as it is now, before Ray's output is redirected
        self.done, self.total = 0, sum(len(pack.trials) for pack in packs)
        # The bar counts estimated work, as trials differ in length a hundredfold.
        self.bar = tqdm(
            total=sum(map(self._work, packs)),
            desc=f"0/{self.total} trials",
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left",
            mininterval=0.2 if sys.stderr.isatty() else 15,
            miniters=1,
            smoothing=0.05,
            disable=quiet,
            file=self.stream,
        )

    def finished(self, pack: Pack, rows: pa.Table) -> None:
        self.store.publish(rows)
        self.done += len(rows)
        self.bar.set_description_str(f"{self.done}/{self.total} trials", refresh=False)
        self.bar.update(self._work(pack))

    def failed(self, pack: Pack, cause: str) -> None:
        self.failures.append({"dataset": pack.dataset, "trials": len(pack.trials), "cause": cause})
        self.store.write_failures(self.failures)
        self.bar.update(self._work(pack))

    def tell(self, message: str) -> None:
        if not self.quiet:
            self.bar.write(message, file=self.stream)

    def should_stop(self) -> bool:
        return self.interruption.requested

    def close(self) -> None:
        self.bar.close()

    @staticmethod
    def _work(pack: Pack) -> int:
        return int(1000 * pack.seconds) + 1
