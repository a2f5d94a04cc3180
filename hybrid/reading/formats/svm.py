"""The sparse text of Andrews and others: `instance:bag:label 1:value 2:value …`."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from hybrid.errors import InputError
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Instances
from hybrid.reading.tables.text import read_text
from hybrid.samples.limits import check_sparse_size


def decode(path: Path, hints: Recipe) -> Instances:
    ids, labels, rows = [], [], []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not (words := line.partition("#")[0].split()):
            continue
        word = words[0]
        try:
            _, bag, label = word.split(":")
            row = {}
            for word in words[1:]:
                index, value = word.split(":")
                if int(index) < 0 or int(index) in row:
                    raise ValueError
                row[int(index)] = float(value)
        except ValueError:
            raise InputError(
                f"row {number} holds {word[:40]!r}. Each row must read instance:bag:label, then "
                "index:value for each feature, with no index twice."
            ) from None
        ids.append(bag)
        labels.append(label)
        rows.append(row)
    has_zero, like = any(0 in row for row in rows), hints.like
    first = int(not has_zero) if not like or like.first_index is None else like.first_index
    if first and has_zero:
        raise InputError(
            "it has the index 0, but the training file counted from 1. Number them alike."
        )
    mentioned = max((max(row, default=0) for row in rows), default=0) + 1 - first
    # The last columns may be all zeros.
    features = max(mentioned, like.width + sum(map(str.isdigit, like.left_out)) if like else 0)
    check_sparse_size(len(rows), features)
    entries = [value for row in rows for value in row.values()]
    columns = np.array([index - first for row in rows for index in row], dtype=int)
    starts = np.cumsum([0, *map(len, rows)])
    values = csr_array((entries, columns, starts), (len(rows), features), float)
    if like and like.first_index is None and first and mentioned < features:
        raise InputError(
            "the model doesn't record whether its features count from 0 or 1, and this file fits "
            f"both. Add 0:0 to a row if they count from 0, and {features}:0 if they count from 1."
        )
    return Instances.of_rows(
        values, np.array(ids, object), np.array(labels, object), first_index=first
    )
