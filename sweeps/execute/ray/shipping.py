"""Packs as bytes, with their plug-ins' code inside, so that workers need no copy of it."""

import sys

from ray import cloudpickle

from hybrid.errors import InputError
from sweeps.execute.executor import Terms
from sweeps.plan.packs import Pack


def shipped(packs: list[Pack], terms: Terms) -> bytes:
    """Pickle the packs, with the user's modules by value and all libraries by name."""
    plugins = {p for pack in packs for cell in pack.cells.values() for p in cell.settings.plugins}
    names = {name for plugin in plugins for name in plugin.modules} & sys.modules.keys()
    modules = [sys.modules[name] for name in names - {"__main__"}]  # which always travels whole
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps((packs, terms)))
    except Exception as error:  # the pickler, or an object's own __reduce__
        raise InputError(
            f"the code of {' and '.join(sorted(map(str, plugins)))} can't be sent to workers "
            f"({error}). Make such objects inside the plug-in, or set `workers` to 0."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
