"""When two pieces of a user's text mean the same."""

import re

_OF_THE_GDC = ("--", "'--", "not reported", "not allowed to collect")
_OF_TCGA = (
    *("not available", "not applicable", "not evaluated"),
    *("unknown", "discrepancy", "pending", "completed"),
)
MISSING = frozenset(
    ["", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", *_OF_THE_GDC]
    + [f"[{words}]" for words in _OF_TCGA]
)


def key(name: str) -> str:
    """Bag ID, bag_id and bagId are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def spelling(label: object) -> str:
    """One spelling for a number: 1, 1.0, +1 and 1,0 are the same class. A missing one is empty."""
    text = str(label).strip()
    if text.casefold() in MISSING:
        return ""
    if not re.fullmatch(r"[-+−]?\d+([.,]\d*)?([eE][-+]?\d{1,2})?", text):
        return text
    number = float(text.replace(",", ".").replace("−", "-"))
    return str(int(number)) if number.is_integer() else str(number)
