"""Instance scores on the digit bags; auto's time on Fox, and its AUC with shuffled labels."""

import time

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score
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
    "auto",
)
SHUFFLES = 10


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
            nines[own.argmax()] for own, nines in zip(scores, known, strict=True) if nines.any()
        ]
    return float(np.mean(areas)), float(np.mean(hits))


def main() -> None:
    threadpool_limits(1)
    print_header("Method", "Instance AUC", "Top instance is a 9")
    for method in METHODS:
        area, hits = instance_quality(method)
        print_row([method, f"{100 * area:.1f}", f"{hits:.0%}"])
    fox, started = load_dataset("fox"), time.process_time()
    BagClassifier("auto").fit(fox.bags, fox.labels)
    print(f"\nauto on Fox: {time.process_time() - started:.1f} s")
    musk, areas = load_dataset("musk1"), []
    for seed in range(SHUFFLES):
        labels = np.random.default_rng(seed).permutation(musk.labels)
        folds = StratifiedKFold(3, shuffle=True, random_state=seed)
        scores = cross_val_score(
            BagClassifier("auto"), list(musk.bags), labels, cv=folds, scoring="roc_auc"
        )
        areas.append(100 * scores.mean())
    error = np.std(areas, ddof=1) / np.sqrt(SHUFFLES)
    print(
        f"auto on Musk1, {SHUFFLES} shuffles of the labels: AUC {np.mean(areas):.1f}, standard "
        f"error {error:.1f}"
    )


if __name__ == "__main__":
    main()
