"""Every method by name, and from a user's values to the settings of one."""

import inspect
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from pydantic.fields import FieldInfo

from hybrid import learners
from hybrid.errors import InputError
from hybrid.learners.networks.base import NetworkLearner
from hybrid.learners.networks.plain import (
    ArchitectureLearner,
    Discriminative,
    PlainLearner,
    plain_learners,
)
from hybrid.learners.plugins import catalogue
from hybrid.learners.plugins.estimator import EstimatorLearner
from hybrid.networks import architectures
from hybrid.notices import notify
from hybrid.options import Options, unknown_key
from hybrid.training.learner import Learner
from hybrid.training.settings import Settings
from hybrid.training.stored import CONTEXT, LAYOUT, PLUGIN_CHECKSUM, TERM, TERM_CHECKSUM

_RETIRED = {"auto": "auto2"}


@cache
def built_in() -> dict[str, Learner]:
    """Find every built-in method. No learner imports this module, so the search hides no cycle."""
    by_name: dict[str, Learner] = {learner.name: learner for learner in plain_learners()}
    for entry in pkgutil.walk_packages(learners.__path__, f"{learners.__name__}."):
        for value in vars(import_module(entry.name)).values():
            if isinstance(value, type) and issubclass(value, Learner) and "name" in vars(value):
                by_name[value.name] = value()
    return dict(sorted(by_name.items()))


@cache
def _groups() -> dict[str, type[Options]]:
    return {
        key: group
        for learner in built_in().values()
        for network in architectures.names()
        for group in learner.option_groups_on(network)
        for key in group.model_fields
    }


def fields() -> dict[str, FieldInfo]:
    """Return every setting of the built-in methods."""
    return {key: group.model_fields[key] for key, group in _groups().items()}


def readers_of(key: str) -> list[str]:
    return [
        name
        for name, learner in built_in().items()
        if any(key in learner.defaults(network) for network in architectures.names())
    ]


def learner_named(method: Any) -> Learner:
    if isinstance(method, str):
        if method in built_in() and ("estimator", method) not in catalogue.ENTRIES:
            return built_in()[method]
        if plugin := catalogue.find("estimator", method):
            return EstimatorLearner(plugin)
        if method in _RETIRED:
            raise InputError(
                f"the method {method} is no longer trained, though its saved models still predict. "
                f"Set method to {_RETIRED[method]}, which takes its place."
            )
    raise catalogue.unknown("method", "estimator", method, built_in())


def method_of(values: Mapping[str, Any]) -> Any:
    """Return the method that `values` name. With none, α gives HDGM, and a network's keys D."""
    if values.get("method") is not None:
        return values["method"]
    plain, blend = built_in()["discriminative"], built_in()["auto2"]
    if values.keys() & (built_in()["hdgm"].defaults().keys() - plain.defaults().keys()):
        return "hdgm"
    of_networks = {key for network in architectures.names() for key in plain.defaults(network)}
    of_networks.add(TERM)
    return plain.name if values.keys() & (of_networks - blend.defaults().keys()) else blend.name


def _learner_of(values: Mapping[str, Any]) -> Learner:
    return learner_named(method_of(values))


def keys_read(values: Mapping[str, Any]) -> set[str]:
    """Return the keys that count for the method and the plug-in that `values` name."""
    learner = _learner_of(values)
    plugin = learner.plugin_in(values)
    of_plugin = [*plugin.parameters, PLUGIN_CHECKSUM] if plugin else []
    if isinstance(learner, NetworkLearner):
        of_plugin += [
            TERM,
            TERM_CHECKSUM,
            *(term.parameters if (term := learner.term_in(values)) else ()),
        ]
    return {"method", *learner.defaults(values.get("network")), *of_plugin}


def preset_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults that come with the network that `values` name."""
    return dict(_architecture_of(values).preset)


def _architecture_of(values: Mapping[str, Any]) -> architectures.Architecture:
    learner = built_in().get(str(values.get("method")))
    is_fixed = isinstance(learner, ArchitectureLearner)
    if is_fixed:
        return architectures.named(values["method"])
    return Discriminative().architecture(values.get("network"))


def type_of(key: str, values: Mapping[str, Any]) -> type | None:
    """Return a setting's type, if the method or the plug-in that `values` name reads it."""
    learner = _learner_of(values)
    for plugin in (learner.plugin_in(values), learner.term_in(values)):
        if plugin and key in plugin.parameters:
            return plugin.type_of(key)
    return type(fields()[key].default) if key in keys_read(values) & fields().keys() else None


def resolve(values: Mapping[str, Any]) -> Settings:
    """Validate the values. A key that only other methods or plug-ins read is dropped."""
    values = dict(values)
    if of_stored := {key: values.pop(key) for key in (LAYOUT, CONTEXT) if key in values}:
        return resolve(values).with_values(**of_stored)
    candidates = values.pop("candidates", ())
    if isinstance(candidates, str) or not isinstance(candidates, Sequence):
        raise InputError(f"candidates must be a list of settings, not {candidates!r}.")
    if candidates:
        values["candidates"] = list(map(_candidate, candidates))
    _check_others(values, values.keys() - keys_read(values) - {"candidates", PLUGIN_CHECKSUM})
    return _learner_of(values).settings(**{k: v for k, v in values.items() if k != "method"})


def _candidate(values: Any) -> Settings:
    if not isinstance(values, Mapping | Settings):
        raise InputError(
            f"each of the candidates must be a dictionary of settings, not {values!r}."
        )
    return values if isinstance(values, Settings) else resolve(values)


def _check_others(values: Mapping[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        if key in (TERM, *catalogue.parameters()):
            continue
        plugin = _learner_of(values).plugin_in(values)
        if plugin and key in inspect.signature(plugin.factory).parameters:
            raise InputError(
                f"{key} of {plugin} can't be set in a study. Only parameters whose default is a "
                "number, text, a boolean or None can, so build it from such a one."
            )
        if key not in _groups():
            raise unknown_key(key, ["method", TERM, *_groups(), *catalogue.parameters()])
        _groups()[key].parse({key: values[key]})


def check_network_is_read(every: Sequence[Mapping[str, Any]]) -> None:
    """Refuse another `network` where every method is a network of its own."""
    methods = list(dict.fromkeys(map(method_of, every)))
    are_fixed = all(isinstance(learner_named(name), ArchitectureLearner) for name in methods)
    if are_fixed and any(values.get("network", methods[0]) not in methods for values in every):
        raise InputError(
            f"network has no effect on {' or '.join(methods)}. Remove it, or set another method."
        )


def check_keys_are_read(keys: Mapping[str, Any], every: Iterable[Mapping[str, Any]]) -> None:
    """Refuse a key that none of `every` reads, as its values would change nothing."""
    every = list(every)
    read = set[str]().union(*map(keys_read, every))
    methods = list(dict.fromkeys(map(method_of, every)))
    chosen = list(map(learner_named, methods))
    fixed = [learner.name for learner in chosen if isinstance(learner, ArchitectureLearner)]
    check_network_is_read(every)
    for key, value in keys.items():
        if key in read or key == "candidates":
            continue
        if (key, value) == ("alpha", 1) and any(isinstance(m, PlainLearner) for m in chosen):
            continue  # α = 1 is what a plain network is, so saying so is no mistake
        if key == TERM:
            raise InputError(f"a term is added to a network, and {' or '.join(methods)} is none.")
        readers = readers_of(key)
        if set(readers) & set(methods) or (fixed == methods and "discriminative" in readers):
            title = _architecture_of(every[0]).title
            raise InputError(f"{key} has no effect on {title}. Remove it.")
        remedy = (
            f"set method to one that reads it: {', '.join(readers)}"
            if readers
            else f"use the plug-in that reads it: {catalogue.parameters()[key]}"
        )
        if fixed and readers and all(built_in()[name].twin() for name in readers):
            remedy += f', with network = "{fixed[0]}"'
        raise InputError(f"{key} has no effect on {' or '.join(methods)}. Remove it, or {remedy}.")


def notify_of_idle_keys(every: Iterable[Mapping[str, Any]]) -> None:
    """Name each key that is read, but that the other values leave idle in all of these."""
    idle: dict[str, str] = {}
    used: set[str] = set()
    for values in every:
        learner = _learner_of(values)
        read = values.keys() & learner.defaults(values.get("network"))
        idle_here = learner.idle({key: values[key] for key in read})
        idle |= idle_here
        used |= read - idle_here.keys()
    for key, needed in idle.items():
        if key not in used:
            notify(f"{key} has no effect without {needed}, so all of its values give one model.")
