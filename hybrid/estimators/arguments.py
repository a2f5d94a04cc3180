"""The methods' settings as the arguments of a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from hybrid.errors import listing
from hybrid.learners import registry
from hybrid.learners.plugins import catalogue
from hybrid.networks.options import DEFAULT_NETWORK
from hybrid.notices import notify
from hybrid.plugins import load_plugins
from hybrid.trained import notify_of_edits
from hybrid.training.plugin import NAMED_BY
from hybrid.training.settings import Settings

_RUNNING = {"random_state": 0, "init": 0, "device": "cpu", "allow_shift": False}
_DEFAULTS = {
    **{key: field.default for key, field in registry.fields().items()},
    "class_weight": None,
    "candidates": (),
    "term": None,
    **_RUNNING,
}


class SettingsAsArguments(BaseEstimator):
    """An estimator whose keyword arguments are the settings of the methods and of plug-ins.

    It stores only the arguments that are given, because the defaults of the others depend on the
    network or the plug-in that those name.
    """

    method: str | None
    _passed: list[str]  # the given names, kept so that `fit` can refuse an unknown one

    def __init__(self, method: str | None = None, **settings: Any) -> None:
        self.__dict__.update(method=method, **settings)
        self._passed = list(settings)

    def __getattr__(self, name: str) -> Any:
        """Return the default of a setting that was not given."""
        if not name.startswith("_") and name in (defaults := self._defaults()):
            return defaults[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _defaults(self) -> dict[str, Any]:
        return _DEFAULTS | registry.preset_of(vars(self)) | self._plugin_defaults()

    def _plugin_defaults(self) -> dict[str, Any]:
        named = ((kind, str(vars(self).get(key))) for kind, key in NAMED_BY.items())
        entries = filter(None, map(catalogue.ENTRIES.get, named))
        return {key: value for entry in entries for key, value in entry.current().defaults.items()}

    def _given(self) -> dict[str, Any]:
        arguments = {"method", *_DEFAULTS, *self._passed, *self._plugin_defaults()}
        return {key: value for key, value in vars(self).items() if key in arguments}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's arguments.

        Parameters
        ----------
        deep : bool
            If true, every setting is listed, and `method` is the one that `fit` would train. If
            false, only the given ones are, which is what `clone` copies and `repr` shows.

        Returns
        -------
        dict
            Each argument's value by its name.
        """
        given = self._given()
        params = given | super().get_params(deep)
        if deep:
            # Beside every default, a method of None would mean another one.
            params = self._defaults() | params | {"method": registry.method_of(given)}
        elif self.method is None:
            del params["method"]
        return dict(sorted(params.items()))

    def set_params(self, **params: Any) -> Self:
        """Change arguments. A plug-in and its parameters may be set in one call.

        Parameters
        ----------
        **params
            The new values by name. An unknown name raises ValueError.

        Returns
        -------
        self
        """
        self._passed = [*self._passed, *(key for key in params if key in catalogue.parameters())]
        self.__dict__.update({key: params[key] for key in params if key in self._passed})
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        """Add the plug-ins in use to the pickle, because joblib's workers start with none."""
        candidates = [candidate for candidate in self.candidates if isinstance(candidate, Mapping)]
        keys = [
            (kind, str(values.get(key)))
            for values in (vars(self), *candidates)
            for kind, key in NAMED_BY.items()
        ]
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
            if key not in _RUNNING and (key != "term" or value is not None)
        }
        if isinstance(values.get("class_weight", ""), Mapping | None):
            del values["class_weight"]
        settings = registry.resolve(values)
        if values.get("network", DEFAULT_NETWORK) != DEFAULT_NETWORK:
            registry.check_network_is_read([values])
        notify_of_edits(values, settings)
        if self.method is None and (idle := sorted(values.keys() - registry.keys_read(values))):
            notify(
                f"No method is named, so it is {settings.method}, which ignores {listing(idle)}."
            )
        return settings
