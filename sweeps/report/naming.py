"""Short names for settings that still tell every two of them apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from hybrid.training.stored import PLUGIN_CHECKSUM, TERM, TERM_CHECKSUM, StoredSettings

_SYMBOLS = {"alpha": "α", "nu": "ν", "xi": "ξ", "beta": "β"}
_NO_KEYS = ("method", "candidates", "ranges", "tries", PLUGIN_CHECKSUM, TERM, TERM_CHECKSUM)
_ALWAYS = ("alpha", "nu")
_MOST_CANDIDATES = 8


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


def name_of(
    title: str, values: Mapping[str, Any], keys: Container[str], parameters: Container[str] = ()
) -> str:
    """The title with the values of `keys`. A plug-in's `parameters` keep their own spelling."""
    return " ".join([title, *_equations(values, keys, parameters)])


def _equations(
    values: Mapping[str, Any], keys: Container[str], parameters: Container[str]
) -> Iterator[str]:
    for key, value in values.items():
        if key in keys and key in parameters:
            yield f"{key}={show(value)}"
        elif key in keys and (key, value) != ("alpha", 1):  # which is a network with no term
            yield equation(key, value)


def _naming_a_plugin(setting: StoredSettings) -> list[str]:
    return [
        key for key in ("network", "pooling") if setting.values.get(key) in setting.info.plugins
    ]


def _in_the_title(setting: StoredSettings) -> list[str]:
    """List the keys whose values a setting's title already names."""
    is_named = setting.values.get("network") in setting.info.title.lower().split()
    return [*_naming_a_plugin(setting), *(["network"] if is_named else [])]


def title_of(setting: StoredSettings) -> str:
    """A method's title, in which a plug-in's own name takes the place of D."""
    if setting.values.get("tries"):
        return title_of(setting.stored_candidates[0])
    title = setting.info.title
    for key in _naming_a_plugin(setting):
        title = setting[key] if setting.method == "discriminative" else f"{setting[key]} + {title}"
    return f"{title} + {setting[TERM]}" if TERM_CHECKSUM in setting.named else title


def _with_candidates(settings: Iterable[StoredSettings]) -> list[StoredSettings]:
    """These settings, and those that any of them chooses among, with its share of the labels."""
    every = []
    for setting in settings:
        share = {"labelled_fraction": setting["labelled_fraction"]}
        # A search's candidates hold only the middles of its ranges.
        searched = json.loads(setting.values.get("ranges", "{}"))
        share |= dict.fromkeys(searched, "searched")
        every += [setting, *(replace(c, named=c.named | share) for c in setting.stored_candidates)]
    return every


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
        varying, mixed = varying_keys(members), len(set(map(title_of, members))) > 1
        for member in members:
            title = f"{name}, {title_of(member)}" if mixed else name
            keys = set(varying).difference(_in_the_title(member))
            names[member.text] = name_of(title, member.values, keys, member.info.parameters)
    seen = Counter[str]()
    for text, name in names.items():
        seen[name] += 1
        if seen[name] > 1:
            names[text] = f"{name} #{seen[name]}"
    return names


def _plain_names(settings: Mapping[str, StoredSettings]) -> dict[str, str]:
    """Names with the Greek and plug-ins' keys that vary, and others where off their default."""
    varying, names = [*_ALWAYS, *varying_keys(_with_candidates(settings.values()))], {}
    for text, setting in settings.items():
        always = (*_ALWAYS, "xi", *setting.info.parameters)
        keys = {key for key in varying if key in setting.changed or key in always}
        keys -= set(_in_the_title(setting))
        names[text] = name_of(title_of(setting), setting.values, keys, setting.info.parameters)
        if tries := setting.values.get("tries"):
            names[text] += f" (best of {tries} tries)"
        elif setting.info.candidates:
            names[text] += f" (best of {len(setting.info.candidates)})"
    return names


def shared_settings(settings: Iterable[StoredSettings]) -> str:
    """What the names leave out because it is the same throughout, and not the default."""
    settings = _with_candidates(settings)
    hidden = {*_NO_KEYS, *_ALWAYS, *varying_keys(settings)}
    hidden.update(key for setting in settings for key in _in_the_title(setting))
    shared = {k: v for setting in settings for k, v in setting.changed.items() if k not in hidden}
    return ", ".join(equation(key, value) for key, value in shared.items())


def spelled_out(settings: Mapping[str, StoredSettings], given: Mapping[str, str]) -> list[str]:
    """A line for each name that doesn't show its values: a grid's own, or that of a choice."""
    names, plain, lines = name_all(settings, given), _plain_names(settings), []
    for text, setting in settings.items():
        if setting.values.get("tries"):
            spans = json.loads(setting["ranges"]).items()
            over = [f"{symbol(k)} from {show(s['low'])} to {show(s['high'])}" for k, s in spans]
            space = ", ".join(over) or "its listed values"
            lines.append(f"{names[text]}: searched in each training set, over {space}.")
        elif candidates := setting.stored_candidates:
            every = _plain_names({**settings, **{c.text: c for c in candidates}})
            among = [every[candidate.text] for candidate in candidates[:_MOST_CANDIDATES]]
            more = len(candidates) - len(among)
            rest = f"; and {more:,} more" if more else ""
            lines.append(
                f"{names[text]}: chosen in each training set from {'; '.join(among)}{rest}."
            )
        elif names[text] != plain[text] and text in given:
            lines.append(f"{names[text]}: {plain[text]}.")
    return lines
