"""How the heads of attention share a layer's units, in every engine."""


def head_units(width: int, heads: int) -> list[slice]:
    """The units that each head of attention pools."""
    return [slice(head * width // heads, (head + 1) * width // heads) for head in range(heads)]
