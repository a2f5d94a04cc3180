"""Bags of scikit-learn's digits: they need no download, and every instance's truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hybrid.reading.dataset import Dataset
from hybrid.reading.read import read
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Instances, Source
from hybrid.seeds import stream

BAGS = 200
CREDIT = "Alpaydin and Kaynak 1998, UCI optical digits, as shipped with scikit-learn"


def digit_bags(digit: int, recipe: Recipe) -> Dataset:
    """Bags of 3 to 12 images. Every second one holds one or two of `digit`; no image is reused."""
    from sklearn.datasets import load_digits

    images, shown = load_digits(return_X_y=True)
    random = stream("digits", digit)
    hits = list(random.permutation(np.flatnonzero(shown == digit)))
    others = list(random.permutation(np.flatnonzero(shown != digit)))
    labels, sizes = np.arange(BAGS) % 2, random.randint(3, 13, BAGS)
    rows: list[int] = []
    for label, size in zip(labels, sizes, strict=True):
        count = label * (1 + (random.rand() < 0.4))
        drawn = [(hits if place < count else others).pop() for place in range(size)]
        rows.extend(random.permutation(drawn))
    instances = Instances.of_rows(
        images[rows], np.repeat(np.arange(BAGS) + 1, sizes), np.repeat(labels, sizes)
    )
    data = read(Source(instances), recipe.amended(merges_files=False), CREDIT)
    if not recipe.instance_label_column:
        return data
    return replace(data, instance_columns=pd.DataFrame({"truth": shown[rows] == digit}))
