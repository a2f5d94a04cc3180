"""Train in this process, one pack after another, so that a debugger works."""

import time
from collections.abc import Mapping

from hybrid import progress
from sweeps.execute import worker
from sweeps.execute.executor import Listener, Terms
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack

_REPORT_SECONDS = 1


class _Reporter(progress.Activity):
    def __init__(self, pack: Pack, listener: Listener) -> None:
        super().__init__()
        self.pack, self.listener, self.reported = pack, listener, time.monotonic()

    def __call__(self, stage: progress.Stage) -> None:
        super().__call__(stage)
        if time.monotonic() - self.reported > _REPORT_SECONDS:
            self.reported = time.monotonic()
            self.listener.working(self.pack, *self.describe())


class InProcess:
    def execute(
        self, packs: list[Pack], cohorts: Mapping[str, Cohort], terms: Terms, listener: Listener
    ) -> None:
        listener.start()
        with worker.one_thread():  # as on a worker, so the rounding is the same
            for pack in packs:
                with progress.watched(_Reporter(pack, listener)):
                    outcome = worker.attempt(pack, cohorts[pack.dataset], terms)
                listener.ended(pack, outcome)
