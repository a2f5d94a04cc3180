"""The methods' settings as the arguments of a scikit-learn estimator."""

from collections.abc import Mapping
from inspect import Parameter, Signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from hybrid.errors import InputError, listing
from hybrid.learners import registry
from hybrid.learners.plugins import catalogue
from hybrid.networks.options import BUILT_IN_NETWORKS
from hybrid.notices import notify
from hybrid.plugins import load_plugins
from hybrid.training.plugin import NAMED_BY
from hybrid.training.settings import Settings
from hybrid.training.stored import PLUGIN_CHECKSUM

_RUNNING = {"random_state": 0, "init": 0, "device": "cpu", "allow_shift": False}
_DEFAULTS = {
    **{key: field.default for key, field in registry.fields().items()},
    "class_weight": None,
    "candidates": (),
    **_RUNNING,
}


class SettingsAsArguments(BaseEstimator):
    """Stores only what is given, as a plug-in may have its own default under the same name."""

    method: str | None
    _passed: list[str]

    def __init__(self, method: str | None = None, **settings: Any) -> None:
        self.__dict__.update(method=method, **settings)
        self._passed = list(settings)

    # It shows scikit-learn every setting.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
            Parameter("method", Parameter.POSITIONAL_OR_KEYWORD, default=None),
            *(Parameter(k, Parameter.KEYWORD_ONLY, default=v) for k, v in _DEFAULTS.items()),
            Parameter("plugin_parameters", Parameter.VAR_KEYWORD),
        ]
    )

    def __getattr__(self, name: str) -> Any:
        """The default of a setting that was not given."""
        defaults = {}
        if not name.startswith("_"):
            defaults = _DEFAULTS | registry.preset_of(vars(self)) | self._plugin_defaults()
        if name not in defaults:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return defaults[name]

    def _plugin_defaults(self) -> dict[str, Any]:
        for kind, key in NAMED_BY.items():
            if entry := catalogue.ENTRIES.get((kind, str(vars(self).get(key)))):
                return entry.current().defaults
        return {}

    def _given(self) -> dict[str, Any]:
        arguments = {"method", *_DEFAULTS, *self._passed, *self._plugin_defaults()}
        return {key: value for key, value in vars(self).items() if key in arguments}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = dict(super().get_params(deep))
        extra = self._plugin_defaults() | self._given()
        # Beside every default, a method of None would mean another one.
        params["method"] = registry.method_of(self._given())
        return params | {key: extra[key] for key in extra.keys() - {"method", *_DEFAULTS}}

    def set_params(self, **params: Any) -> Self:
        """A plug-in and its parameters may be set together."""
        self._passed = [*self._passed, *(key for key in params if key in catalogue.parameters())]
        self.__dict__.update({key: params[key] for key in params if key in self._passed})
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        copy.method = self.method
        for key in copy._given().keys() - vars(self).keys():
            delattr(copy, key)
        return copy

    def __getstate__(self) -> dict[str, Any]:
        """With its plug-ins, as joblib's workers start with none."""
        named = [vars(self), *(one for one in self.candidates if isinstance(one, Mapping))]
        keys = [(kind, str(one.get(key))) for one in named for kind, key in NAMED_BY.items()]
        entries = {key: catalogue.ENTRIES[key] for key in keys if key in catalogue.ENTRIES}
        carried = {key: entry.file if entry.load else entry for key, entry in entries.items()}
        return dict(super().__getstate__()) | {"_plugins": carried}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for key, carried in state.pop("_plugins", {}).items():
            if key not in catalogue.ENTRIES and isinstance(carried, str):
                load_plugins(carried)
            catalogue.ENTRIES.setdefault(key, carried)
        super().__setstate__(state)

    def _settings(self) -> Settings:
        catalogue.refresh()
        values = {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in self._given().items()
            if key not in _RUNNING
        }
        if isinstance(values.get("class_weight", ""), Mapping | None):
            del values["class_weight"]
        settings = registry.resolve(values)
        _notify_of_edits(values, settings)
        if self.method is None and (idle := sorted(values.keys() - registry.keys_read(values))):
            notify(
                f"No method is named, so it is {settings.method}, which ignores {listing(idle)}."
            )
        return settings


def stored_settings(values: Mapping[str, Any]) -> Settings:
    """The settings that a saved model holds."""
    if PLUGIN_CHECKSUM in values:
        named = [(kind, values[key]) for kind, key in NAMED_BY.items() if key in values]
        if not any(catalogue.find(kind, name) for kind, name in named):
            kind, name = [one for one in named if one[1] not in BUILT_IN_NETWORKS][-1]
            raise InputError(
                f"this model needs the plug-in {kind} {name!r}, whose code it does not hold. Give "
                "the file that registers it with `plugins`; in Python, call hybrid.load_plugins."
            )
    settings = registry.resolve(values)
    _notify_of_edits(values, settings)
    return settings


def _notify_of_edits(values: Mapping[str, Any], settings: Settings) -> None:
    if settings.plugin and values.get(PLUGIN_CHECKSUM) not in (None, settings.plugin.checksum):
        notify(
            f"The code of {settings.plugin}, or Python's version, has changed since this setting "
            "was trained.",
            is_caution=True,
        )
