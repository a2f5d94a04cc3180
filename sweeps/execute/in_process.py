"""Train in this process, one pack after another, so that a debugger works."""

from collections.abc import Mapping

from sweeps.execute import worker
from sweeps.execute.executor import Listener, Terms
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack


class InProcess:
    def execute(
        self, packs: list[Pack], cohorts: Mapping[str, Cohort], terms: Terms, listener: Listener
    ) -> None:
        listener.start()
        with worker.one_thread():  # as on a worker, so the rounding is the same
            for pack in packs:
                listener.ended(pack, worker.attempt(pack, cohorts[pack.dataset], terms))
