"""Bags of scikit-learn's digits: they need no download, and every instance's truth is known."""

import numpy as np

from hybrid.reading.dataset import Dataset
from hybrid.samples.bags import Bags
from hybrid.seeds import stream

BAGS = 200
CREDIT = "Alpaydin and Kaynak 1998, UCI optical digits, as shipped with scikit-learn"


def digit_bags(digit: int = 9) -> Dataset:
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
    return Dataset(
        Bags.of(images[rows].astype(np.float32), sizes.astype(np.int64)),
        labels.astype(np.int64),
        ("0", "1"),
        tuple(str(number + 1) for number in range(BAGS)),
        instance_labels=(shown[rows] == digit).astype(np.int64),
        credit=CREDIT,
    )
