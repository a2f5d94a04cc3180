"""study.json of formats 1 and 2, and the settings in rows of formats 1 to 3."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from hybrid.storage.migrations.settings import Named, defaults_of, named

Json = dict[str, Any]


def study(stored: Json) -> Json:
    """As format 3. Each cell keeps the text that its trials' ids were hashed from."""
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
    """Of a cell or a row of any format. Format 1 stored no card."""
    if card and "version" in card:
        return settings, card
    card = _card(settings, card)
    return named(settings, card), card


def _card(given: Mapping[str, Any], stored: Json | None) -> Json:
    card = stored or _first_cards()[given["method"]]
    is_plain = given["method"] == "discriminative"
    defaults = ({"alpha": 1.0} if is_plain else {}) | card.get("defaults", {})
    candidates = given.get("candidates", ())
    theirs = card.get("candidates") or [None] * len(candidates)
    return card | {
        "version": 0,
        "defaults": defaults | defaults_of(given) | defaults,
        "candidates": [_card(*pair) for pair in zip(candidates, theirs, strict=True)],
    }


@cache
def _first_cards() -> dict[str, Json]:
    return json.loads(Path(__file__).with_name("cards_0_1_0.json").read_text(encoding="utf-8"))
