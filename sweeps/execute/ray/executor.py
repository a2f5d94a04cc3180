"""Train on Ray Tune: on a cluster, or on a private local instance."""

import itertools
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from hybrid.environment import environment
from sweeps.execute.context import Failure, RunContext
from sweeps.execute.machine import build_id
from sweeps.execute.ray.hooks import GIB, RETRIES, KeepActorsStarting, Relay, Stop
from sweeps.execute.ray.scratch import Interruption, scratch_folder
from sweeps.execute.ray.session import ray_session
from sweeps.execute.ray.shipping import shipped
from sweeps.execute.ray.trainable import make_trainable
from sweeps.execute.recorder import Recorder
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack

_ROUND = 1000  # packs in one Tuner: its cost for each grows with their number


def train_on_ray(
    packs: list[Pack],
    cohorts: Mapping[str, Cohort],
    context: RunContext,
    recorder: Recorder,
    address: str | None,
    workers: int | None,
) -> None:
    """Tell the recorder of each pack's end once, unless Ctrl-C stops the run."""
    shipped(packs, context)  # so that code which can't travel is refused before Ray starts
    data_bytes = sum(cohort.resident_bytes for cohort in cohorts.values())
    with (
        Interruption() as interruption,
        scratch_folder() as scratch,
        ray_session(address, workers, scratch, data_bytes, context.compute.device),
    ):
        interruption.listen()
        recorder.start()
        dispatcher = _Dispatcher(context, recorder, workers, bool(address), scratch, interruption)
        dispatcher.dispatch(packs, cohorts)


@dataclass(frozen=True)
class _Dispatcher:
    context: RunContext
    recorder: Recorder
    workers: int | None
    on_cluster: bool
    scratch: str
    interruption: Interruption

    def dispatch(self, packs: list[Pack], cohorts: Mapping[str, Cohort]) -> None:
        """Train the packs in their order. Each data set enters the object store once."""
        references = {name: ray.put(cohorts[name]) for name in {pack.dataset for pack in packs}}
        lost = [(pack, "") for pack in packs]
        for _ in range(RETRIES):
            waiting, lost = [pack for pack, _ in lost], []
            for of_round in _rounds(waiting):
                if self.interruption.requested:
                    return
                plan = ray.put(shipped(of_round, self.context))
                shared = {"build": build_id(), "plan": plan, "cohorts": references}
                lost += self._tune(of_round, shared)
        for pack, cause in lost:
            self.recorder.ended(pack, Failure(cause))

    def _tune(self, packs: list[Pack], shared: dict[str, Any]) -> list[tuple[Pack, str]]:
        """Run one round, and return each lost pack that deserves another try, with the cause."""
        cluster = ray.cluster_resources()
        pending = int(cluster.get("CPU", 0)) + 2
        if self.on_cluster:  # an autoscaler sees the pending trials, but each costs the driver time
            pending = max(pending, 64)
        pending += sum(pack.uses_device for pack in packs)  # so that others get past those
        uses_device = [pack.uses_device for pack in packs]
        needs = {
            kind: resources_for([pack for pack in packs if pack.uses_device == kind])
            for kind in set(uses_device)
        }
        for resources in needs.values():
            if not self.on_cluster:  # no larger node will come, and the estimate may be too high
                resources["memory"] = min(resources["memory"], int(cluster["memory"]))

        def resources_of(config: dict[str, int]) -> Any:
            return tune.PlacementGroupFactory([needs[uses_device[config["pack"]]]])

        relay = Relay(packs, self.recorder, needs[max(needs)])
        trainable = tune.with_parameters(make_trainable(), shared=shared)
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        with environment(
            RAY_AIR_NEW_OUTPUT="0",
            TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
            TUNE_DISABLE_SIGINT_HANDLER="1",
            TUNE_FORCE_TRIAL_CLEANUP_S="1",
            TUNE_GLOBAL_CHECKPOINT_S="1000000",
            TUNE_MAX_PENDING_TRIALS_PG=str(pending),
        ):
            tune.Tuner(
                tune.with_resources(trainable, resources_of),
                param_space={"pack": tune.grid_search(list(range(len(packs))))},
                tune_config=tune.TuneConfig(
                    reuse_actors=True,
                    scheduler=KeepActorsStarting(),
                    max_concurrent_trials=self.workers if self.on_cluster else None,
                ),
                run_config=tune.RunConfig(
                    name=f"hybrid-mil-{time.time_ns()}",
                    storage_path=self.scratch,
                    verbose=0,
                    callbacks=[relay],
                    stop=Stop(relay, self.interruption),
                    failure_config=tune.FailureConfig(max_failures=RETRIES),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
        if relay.fatal:
            raise relay.fatal
        return relay.lost


def _rounds(packs: list[Pack]) -> Iterator[list[Pack]]:
    """Group packs of like memory, as actors are reused only between equal requests.

    Those for a device join the first round, by data set, so that the cores work meanwhile.
    """

    def memory_class(pack: Pack) -> int:
        return -(pack.memory // GIB).bit_length()

    for_device = sorted((pack for pack in packs if pack.uses_device), key=lambda p: p.dataset)
    for_cores = sorted((pack for pack in packs if not pack.uses_device), key=memory_class)
    for _, group in itertools.groupby(for_cores, memory_class):
        alike = list(group)
        size = max(_ROUND, 10 * int(ray.cluster_resources().get("CPU", 0)))
        for start in range(0, len(alike), size):
            yield for_device + alike[start : start + size]
            for_device = []
    if for_device:
        yield for_device


def resources_for(packs: list[Pack]) -> dict[str, int]:
    """Return what a worker must ask of Ray in order to train any of these packs."""
    resources = {"CPU": 1, "memory": max(pack.memory for pack in packs)}
    if any(pack.uses_device for pack in packs):
        resources["GPU"] = 1
    return resources
