"""Stores of format 1 hold no cards, so those of that release's methods are kept here."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from hybrid.training.stored import Card


@cache
def cards() -> dict[str, Card]:
    stored = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    return {method: Card.model_validate(card) for method, card in stored.items()}


def card_of(changed: Mapping[str, Any]) -> Card:
    card = cards()[changed["method"]]
    if candidates := changed.get("candidates"):
        return card.model_copy(update={"candidates": tuple(map(card_of, candidates))})
    return card
