"""Model files of formats 1 to 3, as the JSON that says how their arrays fit together."""

import re
from collections.abc import Mapping
from typing import Any

from hybrid.storage.migrations.settings import defaults_of, named
from hybrid.types import Array

Json = dict[str, Any]
_HOLDING_INSTANCES = ("auto", "miles", "mind", "set_kernel")


def model(content: Json, version: int, arrays: Mapping[str, Array]) -> Json:
    """As format 4."""
    if version >= 4:
        return content
    fields: Json = {"task": "classification", "target_scale": [0.0, 1.0], "training_marks": None}
    fields |= _upgraded(content, arrays)["dict"]
    marks = fields.pop("training_marks")
    reading = _reading(fields.pop("read_options")["dict"])
    numbers = {"width": fields.pop("features"), "names": fields.pop("feature_names")}
    return {
        "dict": fields
        | {
            "parameters": {"dict": _parameters(fields["parameters"]["dict"])},
            "schema": {"bags_schema": {"child": {"numbers_schema": numbers}}},
            "recipe": {"dict": _recipe(reading, fields["task"])},
            "cautions": reading.get("cautions", []),
            "marks": marks and _marks(marks["dict"]),
            **dict.fromkeys(("familiar", "prior", "probe")),
        }
    }


def _parameters(given: Json) -> Json:
    """The estimator's arguments, so that fitting a loaded model again trains what it was."""
    parameters = defaults_of(given) | {"class_weight": None} | given
    if candidates := given.get("candidates"):
        parameters["candidates"] = [_candidate(candidate) for candidate in candidates]
    methods = [
        given["method"],
        *(candidate.get("dict", {}).get("method") for candidate in candidates or ()),
    ]
    if {*methods} & {*_HOLDING_INSTANCES} or "auto2" in methods[1:]:
        parameters["keep_instances"] = True
    return parameters


def _candidate(candidate: Json) -> Json:
    if "dict" not in candidate:
        return candidate
    given = {"method": "hdgm"} | candidate["dict"]
    return {"dict": defaults_of(given) | given}


def _reading(reading: Json) -> Json:
    """Format 1 named the label only as the first of the columns that were no features."""
    others = reading.get("other_columns")
    return {"label_column": others[0].rsplit(" in ", 1)[0] if others else None} | reading


def _recipe(reading: Json, task: str) -> Json:
    roles = {role: reading.get(f"{role}_column") for role in ("bag", "label", "group")}
    left_out = [name for name in reading.get("other_columns", []) if name not in roles.values()]
    return {
        **roles,
        **reading.get("target", {"dict": {}})["dict"],
        "task": task,
        "left_out": {"dict": dict.fromkeys(left_out, "no feature of the model")},
        "classes": reading.get("kept_classes") or [],
        "first_index": reading.get("first_index"),
        "merges_files": reading.get("files_joined"),
    }


def _marks(marks: Json) -> Json:
    return {"marks": {"digests": marks["bags"], "patients": marks.get("groups")}}


def _upgraded(value: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(value, list):
        return [_upgraded(item, arrays) for item in value]
    if not isinstance(value, dict) or "array" in value:
        return value
    ((kind, fields),) = value.items()
    if kind == "settings":
        return {kind: named(fields)}
    fields = {key: _upgraded(item, arrays) for key, item in fields.items()}
    if kind in ("network", "generative_network") and "outputs" not in fields:
        return {kind: _network_of_format_1(fields, arrays)}
    if kind == "references":  # whose norms are now worked out
        return {kind: {k: item for k, item in fields.items() if k != "norms"} | {"largest": 2000}}
    if kind == "forest":
        gives = {"regression": "number", "multilabel": "labels"}.get(
            fields.pop("task", ""), "classes"
        )
        return {kind: fields | {"gives": gives}}
    if kind == "kernel_machine":
        return {"matching": _matching(fields)}
    return {kind: fields}


def _network_of_format_1(fields: Json, arrays: Mapping[str, Array]) -> Json:
    def renamed(name: str) -> str:
        name = re.sub(r"^instance(\d+)", r"instance.\1", name)
        return re.sub(r"^(attention|gate|score|prototypes)\.", r"pooling.\1.", name)

    weights = {renamed(name): array for name, array in fields["weights"]["dict"].items()}
    bias = arrays[weights["output.bias"]["array"]]
    added = {"outputs": len(bias), "dtype": bias.dtype.name, "seed": 0}
    return fields | added | {"weights": {"dict": weights}}


def _matching(machine: Json) -> Json:
    """One machine on references of its own, which thinned no new bag."""
    view = machine["view"]["view"]
    references = {key: view[key] for key in ("scaler", "cap", "spread")}
    return {
        "threshold": machine["threshold"],
        "diagnostics": machine["diagnostics"],
        "references": {"references": references | {"bags": view["reference"], "largest": 10**9}},
        "machines": {"dict": {view["kind"]: machine["svm"]}},
    }
