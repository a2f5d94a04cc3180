"""The columns of the results. Those for settings and diagnostics come from the study's methods."""

import json
from collections.abc import Iterable, Mapping

import pyarrow as pa

from hybrid.errors import NewerFormatError
from hybrid.storage.migrations import store as migrations
from hybrid.tasks import TASKS
from hybrid.tasks.instances import OF_INSTANCES
from hybrid.training.stored import MethodInfo, StoredSettings

FORMAT = 4
FORMAT_KEY = b"hybrid-mil results format"

_PARTS = ("train", "test")
_METRICS = [metric for task in TASKS for metric in task.metrics]
_IDENTITY = {
    **dict.fromkeys(
        ("trial_id", "dataset", "data_checksum", "task", "split_scheme", "external_to"), pa.string()
    ),
    **dict.fromkeys(("split_seed", "fold", "init", "seed"), pa.int64()),
}
_OUTCOME = {
    **dict.fromkeys(("settings", "card", "status"), pa.string()),
    **dict.fromkeys(("n_train", "n_test"), pa.int64()),
    **{f"{part}_{metric.key}": pa.float64() for part in _PARTS for metric in _METRICS},
    **{
        f"{part}_{metric.label_key}": pa.list_(pa.float64())
        for part in _PARTS
        for metric in _METRICS
        if metric.by_label
    },
    "threshold": pa.float64(),
    "balanced_threshold": pa.float64(),
    **{metric.column: pa.float64() for metric in OF_INSTANCES},
    "n_parameters": pa.int64(),
}
_BAGS = {
    "test_bags": pa.list_(pa.int32()),
    "test_bag_ids": pa.list_(pa.string()),
    "test_groups": pa.list_(pa.int32()),
    "test_labels": pa.list_(pa.int32()),
    "test_targets": pa.list_(pa.list_(pa.float64())),  # in their place, if they are no classes
    "test_logits": pa.list_(pa.list_(pa.float32())),
    "test_instance_shares": pa.list_(pa.list_(pa.float64())),
}
_ORIGIN = {
    **dict.fromkeys(("seconds", "cpu_seconds", "training_seconds"), pa.float64()),
    **dict.fromkeys(("worker", "hardware", "versions"), pa.string()),
}
FIXED = _IDENTITY | _OUTCOME | _BAGS | _ORIGIN
BAG_COLUMNS = tuple(_BAGS)


def check_format(version: int, latest: int, name: str) -> None:
    """Refuse the file `name` if a later release wrote it."""
    if version > latest:
        raise NewerFormatError(
            f"{name} has format version {version}, and this release reads up to {latest}. "
            "Upgrade hybrid-mil."
        )


def result_schema(
    settings: Mapping[str, Iterable[type]], diagnostics: Mapping[str, type]
) -> pa.Schema:
    """Return all columns, from the Python types that each setting and each diagnostic takes."""
    of_settings = {key: _common(map(_arrow_type, types)) for key, types in settings.items()}
    of_diagnostics = {key: _arrow_type(kind) for key, kind in diagnostics.items()}
    return pa.schema(_IDENTITY | of_settings | _OUTCOME | of_diagnostics | _BAGS | _ORIGIN)


def unified(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return every column of any of the schemas, in a type that holds all of its values."""
    types: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for field in schema:
            types.setdefault(field.name, []).append(field.type)
    return pa.schema({name: FIXED.get(name) or _common(kinds) for name, kinds in types.items()})


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give the table exactly the schema's columns. Those that it lacks are null."""
    present = set(table.schema.names)
    columns = [table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.Table.from_arrays(columns, names=schema.names).cast(schema)


def stored_settings(text: str, info: str | None) -> StoredSettings:
    """Read the columns `settings` and `card` of a row of any format."""
    stored = json.loads(info) if isinstance(info, str) else None
    named, known = migrations.settings_and_card(json.loads(text), stored)
    return StoredSettings(named, MethodInfo.model_validate(known))


def _arrow_type(kind: type) -> pa.DataType:
    return {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}.get(kind, pa.string())


def _common(types: Iterable[pa.DataType]) -> pa.DataType:
    distinct = set(types)
    if len(distinct) == 1:
        return distinct.pop()
    return pa.float64() if distinct <= {pa.int64(), pa.float64()} else pa.string()
