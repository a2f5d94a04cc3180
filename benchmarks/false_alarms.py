"""How often are two equal methods called different?

Each simulated data set has 100 samples. Every method fits a linear classifier to its own five
features, and all features are equally informative, so the methods are equal by symmetry.
"""

import numpy as np

from benchmarks.measure import print_header, print_row
from hybrid.bags import Array
from hybrid.splits import Splits
from sweeps.report.inference import corrected_t, holm

SAMPLES, FEATURES, SIGNAL, LEVEL = 100, 5, 0.5, 0.05
DESIGNS = {
    "20 hold-outs": Splits(repeats=20),
    "100 hold-outs": Splits(repeats=100),
    "4×5 folds": Splits(kind="kfold", folds=5, repeats=4),
    "10×10 folds": Splits(kind="kfold", folds=10, repeats=10),
}


def simulate(splits: Splits, worlds: int, methods: int) -> tuple[Array, float]:
    """Test AUC [world, method, split], and the ratio of test to training samples."""
    labels = np.arange(SAMPLES) % 2
    x = np.random.default_rng(0).normal(size=(SAMPLES, worlds, methods, FEATURES))
    x += SIGNAL * labels[:, None, None, None]
    areas = []
    for seed in splits.seeds:
        for fold in range(splits.folds_per_repeat):
            split = splits.split(labels, seed, fold)
            direction = np.tensordot(2.0 * labels[split.train] - 1, x[split.train], 1)
            scores, positive = (x[split.test] * direction).sum(-1), labels[split.test] == 1
            areas.append((scores[positive, None] > scores[~positive]).mean(axis=(0, 1)))
    return np.stack(areas, axis=-1), len(split.test) / len(split.train)


def false_alarm_rates(splits: Splits, worlds: int, methods: int = 6) -> tuple[float, float, float]:
    """Of the naive t-test, of the corrected one, and of any verdict among all comparisons."""
    areas, ratio = simulate(splits, worlds, methods)
    differences = (areas[:, 1:] - areas[:, :1]).reshape(-1, areas.shape[-1])
    naive, corrected = (corrected_t(differences, r, LEVEL, 0).p_different for r in (0.0, ratio))
    family = [holm(p_values).min() < LEVEL for p_values in corrected.reshape(worlds, -1)]
    return float(np.mean(naive < LEVEL)), float(np.mean(corrected < LEVEL)), float(np.mean(family))


def main() -> None:
    print_header("Splits", "Naive t-test", "Corrected", "Any of 5 verdicts, with Holm")
    for name, splits in DESIGNS.items():
        print_row([name, *(f"{rate:.1%}" for rate in false_alarm_rates(splits, 4000))])


if __name__ == "__main__":
    main()
