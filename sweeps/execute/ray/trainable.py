"""The Tune trainable: one Tune trial trains one pack."""

import io
import pickle
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from typing import Any

import ray
from ray import tune

_MOST_PRINTED = 100_000  # characters of each stream, from one pack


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
            self.for_life = ExitStack()

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

        def step(self) -> dict[str, Any]:
            if self.plan is None and (refusal := self.prepare()):
                return {"done": True, "refused": refusal}
            from sweeps.execute import worker

            packs, terms = self.plan
            pack = packs[self.config["pack"]]
            # A fault in Ray raises, and is retried. An error in training is an outcome.
            cohort = ray.get(self.shared["cohorts"][pack.dataset])
            with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
                outcome = worker.attempt(pack, cohort, terms)
            # In a list that the driver empties, as Tune keeps every result until the end.
            return {"done": True, "news": [(outcome, shortened(out), shortened(err))]}

        def prepare(self) -> str | None:
            """Returns why this worker can't take part, if it can't."""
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
            from sweeps.execute import worker

            self.for_life.enter_context(worker.one_thread())
            return None

    return PackTrainable
