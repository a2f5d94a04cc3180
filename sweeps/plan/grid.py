"""Expand one [[grid]] table of a study into the settings that it asks for."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from hybrid.errors import InputError
from hybrid.learners import registry
from hybrid.learners.nested import SearchOptions, SelectionOptions
from hybrid.learners.search import Range
from hybrid.options import Options, whole
from hybrid.seeds import stream
from hybrid.training.plugin import NAMED_BY
from hybrid.training.settings import Settings
from sweeps.plan.columns import check_parameter_names

MAX_SETTINGS = 250_000
_NEVER_SEARCHED = ("method", "network", "term", "use", "labelled_fraction")
_ADDED_DECAYS, _HELD_OUT = (0.001, 0.03), 0.2  # of a term's controls


class Selection(SelectionOptions, SearchOptions):
    compare: bool | None = Field(
        None,
        description="true or false",
        title="Whether each candidate also runs alone, so that the report shows the optimistic "
        "figure beside the honest one. The default is true, or false with `halving`.",
    )


class GridOptions(Options):
    """The keys of a grid that are no settings of a model."""

    name: str | None = Field(
        None, min_length=1, description="text", title="The name of this grid's rows in the report."
    )
    datasets: list[str] | None = Field(
        None,
        min_length=1,
        description="a list of data set names",
        title="The data sets that this grid runs on, if not on all of the study's.",
    )
    repeats: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description="a whole number from 1 up",
        title="This grid's number of repeats, in place of the one in `[splits]`.",
    )
    samples: int = whole(
        16,
        1,
        MAX_SETTINGS,
        "How many points are drawn from the ranges. Each is crossed with the lists. A larger "
        "number keeps the earlier points, and so their trials.",
    )
    sampler: Literal["halton", "random"] = Field(
        "halton",
        description="halton or random",
        title='`"halton"` spreads the points evenly, and `"random"` draws them independently.',
    )
    sampler_seed: int = whole(0, 0, 10**9, "The seed of those points.")
    select: dict[str, Any] | bool = Field(
        False,
        description="true, or a table of selection keys",
        title="`true`, or a table of keys, adds a trial that "
        "[chooses among the grid's settings](studies.md#choosing-a-setting-without-leaks).",
    )


def expand(table: Mapping[str, Any]) -> tuple[list[Settings], GridOptions]:
    """Cross the table's lists with each other, and with points drawn from its ranges."""
    options = GridOptions.parse({k: v for k, v in table.items() if k in GridOptions.model_fields})
    keys = {k: v for k, v in table.items() if k not in GridOptions.model_fields}
    ranges = {key: Range.of(key, value) for key, value in keys.items() if isinstance(value, dict)}
    lists = {k: v if isinstance(v, list) else [v] for k, v in keys.items() if k not in ranges}
    if "candidates" in keys:
        raise InputError(
            "candidates can't be set in a study. List the values, and add select = true."
        )
    for key, values in lists.items():
        if not values:
            raise InputError(f"{key} is an empty list. Give it at least one value.")
    selection = Selection.parse(options.select if isinstance(options.select, dict) else {})
    is_sampled = ranges and not selection.tries
    count = math.prod(map(len, lists.values())) * (options.samples if is_sampled else 1)
    if count > MAX_SETTINGS:
        raise InputError(
            f"it has {count:,} settings, and the limit is {MAX_SETTINGS:,}. Shorten the lists, or "
            "sample from ranges."
        )
    # Each choice of method and architecture, which decides what the other keys mean.
    lists.setdefault("method", [registry.method_of(keys)])
    choices = crossed({key: lists[key] for key in NAMED_BY.values() if key in lists})
    is_whole = {key: _is_whole(key, keys[key], choices) for key in ranges}
    points = _sample(ranges, is_whole, options)
    if selection.tries:  # An end, such as 0, could make other keys idle.
        points = [{key: span.at(0.5, is_whole[key]) for key, span in ranges.items()}]
    if selection.tries and selection.compare:
        raise InputError("a search has no candidates that could run alone. Remove compare.")
    if ranges:  # their ends must be allowed too, although they may not be drawn
        first = {key: values[0] for key, values in lists.items()}
        for end in ("low", "high"):
            registry.resolve(first | {key: keys[key][end] for key in ranges})
    asked = [values | point for values in crossed(lists) for point in points]
    settings = list(dict.fromkeys(map(registry.resolve, asked)))
    registry.check_keys_are_read(keys, choices)
    for with_plugin in {(setting.plugin, setting.term): setting for setting in settings}.values():
        check_parameter_names(with_plugin, GridOptions.model_fields)
    registry.notify_of_idle_keys(asked)
    if selection.tries:
        return _searches(settings, selection, {key: keys[key] for key in ranges}), options
    return (settings if options.select is False else _with_selection(settings, selection)), options


def twins_and_controls(settings: Settings) -> list[Settings]:
    """List what a setting with a user's term is measured against.

    Those are its twin without the term, and that twin with plain regularisation. A search or a
    selection has only its twin, which chooses in the same way.
    """
    if settings.candidates:
        if not all(candidate.term for candidate in settings.candidates):
            return []
        twins = [registry.resolve(c.twin or {}) for c in settings.candidates]
        ranges = {k: v for k, v in json.loads(settings["ranges"]).items() if k in twins[0].named}
        return [
            registry.resolve(
                settings.named | {"candidates": list(dict.fromkeys(twins)), "ranges": ranges}
            )
        ]
    if settings.term is None or (twin := settings.twin) is None:
        return []
    controls = [{"weight_decay": twin["weight_decay"] + added} for added in _ADDED_DECAYS]
    if not twin["validation_fraction"]:
        controls.append({"validation_fraction": _HELD_OUT})
    return [registry.resolve(twin | changes) for changes in ({}, *controls)]


def _searches(
    settings: list[Settings], selection: Selection, ranges: dict[str, Any]
) -> list[Settings]:
    """Give each method its own search, with the same number of tries."""
    by_method = defaultdict(list)
    for setting in settings:
        by_method[tuple(map(setting.values.get, _NEVER_SEARCHED))].append(setting)
    return [
        registry.resolve(
            {
                "method": "nested",
                "candidates": [setting.with_values(labelled_fraction=1.0) for setting in alike],
                "ranges": {key: span for key, span in ranges.items() if key in alike[0].named},
                **{key: alike[0][key] for key in ("use", "labelled_fraction")},
                **selection.model_dump(exclude={"compare"}),
            }
        )
        for alike in by_method.values()
    ]


def crossed(grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give every combination of the grid's values, each of which is a list or a single value."""
    lists = [value if isinstance(value, list) else [value] for value in grid.values()]
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]


def _is_whole(key: str, span: Mapping[str, Any], choices: list[dict[str, Any]]) -> bool:
    types = {registry.type_of(key, choice) for choice in choices} - {None}
    if types & {str, bool}:
        raise InputError(f"{key} can't be a range, as it is no number. Give a value, or a list.")
    # A plug-in's `temperature=1` may well take fractions.
    return int in types and all(isinstance(span[end], int) for end in ("low", "high"))


def _sample(
    ranges: dict[str, Range], is_whole: dict[str, bool], options: GridOptions
) -> list[dict[str, Any]]:
    """Draw points from the ranges. More samples only add points, so a study keeps its trials."""
    if not ranges:
        return [{}]
    random, shape = stream("ranges", options.sampler_seed), (options.samples, len(ranges))
    if options.sampler == "halton":
        from scipy.stats import qmc

        # A random shift in place of SciPy's scrambling, which may change between its releases.
        unit = (qmc.Halton(shape[1], scramble=False).random(shape[0]) + random.rand(shape[1])) % 1
    else:
        unit = random.rand(*shape)
    keys = sorted(ranges)
    return [
        {k: ranges[k].at(u, is_whole[k]) for k, u in zip(keys, row, strict=True)} for row in unit
    ]


def _with_selection(settings: list[Settings], selection: Selection) -> list[Settings]:
    """Add a nested setting that picks among the others, and keep those only on request."""
    nested = []
    # How many labels there are is a condition of the experiment, not something to choose.
    for fraction in dict.fromkeys(setting["labelled_fraction"] for setting in settings):
        candidates = [
            setting.with_values(labelled_fraction=1.0)
            for setting in settings
            if setting["labelled_fraction"] == fraction
        ]
        values = {"method": "nested", "candidates": candidates, "labelled_fraction": fraction}
        nested.append(registry.resolve(values | selection.model_dump(exclude={"compare"})))
    compare = selection.halving == 1 if selection.compare is None else selection.compare
    return nested + settings if compare else nested
