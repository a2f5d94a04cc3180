"""Choose the features of a format whose reader has no columns to tell apart."""

from hybrid.errors import InputError, listing
from hybrid.reading.options import Expected, ReadOptions
from hybrid.reading.raw import Raw
from hybrid.reading.tables.names import key
from hybrid.tasks import Regression


def column_names(raw: Raw) -> list[str]:
    return raw.feature_names or [str(number + 1) for number in range(raw.values.shape[1])]


def chosen_features(raw: Raw, options: ReadOptions) -> list[int]:
    """Their places among the columns. What is left out is recorded in `raw`."""
    names, expected = column_names(raw), options.expected
    if absent := [n for n in (*options.ignore_columns, *options.feature_columns) if n not in names]:
        known = listing(names) if raw.feature_names else f"called 1 to {len(names)}"
        raise InputError(f"there is no column {listing(absent)}. The columns are {known}.")
    left_out = dict.fromkeys(options.ignore_columns, "ignored on request")
    found = [raw.roles.get("label_name", "")] * (options.task == Regression.name)
    of_target = set(map(key, [*options.target_columns, *found] if raw.feature_names else ()))
    left_out |= {name: "of the target" for name in names if key(name) in of_target}
    wanted = options.feature_columns
    if expected and not wanted:
        wanted = _as_in_training(raw, [name for name in names if name not in left_out], expected)
    if wanted:
        left_out |= dict.fromkeys(
            sorted(set(names) - {*wanted, *left_out}), "not among the features"
        )
    if left_out:
        raw.roles["left_out"] = left_out
    if len(left_out) == len(names):
        raise InputError("no column is left as a feature. Leave fewer out.")
    places = {name: place for place, name in enumerate(names)}
    return [places[name] for name in wanted or names if name not in left_out]


def _as_in_training(raw: Raw, names: list[str], expected: Expected) -> list[str]:
    if raw.feature_names and expected.features:
        odd = (set(names) - set(expected.others)) ^ set(expected.features)
        if odd:
            raise InputError(
                f"the model's features differ in {listing(sorted(odd))}. Make them match."
            )
        return expected.features
    without_the_same = [name for name in names if name not in expected.others]
    if len(without_the_same) == expected.count:
        return without_the_same
    return names[:-1] if raw.label_may_be_last and len(names) == expected.count + 1 else names
