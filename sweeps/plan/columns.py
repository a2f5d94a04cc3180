"""The columns that a study's results get from its methods."""

from collections.abc import Iterable

import pyarrow as pa

from hybrid.errors import InputError
from hybrid.learners import registry
from hybrid.training.settings import Settings
from hybrid.training.stored import PLUGIN_CHECKSUM
from sweeps.store.schema import FIXED, result_schema


def _diagnostics() -> dict[str, type]:
    return {k: v for one in registry.built_in().values() for k, v in one.diagnostics.items()}


def check_parameter_names(settings: Settings, also_taken: Iterable[str]) -> None:
    if settings.plugin:
        taken = {*FIXED, *_diagnostics(), *also_taken}.intersection(settings.plugin.parameters)
        if taken:
            raise InputError(
                f"{settings.plugin} has a parameter {min(taken)!r}, but that name is taken by a "
                "grid's key or a column of the results. Rename the parameter."
            )


def schema_of(settings: Iterable[Settings]) -> pa.Schema:
    """Every built-in setting has its column in any study. A plug-in's parameters add theirs."""
    types: dict[str, set[type]] = {"method": {str}}
    types |= {key: {type(field.default)} for key, field in registry.fields().items()}
    for one in settings:
        for key in [*one.plugin.parameters, PLUGIN_CHECKSUM] if one.plugin else []:
            types.setdefault(key, set()).update({type(one[key])} - {type(None)})
    return result_schema(types, _diagnostics())
