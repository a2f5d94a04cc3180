"""The columns that a study's results get from its methods."""

from collections.abc import Iterable

import pyarrow as pa

from hybrid.errors import InputError
from hybrid.learners import registry
from hybrid.training.settings import Settings
from hybrid.training.stored import PLUGIN_CHECKSUM, TERM, TERM_CHECKSUM
from sweeps.store.schema import FIXED, result_schema

_OF_PLUGINS = (PLUGIN_CHECKSUM, TERM, TERM_CHECKSUM)


def _diagnostics() -> dict[str, type]:
    learners = registry.built_in().values()
    return {key: kind for learner in learners for key, kind in learner.diagnostics.items()}


def check_parameter_names(settings: Settings, also_taken: Iterable[str]) -> None:
    """Refuse a plug-in whose parameter has the name of a column, or one of `also_taken`."""
    for plugin in filter(None, (settings.plugin, settings.term)):
        taken = {*FIXED, *_diagnostics(), *also_taken}.intersection(plugin.parameters)
        if taken:
            raise InputError(
                f"{plugin} has a parameter {min(taken)!r}, but that name is taken by a "
                "grid's key or a column of the results. Rename the parameter."
            )


def schema_of(every: Iterable[Settings]) -> pa.Schema:
    """Return a study's columns: one for every built-in setting, and for its plug-ins' too."""
    types: dict[str, set[type]] = {"method": {str}}
    types |= {key: {type(field.default)} for key, field in registry.fields().items()}
    for settings in every:
        if settings.plugin or settings.term:
            for key in (
                *settings.info.parameters,
                *filter(settings.named.__contains__, _OF_PLUGINS),
            ):
                types.setdefault(key, set()).update({type(settings[key])} - {type(None)})
    return result_schema(types, _diagnostics())
