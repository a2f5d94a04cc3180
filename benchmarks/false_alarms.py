"""How often are two equal methods called different?

Each simulated data set has 100 samples. Every method fits a linear classifier to its own five
features, and all features are equally informative, so the methods are equal by symmetry.
"""

import numpy as np

from benchmarks.measure import print_header, print_row
from hybrid.splits import Splits
from hybrid.types import Array
from sweeps.statistics.inference import GUARD, corrected_t, holm

SAMPLES, FEATURES, LEVEL = 100, 5, 0.05
SIGNALS = (0.0, 0.5)  # the shift of each feature between the classes
DESIGNS = {
    "20 hold-outs": Splits(repeats=20),
    "100 hold-outs": Splits(repeats=100),
    "4×5 folds": Splits(kind="kfold", folds=5, repeats=4),
    "10×10 folds": Splits(kind="kfold", folds=10, repeats=10),
}


def simulate(splits: Splits, signal: float, worlds: int, methods: int) -> tuple[Array, float]:
    """Test AUC [world, method, split], and the ratio of test to training samples."""
    labels = np.arange(SAMPLES) % 2
    x = np.random.default_rng(0).normal(size=(SAMPLES, worlds, methods, FEATURES))
    x += signal * labels[:, None, None, None]
    areas = []
    for seed in splits.seeds:
        for fold in range(splits.folds_per_repeat):
            split = splits.split(labels, seed, fold)
            direction = np.tensordot(2.0 * labels[split.train] - 1, x[split.train], 1)
            scores, positive = (x[split.test] * direction).sum(-1), labels[split.test] == 1
            areas.append((scores[positive, None] > scores[~positive]).mean(axis=(0, 1)))
    return np.stack(areas, axis=-1), len(split.test) / len(split.train)


def false_alarm_rates(splits: Splits, signal: float, worlds: int, methods: int = 6) -> list[float]:
    """Of a naive t-test, of Nadeau and Bengio's, of a lone verdict, and of any among several."""
    areas, ratio = simulate(splits, signal, worlds, methods)
    differences = (areas[:, 1:] - areas[:, :1]).reshape(-1, areas.shape[-1])
    tests = [corrected_t(differences, k * ratio, LEVEL, 0).p_different for k in (0, 1, GUARD)]
    tests.append(np.array([holm(p_values).min() for p_values in tests[-1].reshape(worlds, -1)]))
    return [float(np.mean(p_values < LEVEL)) for p_values in tests]


def main() -> None:
    print_header("Splits", "Signal", "Naive", "Nadeau–Bengio", "One verdict", "Any of 5 verdicts")
    for name, splits in DESIGNS.items():
        for signal in SIGNALS:
            rates = false_alarm_rates(splits, signal, 4000)
            print_row([name, signal, *(f"{rate:.1%}" for rate in rates)])


if __name__ == "__main__":
    main()
