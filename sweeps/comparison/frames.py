"""Two tables of predictions: are they sound, and do they cover the same bags?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.tasks.presentation import GivenScores
from hybrid.types import Array

_KEYS = ["split", "bag"]


def checked(frame: Any, targets: Sequence[str]) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError(
            "predictions must be a DataFrame with a row for each test bag of each split."
        )
    if absent := [column for column in ("bag", *targets) if column not in frame]:
        raise InputError(
            f"the columns {listing(absent)} are missing. It has {listing(frame.columns)}."
        )
    frame = frame.assign(**{c: frame.get(c, 0) for c in ("split", "init", "threshold")})
    for column in {"split", "bag", *targets, "init", "threshold", "group"} & set(frame.columns):
        if frame[column].isna().any():
            raise InputError(
                f"the column {column!r} has empty cells. Fill them, or drop those rows."
            )
    if not pd.api.types.is_numeric_dtype(frame["threshold"]):
        raise InputError("the column 'threshold' must hold numbers.")
    # As text, so that 7 from one tool is "7" from another.
    frame = frame.astype({"bag": str, "split": str})
    if (twice := frame.duplicated([*_KEYS, "init"])).any():
        row = frame[twice].iloc[0]
        raise InputError(
            f"bag {row['bag']!r} comes twice in split {row['split']}. Give each fold of each "
            "repeat its own split, and number reruns of a split in a column init."
        )
    return frame


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """The rows of both tables, with a column `side`. Their labels must be spelled alike."""
    rows = pd.concat(frames, keys=[0, 1], names=["side", None]).reset_index("side")
    sides = rows.groupby(_KEYS, sort=False)["side"].agg(["nunique", "first"])
    if len(alone := sides[sides["nunique"] == 1]):
        (split, bag), side = alone.index[0], "ab"[alone["first"].iloc[0]]
        raise InputError(
            f"the splits disagree: only {side} tests bag {bag!r} in split {split}, and "
            f"{len(alone) - 1:,} more rows have no partner. Score both on the same splits, or keep "
            "the splits that they share."
        )
    for column in {"label", "group"} & set(rows.columns):
        # Two tools may name the same groups differently, but each must be consistent in itself.
        keys = ["bag"] if column == "label" else ["bag", "side"]
        values = rows.groupby(keys, sort=False)[column].nunique()
        if (values > 1).any():
            bag = values[values > 1].index.get_level_values("bag")[0]
            raise InputError(
                f"the {column}s disagree: bag {bag!r} has "
                f"{listing(rows[column][rows['bag'] == bag].dropna().unique())}. Give each bag one."
            )
    return rows


def units(rows: pd.DataFrame) -> Array:
    """Each row's group, or its bag if neither side has groups. Two sides' groups must agree."""
    if "group" not in rows:
        return np.asarray(rows["bag"])
    by_side = rows.dropna(subset="group").groupby(["bag", "side"])["group"].first().unstack()
    if len(by_side.drop_duplicates()) != by_side.nunique().min():
        raise InputError(
            "the groups disagree: a and b put different bags together. Use one grouping."
        )
    return np.asarray(rows["bag"].map(by_side.iloc[:, 0]))


def numbers_in(frame: pd.DataFrame, column: str) -> Array:
    """A column as [row, entry]. It is all NaN unless it holds numbers, or equally long arrays."""
    try:
        return np.array(frame[column].tolist(), dtype=float).reshape(len(frame), -1)
    except (TypeError, ValueError):
        return np.full((len(frame), 1), np.nan)


def scores_in(frame: pd.DataFrame, allowed: Sequence[str]) -> GivenScores:
    """The scores in the one of the `allowed` columns that the table has."""
    columns = [name for name in allowed if name in frame]
    if len(columns) != 1:
        raise InputError(
            f"it needs one column {' or '.join(allowed)}, but has {listing(frame.columns)}."
        )
    given = GivenScores(columns[0], numbers_in(frame, columns[0]))
    if given.are_probabilities and ((given.values < 0) | (given.values > 1)).any():
        raise InputError(
            "the column 'probability' must run from 0 to 1. Call other scores 'score'."
        )
    return given
