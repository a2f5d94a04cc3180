"""The slide networks on made-up slides whose telling patches are rare, and on one huge slide."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.measure import peak_megabytes, print_header, print_row
from hybrid import BagClassifier
from hybrid.tasks.metrics import roc_auc
from hybrid.training.parallel import one_thread
from hybrid.types import Array

NETWORKS = ["abmil", "clam", "dsmil", "transmil"]
PATCHES, TELLING = 3000, (3, 15)


def cohort(count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """In two of five slides, 6 of a telling patch's 16 features are 3 standard deviations up."""
    is_positive = np.arange(count) % 5 < 2
    slides = random.standard_normal((count, PATCHES, 16), np.float32)
    slides += 0.3 * random.standard_normal((count, 1, 16), np.float32)
    for slide in np.flatnonzero(is_positive):
        slides[slide, random.choice(PATCHES, random.integers(*TELLING, endpoint=True)), :6] += 3
    return slides, is_positive


def auc_on_rare_patches(network: str, seed: int) -> float:
    random = np.random.default_rng(seed)
    training, (slides, is_positive) = cohort(200, random), cohort(100, random)
    with one_thread():
        model = BagClassifier(network, random_state=seed).fit(*training)
        return 100 * roc_auc(model.decision_function(slides), is_positive)


def megabytes_on_a_huge_slide(network: str) -> float:
    """The process's peak, which includes the slide's own 390 MB."""
    slide = np.random.default_rng(0).standard_normal((100_000, 1024), np.float32)
    model = BagClassifier(network, epochs=1).fit(np.split(slide[:4000], 20), [0, 1] * 10)
    model.predict([slide]), model.attention_weights([slide])
    return peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print_header("Network", "Lowest AUC", "Mean AUC", "Peak MB for 100,000 patches")
    for network in arguments.networks:
        areas = [auc_on_rare_patches(network, seed) for seed in seeds]
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            memory = process.submit(megabytes_on_a_huge_slide, network).result()
        print_row([network, f"{min(areas):.1f}", f"{np.mean(areas):.1f}", f"{memory:,.0f}"])


if __name__ == "__main__":
    main()
