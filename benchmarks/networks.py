"""The slide networks against torchmil's on a cohort's own splits, on one core.

Takes the reading options of `hybrid-mil run`. Both train on the training part, and neither uses the
validation part to choose its weights. The time is that of training and of scoring the test part.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchmil import models

from benchmarks.measure import print_header, print_row
from hybrid import Dataset, load_dataset
from hybrid.learners.registry import resolve
from hybrid.networks.torchmil_adapter import avoid_hard_loss
from hybrid.samples.scaling import Scaler
from hybrid.splits import Split
from hybrid.tasks.metrics import roc_auc
from hybrid.training.job import Job
from hybrid.training.learner import fit_pack
from hybrid.training.model import logits_of
from hybrid.training.parallel import one_thread
from hybrid.types import Array
from sweeps.cli import shared

EPOCHS = 20


def _embedding(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Dropout(0.25))


# The papers' sizes, but for TransMIL, whose 512 units and 256 landmarks take hours for a split.
PEERS: dict[str, Callable[[int], Any]] = {
    "abmil": lambda n: models.ABMIL((n,), 256, gated=True, feat_ext=_embedding(n, 512)),
    "clam": lambda n: models.CLAM_SB((n,), 256, gated=True, feat_ext=_embedding(n, 512)),
    "dsmil": lambda n: models.DSMIL((n,)),
    "transmil": lambda n: models.TransMIL((n,), 128, n_landmarks=16),
}


def ours(data: Dataset, split: Split, seed: int, network: str) -> Array:
    job = Job(resolve({"method": network}), data.bags, data.labels, split.train, data.task, seed)
    (logits,) = logits_of(fit_pack([job]), data.bags, split.test)
    return np.asarray(logits[:, 1] - logits[:, 0])


def scaled_bags(data: Dataset, split: Split, device: str = "cpu") -> list[Tensor]:
    """Each bag as [1, instance, feature] on the device. A card holds them in float16."""
    scaler = Scaler.fit("standard", data.bags, split.train)
    dtype = torch.float32 if device == "cpu" else torch.float16
    parts = (scaler.transform(part.in_memory()) for part in data.bags.parts())
    return [torch.from_numpy(bag)[None].to(device, dtype) for part in parts for bag in part]


def usual(
    data: Dataset, split: Split, seed: int, network: str, bags: list[Tensor] | None = None
) -> Array:
    """The field's usual recipe: the model's own losses, AdamW, and one bag a step."""
    torch.manual_seed(seed)
    bags = bags or scaled_bags(data, split)
    labels = torch.tensor(data.labels, dtype=torch.float32, device=bags[0].device)[:, None]
    model = PEERS[network](data.bags.features).to(labels.device)
    avoid_hard_loss(model)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    random = np.random.default_rng(seed)
    for _ in range(EPOCHS):
        for bag in random.permutation(split.train):
            optimiser.zero_grad()
            _, losses = model.compute_loss(labels[bag], bags[bag].float())
            torch.stack([loss.mean() for loss in losses.values()]).sum().backward()
            optimiser.step()
        schedule.step()
    model.eval()
    with torch.no_grad():
        scores = (model.predict(bags[bag].float(), return_inst_pred=False) for bag in split.test)
        return np.array([score.item() for score in scores])


def main() -> None:
    sides = {"ours": ours, "torchmil": usual}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="bags of two classes")
    parser.add_argument("--networks", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--sides", nargs="+", choices=sides, default=sides)
    shared.add_reading(parser)
    arguments = parser.parse_args()
    data = load_dataset(arguments.data, arguments.data_dir, **shared.read_options(arguments))
    if data.splits is None:
        parser.error("give the splits, as with --split-files")
    print_header("Network", "Side", "Mean test AUC", "CPU seconds per split")
    with one_thread():
        for network, side in itertools.product(arguments.networks, arguments.sides):
            started = time.process_time()
            areas = [
                roc_auc(sides[side](data, split, number, network), data.labels[split.test] == 1)
                for number, split in data.splits.folds.items()
            ]
            seconds = (time.process_time() - started) / len(areas)
            print_row([network, side, f"{100 * np.mean(areas):.1f}", f"{seconds:.1f}"])


if __name__ == "__main__":
    main()
