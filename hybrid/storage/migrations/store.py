"""Stores of earlier releases: study.json of formats 1 and 2, and results of formats 1 to 3."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hybrid.errors import DamagedFileError
from hybrid.storage.migrations.settings import Named, defaults_of, named

Json = dict[str, Any]

_FIRST_SEALED = 3  # the first format of results whose files have a checksum of all their bytes
_OF_FORMATS_1_AND_2 = {
    pa.string(): "trial_id dataset data_checksum split_scheme settings status worker hardware "
    "versions",
    pa.int64(): "split_seed fold init seed n_train n_test",
    pa.float64(): "train_ce train_auc train_pr_auc train_accuracy train_balanced_accuracy test_ce "
    "test_auc test_pr_auc test_accuracy test_balanced_accuracy threshold seconds",
    pa.list_(pa.int32()): "test_bags test_labels",
    pa.list_(pa.string()): "test_bag_ids",
    pa.list_(pa.list_(pa.float32())): "test_logits",
}
_OF_FORMAT_1 = {
    pa.string(): "method weighting scaling pooling activation class_weight chosen",
    pa.int64(): "contrast_bags hidden latent xi steps depth patience ensemble batch_instances "
    "trees inner_folds inner_repeats halving",
    pa.float64(): "alpha nu beta pool_power dropout weight_decay learning_rate validation_fraction "
    "cost labelled_fraction reconstruction kl steps_trained inner_auc",
}


def result_columns(version: int) -> dict[str, pa.DataType]:
    """Return the columns that every results file of format 1 or 2 has. Format 1 has no others."""
    groups = (_OF_FORMATS_1_AND_2, _OF_FORMAT_1) if version == 1 else (_OF_FORMATS_1_AND_2,)
    return {name: kind for group in groups for kind, text in group.items() for name in text.split()}


def unsealed_rows(file: pq.ParquetFile, version: int) -> pa.Table:
    """Read a results file that has no checksum to vouch for it, and check its structure instead."""
    if version >= _FIRST_SEALED:
        raise DamagedFileError("it has lost its checksum")
    rows = file.read(use_threads=False)
    types = dict(zip(rows.schema.names, rows.schema.types, strict=True))
    expected = result_columns(version)
    has_others = version <= 1 and len(rows.schema) != len(result_columns(1))
    if has_others or any(types.get(name) != kind for name, kind in expected.items()):
        raise DamagedFileError("its columns are not those of a results file")
    rows.validate(full=True)
    finished = rows.filter(pc.equal(rows["status"], "ok"))
    lengths = (pc.list_value_length(finished[name]) for name in ("test_bags", "test_logits"))
    if (
        len(rows) != file.metadata.num_rows
        or any(rows[name].null_count for name in ("trial_id", "dataset", "settings", "status"))
        or any(length.to_pylist() != finished["n_test"].to_pylist() for length in lengths)
    ):
        raise DamagedFileError("its rows are not whole")
    return rows


def study(stored: Json) -> Json:
    """Return study.json in format 3. Each cell keeps the text that its trials' ids hashed."""
    if stored["format"] >= 3:
        return stored
    cards: dict[str, int] = {}
    cells = []
    for cell in stored["cells"]:
        old_card = stored["cards"][cell["card"]] if "card" in cell else None
        settings, card = settings_and_card(cell["settings"], old_card)
        hashed = json.dumps(cell["settings"], sort_keys=True, separators=(",", ":"))
        number = cards.setdefault(json.dumps(card), len(cards))
        cells.append(cell | {"settings": settings, "card": number, "identity": hashed})
    return stored | {"format": 3, "cards": list(map(json.loads, cards)), "cells": cells}


def settings_and_card(settings: Named, card: Json | None) -> tuple[Named, Json]:
    """Complete the settings and the card of a cell or a row. Format 1 stored no card."""
    if card and "version" in card:
        return settings, card
    card = _card(settings, card)
    return named(settings, card), card


def _card(given: Mapping[str, Any], stored: Json | None) -> Json:
    card = stored or _first_cards()[given["method"]]
    is_plain = given["method"] == "discriminative"
    defaults = ({"alpha": 1.0} if is_plain else {}) | card.get("defaults", {})
    candidates = given.get("candidates", ())
    their_cards = card.get("candidates") or [None] * len(candidates)
    return card | {
        "version": 0,
        "defaults": defaults | defaults_of(given) | defaults,
        "candidates": [_card(*pair) for pair in zip(candidates, their_cards, strict=True)],
    }


@cache
def _first_cards() -> dict[str, Json]:
    return json.loads(Path(__file__).with_name("cards_0_1_0.json").read_text(encoding="utf-8"))
