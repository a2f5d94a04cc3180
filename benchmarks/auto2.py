"""What auto2 costs as the bags multiply, and what it does with rare or meaningless labels."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from benchmarks.measure import PrivateMemory, print_header, print_row
from benchmarks.slides import linked
from hybrid import BagClassifier, load_dataset
from hybrid.types import Array

METHODS = ("auto2",)
SHUFFLES, DRAWS, SLIDES = 10, 5, 14


def witness_bags(count: int, positive: float, seed: int) -> tuple[list[Array], Array]:
    """Of 10 instances × 100 features. One instance of a positive bag is shifted in five of them."""
    random = np.random.default_rng(seed)
    labels = (np.arange(count) < positive * count).astype(int)
    bags = random.standard_normal((count, 10, 100), np.float32)
    bags[labels == 1, 0, :5] += 2
    return list(bags), labels


def cost(counts: list[int], methods: list[str]) -> None:
    print_header("Method", "Bags", "CPU seconds", "Seconds", "MB", "ms per instance score")
    for method in methods:
        BagClassifier(method).fit(*witness_bags(20, 0.5, 0))  # loads and compiles
        for count in counts:
            bags, labels = witness_bags(count, 0.5, 0)
            started, used = time.perf_counter(), time.process_time()
            model = BagClassifier(method).fit(bags, labels)
            times = time.process_time() - used, time.perf_counter() - started
            with tempfile.TemporaryDirectory() as folder:
                model.save(path := Path(folder, "model"))
                megabytes = path.stat().st_size / 1e6
            with threadpool_limits(1):
                used = time.process_time()
                scored = sum(map(len, model.instance_scores(bags[:200])))
                each = 1000 * (time.process_time() - used) / scored
            figures = [f"{value:.1f}" for value in (*times, megabytes)]
            print_row([method, f"{count:,}", *figures, f"{each:.2f}"])


def fit_from_disk(method: str, folder: Path) -> list[str]:
    memory, used = PrivateMemory(), time.process_time()
    BagClassifier(method).fit_dataset(load_dataset(folder))
    return [method, f"{memory.megabytes:.0f}", f"{time.process_time() - used:.0f}"]


def slides() -> None:
    print_header("Method", f"Private MB, on {SLIDES} slides of 20 MB", "CPU seconds")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HYBRID_MIL_CACHE"] = f"{scratch}/cache"
        folder = linked(Path(scratch, "cohort"), Path(scratch), range(SLIDES))
        for method in ("abmil", "auto2"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print_row(process.submit(fit_from_disk, method, folder).result())


def rare_positives() -> None:
    """Means over several draws of 300 training bags, each tested on 2,000."""
    print_header("Method", "AUC", "Recall", "Balanced accuracy", "Mean probability")
    test, truth = witness_bags(2000, 0.08, DRAWS)
    for method in METHODS:
        rows = []
        for seed in range(DRAWS):
            model = BagClassifier(method).fit(*witness_bags(300, 0.08, seed))
            chances, called = model.predict_proba(test)[:, 1], model.predict(test)
            decisions = recall_score(truth, called), balanced_accuracy_score(truth, called)
            rows.append([roc_auc_score(truth, chances), *decisions, chances.mean()])
        print_row([method, *(f"{100 * value:.1f}" for value in np.mean(rows, axis=0))])


def shuffled_labels() -> None:
    print_header("Method", "AUC on Musk1 with shuffled labels", "Standard error")
    musk = load_dataset("musk1")
    for method in METHODS:
        areas = []
        for seed in range(SHUFFLES):
            labels = np.random.default_rng(seed).permutation(musk.labels)
            folds = StratifiedKFold(3, shuffle=True, random_state=seed)
            scores = cross_val_score(
                BagClassifier(method), list(musk.bags), labels, cv=folds, scoring="roc_auc"
            )
            areas.append(100 * scores.mean())
        error = np.std(areas, ddof=1) / np.sqrt(SHUFFLES)
        print_row([method, f"{np.mean(areas):.1f}", f"{error:.1f}"])


PARTS = {"slides": slides, "rare": rare_positives, "shuffled": shuffled_labels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["cost", *PARTS])
    parser.add_argument("--bags", type=int, nargs="+", default=[2000, 20_000], help="for cost")
    parser.add_argument("--methods", nargs="+", default=METHODS, help="for cost")
    arguments = parser.parse_args()
    if arguments.part == "cost":
        cost(arguments.bags, arguments.methods)
    else:
        PARTS[arguments.part]()


if __name__ == "__main__":
    main()
