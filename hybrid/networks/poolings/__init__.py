"""The built-in poolings. A file here defines a module `Pooling`, and gives it the file's name.

It is made as `Pooling(width)`, with any setting of `options.PoolingOptions` that it takes by
name. Like a plug-in, it maps h [bag, instance, width] and a mask [bag, instance] to
[bag, any width]. Unlike a plug-in, it may rely on the padding being zeros.
"""

import inspect
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any


@cache
def names() -> list[str]:
    """List the built-in poolings without importing them, and so without torch."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def pooling_class(name: str) -> Any:
    return import_module(f"{__name__}.{name}").Pooling


@cache
def setting_keys(name: str) -> list[str]:
    return list(inspect.signature(pooling_class(name)).parameters)[1:]


def head_units(width: int, heads: int) -> list[slice]:
    """Return the units that each head of attention pools, in every engine."""
    return [slice(head * width // heads, (head + 1) * width // heads) for head in range(heads)]
