"""What was understood of a data set."""

import os
from typing import Any

import tomli_w

from hybrid.errors import listing
from hybrid.loading import load
from hybrid.notices import collected
from hybrid.reading.options import with_paths
from hybrid.samples.files.location import without_query
from sweeps.console import printable, with_flags


def inspect(
    data: Any, data_dir: str | os.PathLike[str] | None = None, **read_options: Any
) -> dict[str, Any]:
    """Read and check a data set, and say what was understood of it.

    Parameters
    ----------
    data : str, path or DataFrame
        As for `hybrid.load_dataset`.
    data_dir : path, optional
        A folder that holds the built-in sets. The default is $HYBRID_MIL_DATA.
    **read_options
        The reading options, such as `bag_column`.

    Returns
    -------
    dict
        The counts, the classes, the bags' sizes, the columns' roles and the notices. Its `recipe`
        is an entry for a study's `datasets`, which reads the data in the same way. Of a folder
        that stays on disk only the headers are read, so it has no checksum here.
    """
    with collected():  # the notices are part of the result
        dataset = load(data, data_dir, read_options, reads_values=False)
    entry = with_paths(dataset.recipe.as_options(), without_query)
    if isinstance(data, str | os.PathLike):
        entry = {"path": without_query(os.fspath(data))} | entry
    return dataset.summary() | {"recipe": entry}


def describe(summary: dict[str, Any]) -> str:
    sizes, columns = summary["bag_sizes"], summary["columns"]
    target = dict(columns.get("target", {}))
    facts = {
        "bags": summary["bags"],
        "instances": summary["instances"],
        "features": summary["features"],
        "task": summary["task_in_words"] and f"{summary['task']}: {summary['task_in_words']}",
        "classes": ", ".join(
            f"{name} ({count} bags)" for name, count in summary["classes"].items()
        ),
        "positive class": summary["positive_class"],
        "unlabelled bags": summary["unlabelled"],
        "groups": summary["groups"],
        "bag sizes": f"{sizes['min']} to {sizes['max']}, median {sizes['median']:g}",
        **{f"{role} column": columns.get(role) for role in ("bag", "label", "group")},
        "patients": columns.get("patients"),
        "label columns": listing(target.pop("label_columns", columns.get("labels", []))),
        **{key.replace("_", " "): name for key, name in target.items()},
        "splits": summary["splits"]
        and f"{len(summary['splits']['names'])} {summary['splits']['origin']}",
        "feature columns": listing(columns.get("features", [])),
        "lists": listing(columns.get("lists", [])),
        "categories": listing(columns.get("categories", [])),
        "covariates": listing(columns.get("covariates", [])),
        "constant in bags": "metadata" in columns
        and f"{listing(columns['metadata'])}, which "
        + (
            "stay among the bags' features"
            if "covariates" in columns
            else "count as covariates where a study sets `use`"
        ),
        "inputs": len(inputs := summary.get("inputs", {})) > 1
        and ", ".join(f"{name} ({of['features']:,} features)" for name, of in inputs.items()),
        "left out": ", ".join(f"{n!r} ({why})" for n, why in columns.get("left_out", {}).items()),
        "checksum": (summary["checksum"] or "")[:16],
        "storage": summary["on_disk"]
        and "read on demand; only the headers were read here, and a run checks the values",
        "kept sparse": summary["nonzeros"] and f"{summary['nonzeros']:,} values are not zero",
        "credit": summary["credit"],
    }
    cautions = set(map(with_flags, summary["cautions"]))
    lines = [f"{name:<17}{value}" for name, value in facts.items() if value]
    lines += [
        f"{'Caution' if with_flags(text) in cautions else 'Note'}: {with_flags(text)}"
        for text in summary["warnings"]
    ]
    if not summary["task_in_words"]:
        lines.append(with_flags("Note: No bag has a target. Name its column with `label_column`."))
    lines += [
        "",
        "# To read it like this in a study:",
        "[[datasets]]",
        *_as_toml(summary["recipe"]),
    ]
    return "\n".join(map(printable, lines))


def _as_toml(entry: dict[str, Any]) -> list[str]:
    """A line for each key. tomli_w would give each item of a list a line."""

    def written(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(written, value))}]"
        if isinstance(value, dict):
            pairs = (f"{written(key)} = {written(item)}" for key, item in value.items())
            return f"{{ {', '.join(pairs)} }}"
        text = tomli_w.dumps({"": value}).partition(" = ")[2].strip()
        return "".join(sign if sign.isprintable() else f"\\U{ord(sign):08x}" for sign in text)

    return [f"{key} = {written(value)}" for key, value in entry.items()]
