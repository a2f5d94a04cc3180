"""What Tune calls in the driver as it runs: a relay of results, a stopper and a scheduler."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from hybrid.errors import RunError
from hybrid.notices import notify
from sweeps.execute.context import Failure
from sweeps.execute.ray.scratch import Interruption
from sweeps.execute.recorder import Recorder
from sweeps.plan.packs import Pack

RETRIES = 3
GIB = 2**30
_PATIENCE = 60  # seconds without a worker, before the user is told


class _NotSaved:
    """Tune pickles its configuration so that it can restore a run. Resuming doesn't use that."""

    def __reduce__(self) -> Any:
        return object, ()


class Relay(_NotSaved, tune.Callback):
    """Hands each pack's progress and outcome to the recorder as they arrive."""

    def __init__(self, packs: list[Pack], recorder: Recorder, needs: dict[str, int]) -> None:
        self.packs, self.recorder, self.needs = packs, recorder, needs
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
            self._pass_on(self.recorder.working, pack, *result["doing"])
        elif result.get("news"):
            outcome, out, err = result["news"].pop()
            self._pass_on(self.recorder.printed, out, err)
            self._pass_on(self.recorder.ended, pack, outcome)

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
        if trial.num_failures > RETRIES:
            self._pass_on(self.recorder.ended, pack, Failure(cause))
        else:  # Tune gives up at once on a trial whose actor dies before it has started
            self.lost.append((pack, cause))

    def _pass_on(self, method: Callable[..., None], *arguments: Any) -> None:
        try:
            method(*arguments)
        except Exception as error:  # raised again once Tune has stopped, without its wrapping
            self.fatal = self.fatal or error


def why_waiting(needs: Mapping[str, int], nodes: list[dict[str, Any]]) -> str:
    offers = [node["Resources"] for node in nodes if node["Alive"]]
    if any(all(offer.get(key, 0) >= need for key, need in needs.items()) for offer in offers):
        return "No worker has started yet. There is a node for one, but it is busy or slow."
    processors = "a core, a GPU" if "GPU" in needs else "a core"
    return (
        f"Waiting for a node with {processors} and {needs['memory'] / GIB:.1f} GiB, as none of the "
        "cluster's has that. See `ray status`."
    )


class Stop(_NotSaved, tune.Stopper):
    def __init__(self, relay: Relay, interruption: Interruption) -> None:
        self.relay, self.interruption = relay, interruption

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.relay.fatal is not None or self.interruption.requested


class KeepActorsStarting(FIFOScheduler):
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
