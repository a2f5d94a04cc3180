"""Packs as bytes, with their plug-ins' code inside, so that workers need no copy of it."""

import io
import sys
from types import ModuleType
from typing import Any

from ray import cloudpickle

from hybrid.errors import InputError
from sweeps.execute.context import RunContext
from sweeps.plan.packs import Pack


class _Pickler(cloudpickle.Pickler):
    """Also takes modules that refer to each other, as a package and its submodules often do."""

    def reducer_override(self, value: Any) -> Any:
        by_value = cloudpickle.list_registry_pickle_by_value
        if isinstance(value, ModuleType) and value.__name__ in by_value():
            members = {
                name: member for name, member in vars(value).items() if name != "__builtins__"
            }
            return ModuleType, (value.__name__,), members
        return super().reducer_override(value)


def shipped(packs: list[Pack], context: RunContext) -> bytes:
    """Pickle the packs, with the user's modules by value and all libraries by name."""
    plugins = {p for pack in packs for cell in pack.cells.values() for p in cell.settings.plugins}
    names = {name for plugin in plugins for name in plugin.modules} & sys.modules.keys()
    modules = [sys.modules[name] for name in names - {"__main__"}]  # which always travels whole
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(buffer := io.BytesIO()).dump((packs, context))
        return buffer.getvalue()
    except Exception as error:  # the pickler, or an object's own __reduce__
        raise InputError(
            f"the code of {' and '.join(sorted(map(str, plugins)))} can't be sent to workers "
            f"({error}). Make such objects inside the plug-in, or set `workers` to 0."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
