"""Short names for settings that still tell every two of them apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from hybrid.settings import Settings

_SYMBOLS = {"alpha": "α", "nu": "ν", "xi": "ξ", "beta": "β"}
_METHODS = {
    "discriminative": "D",
    "hdgm": "HDGM",
    "hybrid_vae": "hybrid VAE",
    "separate_vae": "separate VAE",
    "semi_supervised": "semi-supervised",
}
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


def varying_keys(settings: Iterable[Settings]) -> list[str]:
    """Keys that take several values among the settings that read them."""
    seen = defaultdict(set)
    for one in settings:
        for key, value in one.in_effect().items():
            seen[key].add(value)
    return [key for key in Settings.model_fields if len(seen[key]) > 1 and key != "method"]


def name_of(values: Mapping[str, Any], keys: Iterable[str]) -> str:
    shown = [key for key in keys if key in values]
    if values["method"] == "discriminative":
        shown = [key for key in shown if key != "alpha"]
    method = _METHODS.get(values["method"], values["method"])
    return " ".join([method, *(f"{symbol(key)}={show(values[key])}" for key in shown)])


def name_all(settings: Mapping[str, Settings]) -> dict[str, str]:
    """Greek keys that vary are always shown; others only where they leave their default."""
    varying = list(dict.fromkeys([*_ALWAYS, *varying_keys(settings.values())]))
    names, seen = {}, Counter[str]()
    for canonical, one in settings.items():
        changed = one.changed()
        name = name_of(
            one.in_effect(), [k for k in varying if k in changed or k in (*_ALWAYS, "xi")]
        )
        if one.candidates:
            name += f" (best of {len(one.candidates)})"
        seen[name] += 1
        names[canonical] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return names


def shared_settings(settings: Iterable[Settings]) -> str:
    """What the names leave out because it is the same throughout, and not the default."""
    settings = list(settings)
    hidden = {"method", "candidates", *_ALWAYS, *varying_keys(settings)}
    shared = {k: v for one in settings for k, v in one.changed().items() if k not in hidden}
    return ", ".join(f"{symbol(key)}={show(value)}" for key, value in shared.items())
