"""What a column's cells show it to be: categories, ids, free text or running numbers."""

import re

import numpy as np
import pandas as pd

from hybrid.notices import collected
from hybrid.reading.tables import numbers
from hybrid.reading.tables.table import Table, is_number
from hybrid.spelling import MISSING
from hybrid.types import Array

MOST_LEVELS = 1000
FREE_TEXT, AN_ID = "free text", "like an id"
_MOST_NUMERALS = 10  # among the levels, as in the grades 1, 2, 3 and X
_FEWEST_IDS = 8
_FEWEST_RISING = 20  # rows
_FEWEST_RUNNING = 8  # rows; fewer consecutive numbers may be chance
_MOST_WORDS = 4  # in a typical level
_FEWEST_BAGS = 8  # of a typical level that is about whole bags; with fewer it may name a patient
_STARTS_AS_A_NUMBER = re.compile(r"[\s<>≤≥~=$€£+−-]*[.,]?\d")


def filled(texts: Array) -> Array:
    """Mark the cells that say something."""
    codes, written = pd.factorize(texts)
    return np.array([text.casefold() not in MISSING for text in written], bool)[codes]


def are_words(texts: Array) -> bool:
    """Numbers with units, dates, and measurements with a word for a gap are no words."""
    counts = pd.Series(texts[filled(texts)]).value_counts()
    is_numeric = np.array([bool(_STARTS_AS_A_NUMBER.match(text)) for text in counts.index], bool)
    numerals = counts.index[is_numeric]
    has_fractions = any(is_number(text) and re.search(r"[.,]\d*[1-9]", text) for text in numerals)
    are_few = len(numerals) <= _MOST_NUMERALS and 2 * counts[is_numeric].sum() < counts.sum()
    return bool(are_few and not has_fractions)


def holds_words(table: Table, column: int) -> bool:
    if not (table.has_header and numbers.is_text(table.columns[column])):
        return False
    with collected():
        values, wrong = numbers.parse_column(table.head(column), 0, None)
        if not len(wrong) and np.isnan(values).all():
            values, wrong = numbers.parse_column(table, column, None)
    return bool(len(wrong)) and are_words(table.texts(column))


def follow_one_pattern(levels: Array) -> bool:
    """Tell whether they differ only in their digits, as mol_1 and mol_2 do."""
    return len({re.sub(r"\d+", "0", level) for level in levels}) == 1


def why_no_category(texts: Array, owners: Array) -> str | None:
    """`owners` are the cells' bags. A level is of use only if it comes again in other bags."""
    is_filled = filled(texts)
    (codes, levels), owners = pd.factorize(texts[is_filled]), owners[is_filled]
    if len(levels) < _FEWEST_IDS:
        return None
    if np.median([len(level.split()) for level in levels]) > _MOST_WORDS:
        return FREE_TEXT
    pairs = len(np.unique(owners * len(levels) + codes))
    is_of_bags, is_once_in_a_bag = pairs == len(np.unique(owners)), pairs == len(codes)
    is_seldom = pairs < len(levels) * (_FEWEST_BAGS if is_of_bags else 2)
    numbers_instances = is_once_in_a_bag and not is_of_bags and follow_one_pattern(levels)
    return AN_ID if is_seldom or numbers_instances or len(levels) > MOST_LEVELS else None


def name_bags(texts: Array, owners: Array) -> bool:
    """Tell whether these are ids of bags or patients that start with a digit, such as 12-A7."""
    is_of_bags = pd.Series(texts).groupby(owners).nunique().max() == 1
    is_coded = pd.Series(pd.unique(texts)).str.fullmatch(r".*\d[^\d.,\s]+\d.*")
    return bool(is_of_bags and is_coded.mean() > 0.5)


def how_it_runs(values: Array, places: Array) -> str | None:
    """Say how whole numbers count their rows, if they do. `places` are the rows' in their bags."""
    if (count := len(values)) < _FEWEST_RUNNING:
        return None
    if np.ptp(values) == count - 1 and len(np.unique(values)) == count:
        return "a running row number"
    if count >= _FEWEST_RISING and (values[1:] > values[:-1]).all():
        return "a number that rises with every row"
    if values[0] in (0, 1) and (values - places == values[0]).all() and places.max() > 1:
        return "a running number within each bag"
    return None
