"""Where a patient's name may be: in a column, or in a part of the bags' ids."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from hybrid.reading.dataset import Dataset
from hybrid.spelling import MISSING, key
from hybrid.types import Array

Sources = dict[str, Array]  # each bag's text, by the name of the column or the source in words
BARCODES = "the TCGA barcodes in the ids"
_BARCODE = re.compile(r"TCGA[-_.]([A-Z0-9]{2})[-_.]([A-Z0-9]{4})", re.IGNORECASE)
_PART = r"[\W_]*(?:\d++|[^\W\d_]++)"  # digits or letters, with what comes before them
_SEPARATOR = re.compile(r"[\W_]+")
_MOST_PARTS = 8
_LEAST_DIGITS = 4  # of a number that joins a patient's and a slide's
_MOST_ENDINGS = {2: 20, 1: 6}  # by their digits; running numbers have more


def sources_of(data: Dataset) -> Sources:
    found = dict(_columns(data)) | dict(_parts_of_ids(data.bag_ids))
    return {name: np.array(texts, dtype=object) for name, texts in found.items()}


def _columns(data: Dataset) -> Iterator[tuple[str, Array]]:
    """Those that have at most one value for each bag, and are no part of the target."""
    label = data.recipe.label
    of_target = {key(name) for name in (label, *data.recipe.target_columns) if name}
    for name, column in data.columns.items():
        if key(name) not in of_target and np.bincount(column.owners, minlength=1).max() == 1:
            # p12 and P12 are one patient.
            spellings, texts = dict.fromkeys(MISSING, ""), np.full(len(data.bags), "", dtype=object)
            texts[column.owners] = [spellings.setdefault(t.casefold(), t) for t in column.texts]
            yield name, texts


def _parts_of_ids(ids: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    if _BARCODE.search(" ".join(ids)):  # whose other parts are the hospital and the kind of sample
        barcodes = map(_BARCODE.search, ids)
        yield BARCODES, [f"TCGA-{one[1]}-{one[2]}".upper() if one else "" for one in barcodes]
        return
    for count in range(1, _MOST_PARTS + 1):
        start = re.compile(f"(?:{_PART}){{{count}}}+(?={_PART})")
        if not any(map(start.match, ids)):
            break
        starts = [found[0] if (found := start.match(name)) else name for name in ids]
        yield f"the first {count} parts of the ids", starts
    if _SEPARATOR.search("".join(ids)):
        fields = [_SEPARATOR.split(name) for name in ids]
        for place in range(1, min(*map(len, fields), _MOST_PARTS)):
            yield f"field {place + 1} of the ids", [own[place] for own in fields]
    if all(len(name) >= _LEAST_DIGITS and name[-_LEAST_DIGITS:].isdecimal() for name in ids):
        for digits, most in _MOST_ENDINGS.items():
            if len({name[-digits:] for name in ids}) <= most:
                yield f"the ids but for {digits} digits", [name[:-digits] for name in ids]
                return
