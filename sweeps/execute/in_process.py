"""Train in this process, one pack after another, so that a debugger works."""

import time
from collections.abc import Mapping

from hybrid import progress
from hybrid.training.parallel import one_thread
from sweeps.execute import worker
from sweeps.execute.context import RunContext
from sweeps.execute.recorder import Recorder
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack

_REPORT_SECONDS = 1


def train_in_process(
    packs: list[Pack], cohorts: Mapping[str, Cohort], context: RunContext, recorder: Recorder
) -> None:
    """Tell the recorder of each pack's end once, unless Ctrl-C stops the run."""
    recorder.start()
    with one_thread():  # as on a worker, so the rounding is the same
        for pack in packs:
            with progress.watched(_Reporter(pack, recorder)):
                outcome = worker.attempt(pack, cohorts[pack.dataset], context)
            recorder.ended(pack, outcome)


class _Reporter(progress.Activity):
    def __init__(self, pack: Pack, recorder: Recorder) -> None:
        super().__init__()
        self.pack, self.recorder, self.reported_at = pack, recorder, time.monotonic()

    def __call__(self, stage: progress.Stage) -> None:
        super().__call__(stage)
        if time.monotonic() - self.reported_at > _REPORT_SECONDS:
            self.reported_at = time.monotonic()
            self.recorder.working(self.pack, *self.describe())
