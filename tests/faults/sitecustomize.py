"""Faults for real processes. Python imports this at start-up when the folder is on its path.

$FAULTS names a folder. Its faults.json, read anew for each pack, may hold:
  delay       seconds that every pack waits
  hold        a split seed whose pack waits until the key is removed
  raises      a split seed whose pack always raises
  dies        a split seed whose worker is always killed, as the kernel does when memory runs out
  dies_once   a split seed whose worker is killed the first time
  dies_idle   a worker is killed once between two packs
  kill_at     the driver is killed during its n-th write of results
Each pack that finishes appends its trials' ids to executed.txt there.
"""

import functools
import importlib.machinery
import json
import os
import signal
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ.get("FAULTS") or Path.home() / "faults")


def faults():
    path = FOLDER / "faults.json"
    return json.loads(path.read_text()) if path.exists() else {}


def patch_worker(module):
    run_pack = module.run_pack

    def faulty(pack, *arguments):
        assert signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [])  # for plug-ins
        seeds = {trial.place.split_seed for trial in pack.trials}
        time.sleep(faults().get("delay", 0))
        while faults().get("hold") in seeds:
            time.sleep(0.1)
        if faults().get("raises") in seeds:
            raise MemoryError("no room for this pack")
        first_time = faults().get("dies_once") in seeds and not (FOLDER / "died").exists()
        if first_time:
            (FOLDER / "died").touch()
        if first_time or faults().get("dies") in seeds:
            os.kill(os.getpid(), signal.SIGKILL)
        rows = run_pack(pack, *arguments)
        with (FOLDER / "executed.txt").open("a") as log:
            log.write("".join(f"{trial.id}\n" for trial in pack.trials))
        return rows

    module.run_pack = faulty


def patch_store(module):
    publish, written = module.Store.publish, []

    def die_half_way(descriptor):
        os.ftruncate(descriptor, 100)
        os.kill(os.getpid(), signal.SIGKILL)

    def faulty(store, rows):
        written.append(rows)
        if len(written) == faults().get("kill_at"):
            os.fsync = die_half_way
        publish(store, rows)

    module.Store.publish = faulty


def patch_trainable(module):
    reset = module.Trainable.reset

    @functools.wraps(reset)  # Ray reads the signature
    def faulty(*arguments, **keywords):
        if faults().get("dies_idle") and not (FOLDER / "died-idle").exists():
            (FOLDER / "died-idle").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return reset(*arguments, **keywords)

    module.Trainable.reset = faulty


PATCHES = {
    "sweeps.execute.worker": patch_worker,
    "sweeps.store.folder": patch_store,
    "ray.tune.trainable.trainable": patch_trainable,
}


class PatchOnImport:
    @staticmethod
    def find_spec(name, path, target=None):
        patch = PATCHES.get(name)
        spec = patch and importlib.machinery.PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), patch(module))
        return spec


sys.meta_path.insert(0, PatchOnImport)
