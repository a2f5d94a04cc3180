"""Packs through Ray Tune, with their rows handed to the driver as they arrive."""

import itertools
import logging
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from hybrid.errors import RunError
from hybrid.notices import notify
from hybrid.training.job import Compute
from sweeps.execute.executor import Failure, Listener, Terms
from sweeps.execute.machine import build_id
from sweeps.execute.ray.scratch import Interruption, environment
from sweeps.execute.ray.shipping import shipped
from sweeps.execute.ray.trainable import make_trainable
from sweeps.plan.cohorts import Cohort
from sweeps.plan.packs import Pack

_ROUND = 1000  # packs in one Tuner: its cost for each grows with their number
_RETRIES = 3
_PATIENCE = 60  # seconds without a worker, before the user is told
_GIB = 2**30


@dataclass(frozen=True)
class Placement:
    workers: int | None
    on_cluster: bool
    scratch: str
    interruption: Interruption


class _NotSaved:
    """Tune pickles its configuration so that it can restore a run. Resuming doesn't use that."""

    def __reduce__(self) -> Any:
        return object, ()


class _Relay(_NotSaved, tune.Callback):
    def __init__(self, packs: list[Pack], listener: Listener, needs: dict[str, int]) -> None:
        self.packs, self.listener, self.needs = packs, listener, needs
        self.fatal: Exception | None = None
        self.lost: list[tuple[Pack, str]] = []  # with retries left, which Tune won't use
        self.waiting_since: float | None = time.monotonic()

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.waiting_since = None

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if self.waiting_since and time.monotonic() - self.waiting_since > _PATIENCE:
            notify(why_waiting(self.needs, ray.nodes()))
            self.waiting_since = None

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        pack = self.packs[trial.config["pack"]]
        if "refused" in result:
            self.fatal = RunError(
                f"the worker on {result['hostname']} {result['refused']} on every node, and run "
                "again."
            )
        elif not result["done"]:
            self._pass_on(self.listener.working, pack, *result["doing"])
        elif result.get("news"):
            outcome, out, err = result["news"].pop()
            self._pass_on(self.listener.printed, out, err)
            self._pass_on(self.listener.ended, pack, outcome)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        text = re.sub(r"\x1b\[\d+m", "", trial.get_error() or "")
        if "OutOfMemoryError" in text:
            cause = (
                "the worker ran out of memory. Use fewer --workers or a smaller batch_instances."
            )
        elif "ActorDiedError" in text or "ActorUnavailableError" in text or not text.strip():
            cause = "its worker died on every try, as when the system runs out of memory."
        else:
            cause = text.strip().splitlines()[-1]
        pack = self.packs[trial.config["pack"]]
        if trial.num_failures > _RETRIES:
            self._pass_on(self.listener.ended, pack, Failure(cause))
        else:  # Tune gives up at once on a trial whose actor dies before it has started
            self.lost.append((pack, cause))

    def _pass_on(self, method: Any, *arguments: Any) -> None:
        try:
            method(*arguments)
        except Exception as error:  # raised again once Tune has stopped, without its wrapping
            self.fatal = self.fatal or error


def why_waiting(needs: Mapping[str, int], nodes: list[dict[str, Any]]) -> str:
    offers = [node["Resources"] for node in nodes if node["Alive"]]
    if any(all(own.get(key, 0) >= n for key, n in needs.items()) for own in offers):
        return "No worker has started yet. There is a node for one, but it is busy or slow."
    return (
        f"Waiting for a node with a core{', a GPU' * ('GPU' in needs)} and "
        f"{needs['memory'] / _GIB:.1f} GiB, as none of the cluster's has that. See `ray status`."
    )


class _Stop(_NotSaved, tune.Stopper):
    def __init__(self, relay: _Relay, interruption: Interruption) -> None:
        self.relay, self.interruption = relay, interruption

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.relay.fatal is not None or self.interruption.requested


class _KeepActorsStarting(FIFOScheduler):
    """Give a warm actor the oldest trial that has no actor starting for it.

    Tune would give it the oldest of all, and drop the actor that was starting for that one. With
    short packs, no second actor would ever finish starting.
    """

    def __init__(self) -> None:
        super().__init__()
        self.slots, self.counted_at = 0, 0.0

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        if time.monotonic() - self.counted_at > 1:
            self.slots = int(ray.cluster_resources().get("CPU", 0))
            self.counted_at = time.monotonic()
        trials = tune_controller.get_trials()
        pending = [trial for trial in trials if trial.status == "PENDING"]
        # Free slots go to the oldest trials, all but the slot of the warm actor.
        starting = self.slots - 1 - sum(trial.status == "RUNNING" for trial in trials)
        return pending[min(max(starting, 0), len(pending) - 1)] if pending else None


def dispatch(
    packs: list[Pack],
    cohorts: Mapping[str, Cohort],
    terms: Terms,
    placement: Placement,
    listener: Listener,
) -> None:
    """Train the packs, in their order. Each data set enters the object store once."""
    references = {name: ray.put(cohorts[name]) for name in {pack.dataset for pack in packs}}
    lost = [(pack, "") for pack in packs]
    for _ in range(_RETRIES):
        waiting, lost = [pack for pack, _ in lost], []
        for chosen in _rounds(waiting):
            if placement.interruption.requested:
                return
            plan = ray.put(shipped(chosen, terms))
            shared = {"build": build_id(), "plan": plan, "cohorts": references}
            lost += _tune(chosen, shared, terms.compute, placement, listener)
    for pack, cause in lost:
        listener.ended(pack, Failure(cause))


def _rounds(packs: list[Pack]) -> Iterator[list[Pack]]:
    """Actors are reused only between equal requests, so packs of like memory run together."""

    def memory_class(pack: Pack) -> int:
        return -(pack.memory // _GIB).bit_length()

    for _, group in itertools.groupby(sorted(packs, key=memory_class), memory_class):
        alike = list(group)
        size = max(_ROUND, 10 * int(ray.cluster_resources().get("CPU", 0)))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def resources_for(packs: list[Pack], compute: Compute) -> dict[str, int]:
    gpu = {} if compute.device == "cpu" else {"GPU": 1}
    return {"CPU": 1, "memory": max(pack.memory for pack in packs), **gpu}


def _tune(
    packs: list[Pack],
    shared: dict[str, Any],
    compute: Compute,
    placement: Placement,
    listener: Listener,
) -> list[tuple[Pack, str]]:
    """Returns the packs that were lost and deserve another try, with the cause."""
    cluster = ray.cluster_resources()
    resources = resources_for(packs, compute)
    if not placement.on_cluster:  # no larger node will come, and the estimate may be too high
        resources["memory"] = min(resources["memory"], int(cluster["memory"]))
    relay = _Relay(packs, listener, resources)
    trainable = tune.with_parameters(make_trainable(), shared=shared)
    # Pending trials are what an autoscaler sees, but each costs the driver time.
    pending = max(int(cluster.get("CPU", 0)) + 2, 64 if placement.on_cluster else 0)
    variables = environment(
        RAY_AIR_NEW_OUTPUT="0",
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_FORCE_TRIAL_CLEANUP_S="1",
        TUNE_GLOBAL_CHECKPOINT_S="1000000",
        TUNE_MAX_PENDING_TRIALS_PG=str(pending),
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with variables:
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([resources])),
            param_space={"pack": tune.grid_search(list(range(len(packs))))},
            tune_config=tune.TuneConfig(
                reuse_actors=True,
                scheduler=_KeepActorsStarting(),
                max_concurrent_trials=placement.workers if placement.on_cluster else None,
            ),
            run_config=tune.RunConfig(
                name=f"hybrid-mil-{time.time_ns()}",
                storage_path=placement.scratch,
                verbose=0,
                callbacks=[relay],
                stop=_Stop(relay, placement.interruption),
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if relay.fatal:
        raise relay.fatal
    return relay.lost
