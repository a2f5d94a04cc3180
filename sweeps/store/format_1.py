"""What stores of format 1 don't say of themselves: their methods' cards, and their columns."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from hybrid.training.stored import Card
from sweeps.store.schema import FIXED

_COLUMNS = {
    None: "trial_id dataset data_checksum split_scheme split_seed fold init seed settings status "
    "n_train n_test train_ce train_auc train_pr_auc train_accuracy train_balanced_accuracy test_ce "
    "test_auc test_pr_auc test_accuracy test_balanced_accuracy threshold test_bags test_bag_ids "
    "test_labels test_logits seconds worker hardware versions",  # which keep their types
    pa.string(): "method weighting scaling pooling activation class_weight chosen",
    pa.int64(): "contrast_bags hidden latent xi steps depth patience ensemble batch_instances "
    "trees inner_folds inner_repeats halving",
    pa.float64(): "alpha nu beta pool_power dropout weight_decay learning_rate validation_fraction "
    "cost labelled_fraction reconstruction kl steps_trained inner_auc",
}


@cache
def columns() -> dict[str, pa.DataType]:
    return {n: kind or FIXED[n] for kind, names in _COLUMNS.items() for n in names.split()}


@cache
def cards() -> dict[str, Card]:
    stored = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    return {method: Card.model_validate(card) for method, card in stored.items()}


def card_of(changed: Mapping[str, Any]) -> Card:
    card = cards()[changed["method"]]
    if candidates := changed.get("candidates"):
        return card.model_copy(update={"candidates": tuple(map(card_of, candidates))})
    return card
