"""From the labels as written to classes and one label a bag."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.spelling import spelling
from hybrid.tasks.targets import Rows
from hybrid.tasks.task import UNLABELLED
from hybrid.types import Array

MAX_CLASSES = 1000
_MOST_FRACTIONS, _MOST_NUMBERS = 10, 20  # more labels than these, if numbers, may be no classes
_POSITIVE = re.compile(
    r"true|t|yes|y|pos(itive)?|\+|active|malignant|malicious|tumou?r|cancer|case|infected|present"
)
_NEGATIVE = re.compile(
    r"false|f|no|n|neg(ative)?|-|inactive|benign|normal|healthy|control|clean|absent|no[nt]?\W.*"
)


def classes_of_bags(
    rows: Rows, texts: Array, positive: str | int | None, of_model: Sequence[str]
) -> tuple[Array, tuple[str, ...]]:
    """Each bag's class number, and the classes' names. A model's classes keep their numbers."""
    codes, written = pd.factorize(texts)
    owners, bag_ids = rows.owners, np.array(rows.bag_ids, dtype=object)
    names = _merge_spellings(list(written))
    if not of_model:
        bags = len(np.unique(owners[np.array(names, dtype=object)[codes] != ""]))
        check_not_measured(set(names) - {""}, bags, "set `task` to regression")
        classes = order_classes(set(names) - {""}, positive)
    else:
        classes = sorted(set(names) - {""}, key=lambda name: _place(name, of_model))
    entries = np.array([classes.index(n) if n else UNLABELLED for n in names], dtype=int)[codes]
    known = entries != UNLABELLED
    votes = np.zeros((len(bag_ids), max(len(classes), 1)), dtype=np.int64)
    np.add.at(votes, (owners[known], entries[known]), 1)
    two = len(classes) == 2
    chosen = (votes[:, 1] > 0).astype(np.int64) if two else votes.argmax(axis=1)
    mixed = np.flatnonzero((votes > 0).sum(axis=1) > 1)
    if len(mixed):
        rule = f"is {classes[1]!r} if any of its rows is" if two else "takes its commonest label"
        notify(
            f"Labels differ inside {len(mixed)} of the bags "
            f"({listing((bag_ids[bag] for bag in mixed), 3)}). Such a bag {rule}."
        )
    chosen[votes.sum(axis=1) == 0] = UNLABELLED
    if len(classes) > 2 and (strays := sorted(set(range(len(classes))) - set(chosen))):
        bag = bag_ids[votes[:, strays[0]].argmax()]
        raise InputError(
            f"the label {classes[strays[0]]!r} is on a row of bag {bag!r}, but is no bag's "
            "commonest label. Correct it if it is a slip, or give each bag one label."
        )
    if not of_model:
        return chosen, tuple(classes)
    places = np.array([*(_place(name, of_model) for name in classes), UNLABELLED])
    return places[chosen], tuple(of_model)


def _place(name: str, of_model: Sequence[str]) -> int:
    known = [_essence(spelling(trained)) for trained in of_model]
    if _essence(name) not in known:
        raise InputError(
            f"the label {name!r} is not among the classes that were trained on, "
            f"{listing(of_model)}. Spell them alike, or keep only those with `classes`."
        )
    return known.index(_essence(name))


def rows_of_classes(texts: Array, wanted: Sequence[str | int]) -> tuple[Array, Array]:
    """Which of these labels are of the wanted classes, and which are of others."""
    codes, written = pd.factorize(texts)
    present = [_essence(spelling(text)) for text in written]
    asked = {_essence(spelling(name)): name for name in wanted}
    if absent := [name for essence, name in asked.items() if essence not in present]:
        raise InputError(
            f"`classes` names {listing(absent)}, which no bag has. The labels are "
            f"{listing(sorted(set(map(spelling, written)) - {''}), 15)}."
            + (" Put one with a comma in double quotes." if "," in "".join(present) else "")
        )
    is_wanted = np.isin(present, list(asked))[codes]
    return is_wanted, ~is_wanted & (np.array(present) != "")[codes]


def _essence(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def _merge_spellings(written: list[str]) -> list[str]:
    first: dict[str, str] = {}
    merged = [first.setdefault(_essence(name), name) for name in map(spelling, written)]
    spellings = Counter(merged)
    for text, kept in sorted(zip(written, merged, strict=True)):
        if kept and text != kept and spellings[kept] > 1:
            notify(f"The label {text!r} is read as {kept!r}.")
    return merged


def _number(name: str) -> float:
    try:
        return float(name)
    except ValueError:
        return math.inf


def check_not_measured(names: Collection[str], bags: int, remedy: str) -> None:
    """Refuse labels that can only be measurements."""
    numbers = sorted((name for name in names if _number(name) < math.inf), key=_number)
    fractions = any(_number(name) % 1 for name in numbers)
    usual = _MOST_FRACTIONS if fractions else _MOST_NUMBERS
    is_scattered = 2 * len(numbers) > bags and len(numbers) > usual / 2
    fact = f"labels take {len(names):,} different values ({listing(numbers, 3)})"
    if (fractions and is_scattered) or (len(numbers) > usual and (fractions or is_scattered)):
        raise InputError(
            f"the {fact}, so they are measurements and too many to be classes. To predict a "
            f"number, {remedy}. Or else turn the measurements into classes."
        )


def order_classes(names: set[str], positive: str | int | None) -> list[str]:
    classes = sorted(names, key=lambda name: (_number(name), name.casefold()))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"the labels take {len(classes):,} different values ({listing(classes, 3)}), too many "
            "to be classes. Check the label column. Measurements need the task regression."
        )
    if positive is not None:
        wanted = spelling(positive).casefold()
        if len(classes) != 2 or wanted not in map(str.casefold, classes):
            raise InputError(
                f"the positive class {str(positive)!r} must be one of exactly two classes, but "
                f"the classes are {listing(classes)}."
            )
        return sorted(classes, key=lambda name: name.casefold() == wanted)
    if len(classes) != 2 or all(_number(name) < math.inf for name in classes):
        return classes
    leanings = {name: leaning(name, classes) for name in classes}
    if len(set(leanings.values())) == 1:
        notify(
            f"{classes[1]!r} is taken as the positive class, by the alphabet. "
            "Set `positive_class` to change that."
        )
    return sorted(classes, key=leanings.__getitem__)


def leaning(name: str, classes: list[str]) -> int:
    word = name.casefold()
    negations = {prefix + c.casefold() for c in classes for prefix in ("non", "in", "un", "not_")}
    if _NEGATIVE.fullmatch(word.replace("_", " ")) or word in negations:
        return -1
    return int(bool(_POSITIVE.fullmatch(word)))
