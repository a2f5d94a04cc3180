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


def equation(key: str, value: Any) -> str:
    return f"{symbol(key)}={show(value)}"


def varying_keys(settings: Iterable[StoredSettings]) -> list[str]:
    """Keys that take several values among the settings that read them."""
    seen = defaultdict(set)
    for setting in settings:
        for key, value in setting.values.items():
            seen[key].add(value)
    return [key for key in seen if len(seen[key]) > 1 and key not in _NO_KEYS]


def name_of(title: str, values: Mapping[str, Any], keys: Container[str]) -> str:
    shown = [key for key in values if key in keys]
    if values.get("alpha") == 1:  # which is a network with no generative term
        shown = [key for key in shown if key != "alpha"]
    return " ".join([title, *(equation(key, values[key]) for key in shown)])


def _naming_a_plugin(setting: StoredSettings) -> list[str]:
    return [
        key for key in ("network", "pooling") if setting.values.get(key) in setting.info.plugins
    ]


def name_all(
    settings: Mapping[str, StoredSettings], given: Mapping[str, str] | None = None
) -> dict[str, str]:
    """A distinct name for each setting, by its text.

    A name that the study has `given` to several settings is followed by what sets them apart.
    """
    names, alike = _plain_names(settings), defaultdict(list)
    for text, name in (given or {}).items():
        alike[name].append(settings[text])
    for name, members in alike.items():
        keys, mixed = varying_keys(members), len({member.method for member in members}) > 1
        for member in members:
            title = f"{name}, {member.info.title}" if mixed else name
            names[member.text] = name_of(title, member.values, keys)
    seen = Counter[str]()
    for text, name in names.items():
        seen[name] += 1
        if seen[name] > 1:
            names[text] = f"{name} #{seen[name]}"
    return names


def _plain_names(settings: Mapping[str, StoredSettings]) -> dict[str, str]:
    """Names with the Greek and plug-ins' keys that vary, and others where off their default."""
    varying, names = [*_ALWAYS, *varying_keys(settings.values())], {}
    for text, setting in settings.items():
        always = (*_ALWAYS, "xi", *setting.info.parameters)
        keys = [key for key in varying if key in setting.changed or key in always]
        names[text] = name_of(
            setting.info.title, setting.values, [*keys, *_naming_a_plugin(setting)]
        )
        if setting.info.candidates:
            names[text] += f" (best of {len(setting.info.candidates)})"
    return names


def shared_settings(settings: Iterable[StoredSettings]) -> str:
    """What the names leave out because it is the same throughout, and not the default."""
    settings = list(settings)
    hidden = {*_NO_KEYS, *_ALWAYS, *varying_keys(settings)}
    hidden.update(key for setting in settings for key in _naming_a_plugin(setting))
    shared = {k: v for setting in settings for k, v in setting.changed.items() if k not in hidden}
    return ", ".join(equation(key, value) for key, value in shared.items())
