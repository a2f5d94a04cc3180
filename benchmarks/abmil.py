"""abmil against torchmil's ABMIL on a cohort's own splits, taking turns on one core.

Takes the reading options of `hybrid-mil run`. Both train on the training part, and neither uses the
validation part to choose its weights. The time is that of training and of scoring the test part.
"""

import argparse
import time

import numpy as np
import torch
from torch import Tensor, nn
from torchmil.models import ABMIL

from benchmarks.measure import print_header, print_row
from hybrid import Dataset, load_dataset
from hybrid.learners.registry import resolve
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


def ours(data: Dataset, split: Split, seed: int) -> Array:
    job = Job(
        resolve({"method": "abmil", "heads": 1}),
        data.bags,
        data.labels,
        split.train,
        data.task,
        seed,
    )
    (logits,) = logits_of(fit_pack([job]), data.bags, split.test)
    return np.asarray(logits[:, 1] - logits[:, 0])


def scaled_bags(data: Dataset, split: Split, device: str = "cpu") -> list[Tensor]:
    """Each bag as [1, instance, feature] on the device. A card holds them in float16."""
    scaler = Scaler.fit("standard", data.bags, split.train)
    dtype = torch.float32 if device == "cpu" else torch.float16
    parts = (scaler.transform(part.in_memory()) for part in data.bags.parts())
    return [torch.from_numpy(bag)[None].to(device, dtype) for part in parts for bag in part]


def usual(data: Dataset, split: Split, seed: int, bags: list[Tensor] | None = None) -> Array:
    """The field's usual recipe: 512 wide, gated attention, AdamW, and one bag a step."""
    torch.manual_seed(seed)
    bags, features = bags or scaled_bags(data, split), data.bags.features
    labels = torch.tensor(data.labels, dtype=torch.float32, device=bags[0].device)[:, None]
    embed = nn.Sequential(nn.Linear(features, 512), nn.ReLU(), nn.Dropout(0.25))
    model = ABMIL((features,), att_dim=256, gated=True, feat_ext=embed).to(labels.device)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    random = np.random.default_rng(seed)
    for _ in range(EPOCHS):
        for bag in random.permutation(split.train):
            optimiser.zero_grad()
            logit = model(bags[bag].float())
            nn.functional.binary_cross_entropy_with_logits(logit, labels[bag]).backward()
            optimiser.step()
        schedule.step()
    with torch.no_grad():
        return np.array([model.eval()(bags[bag].float()).item() for bag in split.test])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="bags of two classes")
    shared.add_reading(parser)
    arguments = parser.parse_args()
    data = load_dataset(arguments.data, arguments.data_dir, **shared.read_options(arguments))
    if data.splits is None:
        parser.error("give the splits, as with --split-files")
    print_header("Split", "abmil: AUC", "CPU seconds", "torchmil: AUC", "CPU seconds")
    rows = []
    with one_thread():
        for number, split in data.splits.folds.items():
            row = []
            for contender in (ours, usual):
                started = time.process_time()
                area = roc_auc(contender(data, split, number), data.labels[split.test] == 1)
                row += [100 * area, time.process_time() - started]
            rows.append(row)
            print_row([number, *(f"{value:.1f}" for value in row)])
    print_row(["Mean", *(f"{value:.1f}" for value in np.mean(rows, axis=0))])


if __name__ == "__main__":
    main()
