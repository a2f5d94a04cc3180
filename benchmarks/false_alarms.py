"""How often the tests of risk groups and of subgroups find something in noise, and in a signal."""

import argparse

import numpy as np

from benchmarks.measure import print_header, print_row
from hybrid.tasks import Classification, Survival
from hybrid.tasks.classification import AUC
from hybrid.tasks.presentation import Shown
from hybrid.tasks.risk_groups import patients_of
from hybrid.types import Array
from sweeps.statistics import risk_groups
from sweeps.statistics.subgroups import p_of_differing

FOLDS, REPEATS, PATIENTS = 5, 2, 200


def cross_validated(x: Array, signal: Array, random: np.random.Generator) -> Array:
    """Give a linear model's test scores [repeat, patient], each less its training bags' median."""
    scores = np.empty((REPEATS, len(x)))
    for of_repeat in scores:
        fold = random.permutation(len(x)) % FOLDS
        for number in range(FOLDS):
            train = fold != number
            fitted = x @ (x[train].T @ (signal[train] - signal[train].mean()))
            of_repeat[~train] = fitted[~train] - np.median(fitted[train])
    return scores


def log_rank(seed: int, features: int, effect: float) -> tuple[float, float]:
    """Give the report's p-value, and the plain one."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((PATIENTS, features))
    times, ends = random.exponential(np.exp(-effect * x[:, 0])), random.exponential(2, PATIENTS)
    targets, task = np.c_[np.minimum(times, ends), times < ends], Survival()
    risks, bags = (
        cross_validated(x, task.signal(targets)[:, 0], random),
        np.tile(range(PATIENTS), REPEATS),
    )
    tested = task.tested(0 * bags, targets[bags], risks.reshape(-1, 1))
    patients = patients_of(Shown("", tested, bags, bags, bags))
    statistic = risk_groups.log_rank(patients.targets, patients.is_high)
    ours = risk_groups.p_of_log_rank(statistic, risk_groups.CROSS_VALIDATED, 1)
    return ours, risk_groups.p_of_log_rank(abs(statistic), 1, 1)


def subgroups(seed: int, shares: list[float], effects: list[float]) -> float:
    """A quarter of the patients are positive, and each has two nearly equal slides."""
    random = np.random.default_rng(seed)
    part, labels = random.choice(len(shares), PATIENTS, p=shares), random.random(PATIENTS) < 0.25
    x = random.standard_normal((PATIENTS, 5))
    x[:, 0] += labels * np.array(effects)[part]
    scores = np.repeat(cross_validated(x, labels * 1.0, random).ravel(), 2)
    scores += 0.1 * scores.std() * random.standard_normal(len(scores))
    units = np.repeat(np.tile(range(PATIENTS), REPEATS), 2)
    tested = Classification(2).tested(0 * units, labels[units] * 1, np.c_[0 * scores, scores])
    return p_of_differing(AUC, tested, part[units], units)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    seeds = range(parser.parse_args().runs)
    print_header("Test", "Data", "p < 0.05", "Plain p < 0.05")
    for features, effect in ((1, 0), (5, 0), (50, 0), (500, 0), (5, 0.5)):
        rates = np.mean([np.less(log_rank(seed, features, effect), 0.05) for seed in seeds], axis=0)
        about = f"{features} features, {f'a log hazard ratio of {effect}' if effect else 'noise'}"
        print_row(["Log-rank", about, *(f"{rate:.1%}" for rate in rates)])
    for about, shares, effects in (
        ("two halves, noise", [0.5, 0.5], [0.0, 0.0]),
        ("four of 10 to 40%, noise", [0.1, 0.2, 0.3, 0.4], [0.0] * 4),
        ("two of 15 and 85%, both with an AUC of 92", [0.15, 0.85], [2.0, 2.0]),
        ("two halves, with AUCs of 92 and 64", [0.5, 0.5], [2.0, 0.5]),
    ):
        rate = np.mean([subgroups(seed, shares, effects) < 0.05 for seed in seeds])
        print_row(["Subgroups", about, f"{rate:.1%}", "–"])


if __name__ == "__main__":
    main()
