"""The built-in poolings. A file here defines a module `Pooling`, and gives it the file's name.

It is made as `Pooling(width)`, with any setting that nn/options.py marks POOLING and that it takes
by name. Like a plug-in, it maps h [bag, instance, width] and a mask [bag, instance] to
[bag, any width]. Unlike a plug-in, it may rely on the padding being zeros.
"""

import inspect
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any


@cache
def names() -> list[str]:
    """Found without importing them, and so without torch."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def pooling_class(name: str) -> Any:
    return import_module(f"{__name__}.{name}").Pooling


@cache
def setting_keys(name: str) -> list[str]:
    return list(inspect.signature(pooling_class(name)).parameters)[1:]
