"""Instance scores on the digit bags."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import print_header, print_row
from hybrid import BagClassifier, Splits, load_dataset
from hybrid.tasks.metrics import roc_auc

METHODS = (
    "discriminative",
    "hdgm",
    "hybrid_vae",
    "bag_trees",
    "miles",
    "mind",
    "set_kernel",
    "bag_linear",
    "auto2",
)


def instance_quality(method: str) -> tuple[float, float]:
    """Over 5 folds: the test instances' AUC, and how often a positive bag's top instance is a 9."""
    data, areas, hits = load_dataset("digits"), [], []
    truth = np.split(np.asarray(data.instance_labels) == 1, data.bags.offsets[1:-1])
    for fold in range(5):
        split = Splits(kind="kfold", folds=5).split(data.labels, 0, fold)
        model = BagClassifier(method).fit(data.bags.take(split.train), data.labels[split.train])
        scores, known = (
            model.instance_scores(data.bags.take(split.test)),
            [truth[b] for b in split.test],
        )
        areas.append(roc_auc(np.concatenate(scores), np.concatenate(known)))
        hits += [
            nines[of_bag.argmax()]
            for of_bag, nines in zip(scores, known, strict=True)
            if nines.any()
        ]
    return float(np.mean(areas)), float(np.mean(hits))


def main() -> None:
    threadpool_limits(1)
    print_header("Method", "Instance AUC", "Top instance is a 9")
    for method in METHODS:
        area, hits = instance_quality(method)
        print_row([method, f"{100 * area:.1f}", f"{hits:.0%}"])


if __name__ == "__main__":
    main()
