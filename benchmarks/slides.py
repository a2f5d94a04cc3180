"""Train abmil on made-up slides of 10,000 × 1,024 in float16, which stay on disk.

Half of the slides have a round region whose patches are shifted in one direction. Each count of
slides is measured in a process of its own, on one core and its reading thread, as a worker runs.
"""

import argparse
import math
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np

from benchmarks.measure import PrivateMemory, print_header, print_row
from hybrid import BagClassifier, load_dataset, progress
from hybrid.tasks.metrics import roc_auc
from hybrid.training.parallel import one_thread
from hybrid.types import Array

PATCHES, FEATURES, SIDE, TESTED = 10_000, 1024, 256, 20
REGION = 0.05  # the share of a positive slide's patches
SHIFT = 8.0  # the length of their shift, where the noise has a length of 32
_TISSUES = 8


def grid(patches: int) -> Array:
    width = int(patches**0.5)
    return SIDE * np.c_[np.arange(patches) % width, np.arange(patches) // width]


def make_slide(number: int, coords: Array, features: int = FEATURES) -> tuple[Array, Array]:
    """The features, and which patches are planted. Odd slides have a region."""
    shared, random = np.random.default_rng(0), np.random.default_rng([1, number])
    direction, *tissues = shared.standard_normal((1 + _TISSUES, features), np.float32)
    centres = coords[random.choice(len(coords), 1 + _TISSUES)]
    distances = np.linalg.norm(coords[:, None] - centres, axis=2)
    values = random.standard_normal((len(coords), features), np.float32)
    values += 0.3 * np.array(tissues)[distances[:, 1:].argmin(axis=1)]
    values += 0.1 * random.standard_normal(features, np.float32)  # the slide's stain
    planted = (distances[:, 0] <= np.quantile(distances[:, 0], REGION)) & bool(number % 2)
    values[planted] += SHIFT * direction / np.linalg.norm(direction)
    return values.astype(np.float16), planted


def write_slide(path: Path, number: int) -> None:
    values, planted = make_slide(number, coords := grid(PATCHES))
    with h5py.File(path, "w") as file:
        file["features"], file["coords"], file["planted"] = values, coords, planted
        file["coords"].attrs["patch_size_level0"] = SIDE


def linked(folder: Path, slides: Path, numbers: range) -> Path:
    """Fill `folder` with these slides and their labels."""
    folder.mkdir()
    for number in numbers:
        if not (slide := slides / f"{number:04}.h5").exists():
            write_slide(slide, number)
        (folder / slide.name).symlink_to(slide)
    rows = [f"{number:04},{number % 2}" for number in numbers]
    (folder / "labels.csv").write_text("\n".join(["slide_id,label", *rows]))
    return folder


def measure(training: Path, test: Path) -> tuple[float, ...]:
    memory, spent = PrivateMemory(), {}

    def watch_stages(stage: progress.Stage) -> None:
        spent[stage.title] = time.monotonic() - stage.started

    with one_thread(), progress.watched(watch_stages):
        BagClassifier("abmil", epochs=1).fit([np.eye(2)] * 2, [0, 1])  # torch's first step is slow
        data = load_dataset(training)
        checking = spent["Checking files"]
        model = BagClassifier("abmil").fit_dataset(data)
        epochs = model.model_.diagnostics["steps_trained"] / math.ceil(
            len(data.bags) / model.batch_bags
        )
        epoch, tested = spent["Training"] / float(epochs), load_dataset(test)
        started = time.monotonic()
        scores = model.decision_function(tested.bags)
        predicting = (time.monotonic() - started) / TESTED
        areas = []
        for name, weights in zip(tested.bag_ids, model.attention_weights(tested.bags), strict=True):
            with h5py.File(test / f"{name}.h5") as file:
                if (planted := file["planted"][:]).any():
                    areas.append(roc_auc(weights, planted))
    slide_auc = roc_auc(scores, tested.labels == 1)
    return checking, epoch, predicting, memory.megabytes, slide_auc, float(np.mean(areas))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="*", type=int, default=[20, 200], help="20 MB each")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the slides for another run")
    arguments = parser.parse_args()
    print_header(
        *("Slides", "First read", "One epoch", "Against the first", "Predicting a slide"),
        *("Private memory", "Slide AUC", "Patch AUC"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        root, first = Path(scratch), None
        os.environ["HYBRID_MIL_CACHE"] = str(root / "cache")
        (slides := (arguments.keep or root).absolute()).mkdir(exist_ok=True)
        test = linked(root / "test", slides, range(TESTED))
        for count in arguments.slides:
            training = linked(root / f"of-{count}", slides, range(TESTED, TESTED + count))
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                measured = process.submit(measure, training, test).result()
            checking, epoch, predicting, memory, *areas = measured
            first = first or epoch
            times = f"{checking:.0f} s", f"{epoch:.2f} s", f"{epoch / first:.1f}×"
            scores = (f"{100 * area:.1f}" for area in areas)
            print_row([f"{count:,}", *times, f"{predicting:.2f} s", f"{memory:.0f} MB", *scores])


if __name__ == "__main__":
    main()
