"""The Tune trainable: one Tune trial trains one pack."""

import io
import pickle
import signal
import threading
from concurrent.futures import Future, wait
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import ray
from ray import tune

_MOST_PRINTED = 100_000  # characters of each stream, from one pack
_REPORT_SECONDS = 3  # between two reports of a pack's progress


def make_trainable() -> Any:
    # What is made inside a function travels by value, so a worker with another version of this
    # package, or with none, can still run it and say so.
    def shortened(stream: io.StringIO) -> str:
        text, half = stream.getvalue(), _MOST_PRINTED // 2
        if len(text) <= _MOST_PRINTED:
            return text
        return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out]\n{text[-half:]}"

    class PackTrainable(tune.Trainable):
        def setup(self, config: dict[str, Any], shared: dict[str, Any]) -> None:
            self.shared = shared
            self.plan: Any = None
            self.cohort: Any = None  # the last pack's, whose bags a device may still hold
            self.running: Future[Any] | None = None
            self.reachable: set[str] = set()

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return self.running is None

        def step(self) -> dict[str, Any]:
            """The pack trains in a thread, so that each step can say how far it has come."""
            if self.running is None and (refusal := self.begin()):
                return {"done": True, "refused": refusal}
            assert self.running is not None
            if not wait([self.running], _REPORT_SECONDS).done:
                return {"done": False, "doing": self.activity.describe()}
            ended, self.running = self.running, None
            # In a list that the driver empties, as Tune keeps every result until the end.
            return {"done": True, "news": [ended.result()]}

        def begin(self) -> str | None:
            """Start to train the pack, or return why this worker can't take part."""
            if self.plan is None and (refusal := self.prepare()):
                return refusal
            from hybrid import progress
            from hybrid.errors import InputError
            from hybrid.training.parallel import one_thread
            from sweeps.execute import worker

            packs, context = self.plan
            pack = packs[self.config["pack"]]
            # A fault in Ray raises, and is retried. An error in training is an outcome.
            if self.cohort is None or self.cohort.name != pack.dataset:
                self.cohort = ray.get(self.shared["cohorts"][pack.dataset])
            cohort = self.cohort
            try:
                for name in cohort.sets.keys() - self.reachable:
                    for bags in cohort.sets[name].inputs.values():
                        bags.numbers.check_access()
                    self.reachable.add(name)
            except InputError as error:
                return f"{error}. Make it readable at that place"

            def train(result: Future[Any]) -> None:
                if hasattr(signal, "pthread_sigmask"):  # a plug-in's children must be stoppable
                    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
                try:
                    with (
                        redirect_stdout(io.StringIO()) as out,
                        redirect_stderr(io.StringIO()) as err,
                        progress.watched(self.activity),
                        one_thread(),
                    ):
                        outcome = worker.attempt(pack, cohort, context)
                    result.set_result((outcome, shortened(out), shortened(err)))
                except BaseException as error:  # raised again by `step`
                    result.set_exception(error)

            self.activity: Any = progress.Activity()
            self.running = Future()
            threading.Thread(target=train, args=[self.running], daemon=True).start()
            return None

        def prepare(self) -> str | None:
            """Load the round's packs, or return why this worker can't."""
            try:
                from sweeps.execute.machine import build_id

                build = f"hybrid-mil {build_id()}"
            except ImportError:
                build = "another hybrid-mil or none"
            if build != (wanted := f"hybrid-mil {self.shared['build']}"):
                return f"has {build}, but this driver has {wanted}. Install the same version"
            plan = ray.get(self.shared["plan"])
            try:
                self.plan = pickle.loads(plan)
            except (ImportError, AttributeError) as error:
                return f"can't load a plug-in ({error}). Install the libraries that it imports"
            return None

    return PackTrainable
