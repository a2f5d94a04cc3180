"""The Tune trainable: one Tune trial trains one pack."""

from typing import Any

import ray
from ray import tune


def make_trainable() -> Any:
    # A class made inside a function travels by value, so a worker with another version of this
    # package, or with none, can still run it and say so.
    class PackTrainable(tune.Trainable):
        def setup(self, config: dict[str, Any], shared: dict[str, Any]) -> None:
            self.shared = shared
            self.plan: Any = None

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

        def step(self) -> dict[str, Any]:
            try:
                from sweeps.machine import build_id

                build = f"hybrid-mil {build_id()}"
            except ImportError:
                build = "no usable hybrid-mil"
            if build != f"hybrid-mil {self.shared['build']}":
                return {"done": True, "refused": build}
            if self.plan is None:
                self.plan = ray.get(self.shared["plan"])
            packs, splits, compute = self.plan
            pack = packs[self.config["pack"]]
            # Outside the try: a fault in Ray is retried, and an error in training is not.
            data = ray.get(self.shared["datasets"][pack.dataset])
            try:
                from sweeps import worker

                worker.use_one_thread()
                rows = worker.run_pack(pack, data, splits, compute)
            except Exception as error:
                return {"done": True, "failure": f"{type(error).__name__}: {error}"}
            # In a list that the driver empties, as Tune keeps every result until the end.
            return {"done": True, "rows": [rows]}

    return PackTrainable
