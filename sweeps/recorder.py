"""The driver's side of a run: stores what arrives, and shows the progress."""

from typing import Any, TextIO

import pyarrow as pa
from tqdm import tqdm

from sweeps.packs import Pack
from sweeps.scratch import Interruption
from sweeps.store import Store


class Recorder:
    def __init__(
        self, store: Store, packs: list[Pack], interruption: Interruption, stream: TextIO | None
    ) -> None:
        """With no `stream`, nothing is shown."""
        self.store, self.interruption, self.stream = store, interruption, stream
        self.failures: list[dict[str, Any]] = []
        self.done, self.total = 0, sum(len(pack.trials) for pack in packs)
        # The bar counts estimated work, as trials differ in length a hundredfold.
        self.bar = tqdm(
            total=sum(map(self._work, packs)),
            desc=f"0/{self.total} trials",
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left",
            mininterval=0.2 if stream and stream.isatty() else 15,
            miniters=1,
            smoothing=0.05,
            disable=stream is None,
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
        if self.stream:
            self.bar.write(message, file=self.stream)

    def should_stop(self) -> bool:
        return self.interruption.requested

    def close(self) -> None:
        self.bar.close()

    @staticmethod
    def _work(pack: Pack) -> int:
        return int(1000 * pack.seconds) + 1
