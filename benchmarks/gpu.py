"""Check a GPU against the CPU, and time whole studies on it. It needs no Ray.

At its full size it wants a card with 80 GB, and 20 GB for made-up slides in a temporary
folder. The comparison with torchmil needs that package, and the thesis's study needs its data.
"""

import argparse
import tempfile
import time
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

import sweeps
from benchmarks.measure import ROOT, print_header, print_row
from benchmarks.networks import scaled_bags, usual
from hybrid import Dataset, Splits, load_dataset
from hybrid.engines.torch import devices
from hybrid.engines.torch.cohort import cohort_of
from hybrid.learners.registry import resolve
from hybrid.splits import Split
from hybrid.tasks.metrics import roc_auc
from hybrid.training.job import Compute, Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from hybrid.training.parallel import one_thread
from hybrid.types import Array

T = TypeVar("T")

WAYS = ("", "bf16", "graphs", "bf16,graphs", "bf16,graphs,compile")
_CHECKED = (
    {"method": "hdgm", "steps": 30},
    {"method": "abmil", "epochs": 3, "dropout": 0, "max_instances": 8, "validation_fraction": 0.2},
    {"method": "discriminative", "steps": 30, "pooling": "attention", "scaling": "rank"},
)


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[float, T]:
    """The work ends with arrays on the host, so the card has finished by then."""
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def trials(data: Dataset, count: int, **values: object) -> tuple[list[Job], list[Split]]:
    folds = [Splits(kind="kfold", folds=5).split(data.labels, n // 5, n % 5) for n in range(count)]
    job = Job(resolve(values), data.bags, data.labels, folds[0].train, data.task)
    return [replace(job, rows=fold.train, seed=n) for n, fold in enumerate(folds)], folds


def logits(jobs: list[Job], compute: Compute) -> list[Array]:
    return logits_of(fit_pack(jobs, compute), jobs[0].bags)


def largest_gap(compute: Compute) -> float:
    """Between the logits of stacks on the device and those of the CPU's kernels."""
    packs = [trials(load_dataset("digits"), 5, **values)[0] for values in _CHECKED]
    gaps = (np.subtract(logits(jobs, compute), logits(jobs, Compute())) for jobs in packs)
    return max(float(abs(gap).max()) for gap in gaps)


def made_up_slides(folder: Path, shape: list[int], device: str) -> Dataset:
    """Odd slides have a twentieth of their patches shifted. The device draws them, for speed."""
    (slides, patches, features), random = shape, torch.Generator(device).manual_seed(0)
    direction = torch.randn(features, generator=random, device=device)
    for number in range(slides):
        values = torch.randn(patches + 1, features, generator=random, device=device)
        values = values[1:] + 0.1 * values[0]  # the slide's stain
        values[: patches // 20] += 8 * (number % 2) * direction / direction.norm()
        np.save(folder / f"s{number}.npy", values.half().cpu().numpy())
    rows = (f"s{number},{number % 2}" for number in range(slides))
    (folder / "labels.csv").write_text("\n".join(["slide_id,label", *rows]))
    return load_dataset(folder)


def mean_auc(data: Dataset, by_trial: list[Array], folds: list[Split]) -> str:
    pairs = zip(by_trial, folds, strict=False)
    areas = [roc_auc(np.diff(out[f.test])[:, 0], data.labels[f.test] == 1) for out, f in pairs]
    return f"{100 * np.mean(areas):.1f}"


def time_slides(data: Dataset, models: int, computes: dict[str, Compute]) -> None:
    device = next(iter(computes.values())).device
    jobs, folds = trials(data, models, method="abmil")
    print(f"\nLoading the slides took {timed(cohort_of, data.bags, device)[0]:.0f} s.")
    their_bags = scaled_bags(data, folds[0], device)
    theirs, scores = timed(usual, data, folds[0], 0, "abmil", their_bags)
    their_bags.clear()
    area = 100 * roc_auc(scores, data.labels[folds[0].test] == 1)
    print(f"torchmil's ABMIL took {theirs:.0f} s for one model, with an AUC of {area:.1f}.")
    print_header(
        *("Speed-ups", f"{models} models", "AUC", "Against one at a time", "Against torchmil"),
        device=device,
    )
    for name, compute in computes.items():
        alone = min(timed(logits, jobs[:1], compute)[0] for _ in range(2))
        seconds, by_trial = timed(logits, jobs, compute)
        against = (f"{models * other / seconds:.1f}×" for other in (alone, theirs))
        print_row([name, f"{seconds:.1f} s", mean_auc(data, by_trial, folds), *against])


def time_thesis(compute: Compute, repeats: int | None) -> None:
    study = tomllib.loads((ROOT / "sweeps/studies/thesis.toml").read_text(encoding="utf-8"))
    for table in (study["splits"], *study["grid"]) if repeats else ():
        table["repeats"] = repeats
    with tempfile.TemporaryDirectory() as out:
        options = {"device": compute.device, "speedups": sorted(compute.speedups), "quiet": True}
        seconds, status = timed(sweeps.run, study, out, workers=0, **options)
    print(f"\nThe thesis's study: {status.counts()} It took {seconds:.0f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--shape", type=int, nargs=3, default=[1000, 10_000, 1024], help="of slides"
    )
    parser.add_argument("--models", type=int, default=50)
    parser.add_argument("--ways", nargs="+", default=WAYS, help="values of --speedups to try")
    parser.add_argument("--repeats", type=int, help="of the thesis's study, if not all; 0 skips it")
    arguments = parser.parse_args()
    ways = arguments.ways if arguments.device == "cuda" else [""]
    computes = {
        way or "none": replace(
            Compute.checked(arguments.device, filter(None, way.split(","))), fused=False
        )
        for way in ways
    }
    plain = next(iter(computes.values()))
    devices.check(plain)
    with one_thread(), tempfile.TemporaryDirectory() as folder:
        print_header("Speed-ups", "Largest gap to the CPU's logits", "Allowed", device=plain.device)
        for name, compute in computes.items():
            gap, allowed = largest_gap(compute), 0.2 if "bf16" in name else 2e-3
            print_row([name, f"{gap:.1e}", allowed])
            if not gap <= allowed:
                raise SystemExit("The device disagrees with the CPU, so nothing was timed.")
        time_slides(
            made_up_slides(Path(folder), arguments.shape, plain.device), arguments.models, computes
        )
    if arguments.repeats != 0:
        time_thesis(plain, arguments.repeats)


if __name__ == "__main__":
    main()
