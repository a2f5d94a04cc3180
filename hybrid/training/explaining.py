"""A model's instance scores, held against the instances' true labels."""

import numpy as np

from hybrid.reading.dataset import Dataset
from hybrid.samples.inputs import MAIN
from hybrid.tasks.instances import shares_by_bag
from hybrid.training.model import Model
from hybrid.training.viewed import of_instances
from hybrid.types import Array


def instance_shares(model: Model, data: Dataset, rows: Array) -> Array | None:
    """Give `shares_by_bag` for the bags `rows`, or None if the model doesn't take the instances."""
    assert data.instance_labels is not None
    viewed = of_instances(model, MAIN)
    if viewed is None:
        return None
    bags = viewed.view.of(data.samples)
    outputs = np.concatenate(list(map(viewed.model.part_instance_logits, bags.parts(rows))))
    owners = np.repeat(np.arange(len(rows)), bags.sizes[rows])
    labels = data.instance_labels[bags.spans(rows).rows()]
    return shares_by_bag(data.task.scores_from(outputs), labels, owners, len(rows))
