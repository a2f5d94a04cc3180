"""Which engine takes which work. This loads without torch and numba."""

from hybrid.engines.engine import Engine, Work
from hybrid.engines.kernels.engine import KernelEngine
from hybrid.engines.torch.engine import TorchEngine
from hybrid.errors import InputError

ENGINES: tuple[Engine, ...] = (KernelEngine(), TorchEngine())  # the fastest first


def engine_for(work: Work) -> Engine:
    for engine in ENGINES:
        if engine.accepts(work):
            return engine
    raise InputError(
        f"no engine can run the network {work.settings['network']!r} on {work.compute.device}. "
        "Check the network's name and the device."
    )
