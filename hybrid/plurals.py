"""Counts in messages, with words that agree with them."""


def quantity(count: int, singular: str, plural: str = "") -> str:
    """Write "1 bag" or "1,200 bags". Give `plural` where an s won't do, as in "bags are"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
