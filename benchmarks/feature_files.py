"""abmil on made-up slides of 10,000 × 1,024 on disk: by the files' layout, and by the pack's size.

It runs on one core and its reading thread, as a worker does.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy as np

from benchmarks.measure import print_header, print_row
from benchmarks.slides import FEATURES, PATCHES, grid, make_slide
from hybrid import Splits, load_dataset
from hybrid.learners.registry import resolve
from hybrid.samples.files import matrices
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from hybrid.training.parallel import one_thread

LAYOUTS: dict[str, dict[str, Any]] = {
    "Contiguous": {},
    "TRIDENT's chunks of 1 row": {"chunks": (1, FEATURES)},
    "CLAM's chunks of 32 rows": {"chunks": (32, FEATURES)},
    "Chunks of 32 rows, with gzip": {"chunks": (32, FEATURES), "compression": 1},
}


def write(root: Path, slides: int) -> dict[str, Path]:
    """Write the same slides in each layout, in float32 as those tools do."""
    folders = {name: root / str(number) for number, name in enumerate(LAYOUTS)}
    labels = "\n".join(["slide_id,label", *(f"s{n},{n % 2}" for n in range(slides))])
    for folder in folders.values():
        folder.mkdir()
        (folder / "labels.csv").write_text(labels)
    for number in range(slides):
        values = make_slide(number, grid(PATCHES))[0].astype(np.float32)
        for name, folder in folders.items():
            with h5py.File(folder / f"s{number}.h5", "w") as file:
                file.create_dataset("features", data=values, **LAYOUTS[name])
    os.sync()
    return folders


def trials(folder: Path, count: int, epochs: int) -> list[Job]:
    """They differ in their folds and seeds."""
    data, settings = load_dataset(folder), resolve({"method": "abmil", "epochs": epochs})
    folds = [Splits(kind="kfold", folds=5).split(data.labels, n // 5, n % 5) for n in range(count)]
    return [
        Job(settings, data.bags, data.labels, fold.train, data.task, seed)
        for seed, fold in enumerate(folds)
    ]


def seconds(packs: list[list[Job]], predicts: bool = True) -> float:
    started = time.perf_counter()
    for pack in packs:
        models = fit_pack(pack)
        if predicts:
            logits_of(models, pack[0].bags)
    return time.perf_counter() - started


@contextmanager
def never_cached() -> Iterator[None]:
    """Make the system forget a file after each read, as it must for a cohort larger than memory."""
    opened = matrices.opened

    @contextmanager
    def forgetting(path: Path, *rest: Any) -> Iterator[matrices.Reader]:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with opened(path, *rest) as read:
            yield read

    with mock.patch.object(matrices, "opened", forgetting):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=20, help="150 MB each, in all layouts")
    parser.add_argument("--epochs", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, one_thread():
        os.environ["HYBRID_MIL_CACHE"] = f"{scratch}/cache"
        contiguous, *_ = (folders := write(Path(scratch), arguments.slides)).values()
        seconds([trials(contiguous, 1, 1)], predicts=False)  # compiles

        print_header("Files", "One fit", "Against the first")
        first = None
        for name, folder in folders.items():
            taken = seconds([trials(folder, 1, arguments.epochs)], predicts=False)
            print_row([name, f"{taken:.1f} s", f"{taken / (first := first or taken):.2f}×"])

        print_header("Ten trials", "One at a time", "In one pack", "Speed of the pack")
        jobs = trials(contiguous, 10, arguments.epochs)
        for name, cache in (("In the file cache", nullcontext()), ("From disk", never_cached())):
            with cache:
                alone, packed = seconds([[job] for job in jobs]), seconds([jobs])
            print_row([name, f"{alone:.0f} s", f"{packed:.0f} s", f"{alone / packed:.2f}×"])


if __name__ == "__main__":
    main()
