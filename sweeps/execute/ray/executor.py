"""Train on Ray Tune: on a cluster, or on a private local instance."""

from collections.abc import Mapping
from dataclasses import dataclass

from sweeps.execute.executor import Listener, Terms
from sweeps.execute.ray.scratch import Interruption, scratch_folder
from sweeps.execute.ray.session import ray_session
from sweeps.execute.ray.shipping import shipped
from sweeps.execute.ray.tuner import Placement, dispatch
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack


@dataclass(frozen=True)
class OnRay:
    address: str | None
    workers: int | None

    def execute(
        self, packs: list[Pack], cohorts: Mapping[str, Cohort], terms: Terms, listener: Listener
    ) -> None:
        shipped(packs, terms)  # so that code which can't travel is refused before Ray starts
        data_bytes = sum(cohort.resident_bytes for cohort in cohorts.values())
        with (
            Interruption() as interruption,
            scratch_folder() as scratch,
            ray_session(self.address, self.workers, scratch, data_bytes),
        ):
            interruption.listen()
            listener.start()
            placement = Placement(self.workers, bool(self.address), scratch, interruption)
            dispatch(packs, cohorts, terms, placement, listener)
