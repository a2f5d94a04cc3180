"""The entries of a study's `datasets`: where each one's data is, and how to read it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from hybrid.errors import InputError, inside, listing
from hybrid.loading import is_built_in
from hybrid.reading.options import SPLIT_OPTIONS, TARGET_OPTIONS, ReadOptions, with_paths
from hybrid.samples.files.location import is_address, without_query
from sweeps.store.manifest import ReportOptions

# What an external set takes from its data set. Its columns are found as a model would find them.
_INHERITED = ("classes", "features_key", "decimal", "allow_shift")
_OF_A_TARGET = ("name", "task", *(o for o in TARGET_OPTIONS if o != "label_columns"), "margin")


@dataclass(frozen=True)
class DataSource:
    name: str
    source: str | Path  # a built-in name, an absolute path or an address
    options: dict[str, Any]
    external: tuple["DataSource", ...] = ()
    target: str | None = None  # its name, where the entry lists several
    margin: float | None = None  # of that target's verdicts


def sources_of(entries: list[str | dict[str, Any]], folder: Path) -> tuple[DataSource, ...]:
    """Paths are relative to `folder`."""
    sources, named = [], dict[str, DataSource]()
    for source in (s for entry in entries for s in _by_target(entry, folder, len(entries) > 1)):
        if named.get(source.name) != source:
            sources.append(source)
            for member in (source, *source.external):
                if named.setdefault(member.name, member) is not member:
                    raise InputError(
                        f"two data sets are called {member.name!r}. Name one: "
                        '{ path = "FILE", name = "NAME" }.'
                    )
    return tuple(sources)


def _by_target(entry: Any, folder: Path, has_others: bool) -> list[DataSource]:
    """An entry with `targets` is a data set for each of them."""
    if not isinstance(entry, dict) or "targets" not in entry:
        return [_source(entry, folder)]
    shared, targets = _with_targets(entry, {})
    external = shared.pop("external", [])
    with inside("external"):
        others = [
            _with_targets(e, targets)
            for e in (external if isinstance(external, list) else [external])
        ]
    cohort, sources = _source(shared, folder), []
    for name, target in targets.items():
        # A column that only picks the bags, such as the subtype of a study of survival, is its own.
        secrets = [c for other in targets.values() for c in other.columns if c not in target.read]
        options = shared | target.options | {"other_targets": secrets}
        options["name"] = f"{cohort.name} {name}" if has_others else name
        options["external"] = [
            of_set | its[name].reading | {"name": f"{_source(of_set, folder).name} {name}"}
            for of_set, its in others
            if name in its
        ]
        sources.append(replace(_source(options, folder), target=name, margin=target.margin))
    return sources


def _with_targets(
    entry: Any, of_cohort: dict[str, "_Target"]
) -> tuple[dict[str, Any], dict[str, "_Target"]]:
    """Part an entry's other keys from its targets. An external set has its cohort's by default."""
    options = dict(entry) if isinstance(entry, dict) else {"path": entry}
    with inside("targets"):
        if both := options.keys() & set(_OF_A_TARGET) - {"name", "classes"}:
            raise InputError(f"{listing(sorted(both))} belongs to one target. Move it there.")
        if "targets" not in options:
            return options, of_cohort
        if not isinstance(listed := options.pop("targets"), list) or not listed:
            raise InputError(
                'give a list, such as ["subtype", { label_column = "age", task = "regression" }].'
            )
        targets = {target.name: target for target in map(_Target.of, listed)}
        if len(targets) < len(listed):
            raise InputError("two of them have one name. Give each a `name` of its own.")
        if of_cohort and (odd := targets.keys() - of_cohort.keys()):
            raise InputError(
                f"{listing(odd)} is none of {listing(of_cohort)}. Give it that `name`."
            )
    return options, targets


class _Target(NamedTuple):
    name: str
    options: dict[str, Any]
    columns: list[str]  # that hold it
    read: list[str]  # those, and any that picks its bags
    margin: float | None

    @property
    def reading(self) -> dict[str, Any]:
        """An external set has the positive class of the models that it tests."""
        return {key: value for key, value in self.options.items() if key != "positive_class"}

    @classmethod
    def of(cls, entry: Any) -> "_Target":
        options = dict(entry) if isinstance(entry, dict) else {"label_column": entry}
        if odd := options.keys() - set(_OF_A_TARGET):
            raise InputError(f"a target may have {listing(_OF_A_TARGET, 12)}, not {listing(odd)}.")
        name, margin = options.pop("name", None), options.pop("margin", None)
        if margin is not None:
            margin = ReportOptions.parse({"margin": margin}).margin
        parsed = ReadOptions.parse(options)
        label = [parsed.label_column] if parsed.label_column else []
        if not (columns := parsed.target_columns or label):
            raise InputError("each target must name its column, as with `label_column`.")
        return cls(str(name or columns[0]), options, columns, [*columns, *label], margin)


def _source(entry: Any, folder: Path, inherited: dict[str, Any] | None = None) -> DataSource:
    options = dict(entry) if isinstance(entry, dict) else {"path": entry}
    path, name, external = (options.pop(key, None) for key in ("path", "name", "external"))
    if not isinstance(path, str) or not isinstance(name, str | None):
        raise InputError('a table needs path = "FILE", and its name, if any, must be text.')
    if inherited is not None and (external or options.keys() & set(SPLIT_OPTIONS)):
        raise InputError("an external set is tested whole, so it has no splits or external sets.")
    ReadOptions.parse(options := (inherited or {}) | options)
    options = with_paths(options, lambda path: _within(folder, path))
    handed_on = {key: options[key] for key in _INHERITED if key in options}
    with inside("external"):
        listed = external if isinstance(external, list) else [external]
        others = tuple(_source(other, folder, handed_on) for other in listed if other is not None)
    if is_built_in(path):
        return DataSource(name or path.lower(), path.lower(), options, others)
    located = path if is_address(path) else folder / Path(path).expanduser()
    return DataSource(name or name_of(located), located, options, others)


def _within(folder: Path, path: str) -> str:
    return path if is_address(path) else str(folder / Path(path).expanduser())


def name_of(source: str | os.PathLike[str]) -> str:
    """What a data set is called unless it is named."""
    return Path(Path(without_query(source)).name.removesuffix(".gz").removesuffix(".zip")).stem


def with_absolute_paths(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        kept = {
            k: v for k, v in value.items() if k in ("grid", "inputs", "targets")
        }  # where keys are names
        value = {k: with_absolute_paths(item, k) for k, item in value.items()} | kept
        return with_paths(value, lambda path: _within(Path.cwd(), path))
    if isinstance(value, list):
        return [with_absolute_paths(item, key) for item in value]
    is_path = key == "plugins" or (
        key in ("datasets", "path", "external")
        and not (is_built_in(str(value)) or is_address(value))
    )
    return str(Path(value).expanduser().absolute()) if is_path and isinstance(value, str) else value
