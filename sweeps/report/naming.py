"""Short names for settings that still tell every two of them apart."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any

from hybrid.training.stored import PLUGIN_CHECKSUM, StoredSettings

_SYMBOLS = {"alpha": "α", "nu": "ν", "xi": "ξ", "beta": "β"}
_NO_KEYS = ("method", "candidates", PLUGIN_CHECKSUM)
_ALWAYS = ("alpha", "nu")


def symbol(key: str) -> str:
    return _SYMBOLS.get(key, key)


def show(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if value < 1e4:
        return f"{value:.12g}"
    digits, exponent = f"{value:.11e}".split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"


def varying_keys(settings: Iterable[StoredSettings]) -> list[str]:
    """Keys that take several values among the settings that read them."""
    seen = defaultdict(set)
    for one in settings:
        for key, value in one.values.items():
            seen[key].add(value)
    return [key for key in seen if len(seen[key]) > 1 and key not in _NO_KEYS]


def name_of(title: str, values: Mapping[str, Any], keys: Container[str]) -> str:
    shown = [key for key in values if key in keys]
    if values["method"] in ("discriminative", "abmil") and values.get("alpha") == 1:
        shown = [key for key in shown if key != "alpha"]
    return " ".join([title, *(f"{symbol(key)}={show(values[key])}" for key in shown)])


def _naming_a_plugin(one: StoredSettings) -> list[str]:
    return [key for key in ("network", "pooling") if one.values.get(key) in one.card.plugins]


def name_all(
    settings: Mapping[str, StoredSettings], given: Mapping[str, str] | None = None
) -> dict[str, str]:
    """A name that the study has `given` to several settings is followed by what sets them apart."""
    own = _plain_names(settings)
    alike = defaultdict(list)
    for text, name in (given or {}).items():
        alike[name].append(settings[text])
    for name, members in alike.items():
        keys, mixed = varying_keys(members), len({one.method for one in members}) > 1
        for one in members:
            own[one.text] = name_of(
                f"{name}, {one.card.title}" if mixed else name, one.values, keys
            )
    names, seen = {}, Counter[str]()
    for text, name in own.items():
        seen[name] += 1
        names[text] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return names


def _plain_names(settings: Mapping[str, StoredSettings]) -> dict[str, str]:
    """Greek keys and plug-ins' keys are shown if they vary; others only off their default."""
    varying, names = [*_ALWAYS, *varying_keys(settings.values())], {}
    for text, one in settings.items():
        always = (*_ALWAYS, "xi", *one.card.parameters)
        keys = [key for key in varying if key in one.changed or key in always]
        names[text] = name_of(one.card.title, one.values, [*keys, *_naming_a_plugin(one)])
        if one.card.candidates:
            names[text] += f" (best of {len(one.card.candidates)})"
    return names


def shared_settings(settings: Iterable[StoredSettings]) -> str:
    """What the names leave out because it is the same throughout, and not the default."""
    settings = list(settings)
    hidden = {*_NO_KEYS, *_ALWAYS, *varying_keys(settings)}
    hidden.update(key for one in settings for key in _naming_a_plugin(one))
    shared = {k: v for one in settings for k, v in one.changed.items() if k not in hidden}
    return ", ".join(f"{symbol(key)}={show(value)}" for key, value in shared.items())
