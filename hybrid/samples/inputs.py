"""Several inputs for the same samples, such as two encoders' bags and the covariates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hybrid.errors import InputError, listing, suggestion
from hybrid.samples.bags import Bags
from hybrid.samples.nodes import Node, Record
from hybrid.samples.numbers import Numbers

MAIN, COVARIATES = "bags", "covariates"
ALL = "all"  # as the setting `use`


@dataclass(frozen=True, eq=False)
class Inputs(Record):
    """A record whose fields each get a model of their own. Any other node is the input `MAIN`."""


def inputs_of(samples: Node) -> dict[str, Node]:
    return dict(samples.fields) if isinstance(samples, Inputs) else {MAIN: samples}


def joined(inputs: Mapping[str, Node]) -> Node:
    """This is the reverse of `inputs_of`."""
    if list(inputs) == [MAIN]:
        return inputs[MAIN]
    return Inputs({name: inputs[name] for name in in_order(inputs)})


def in_order(names: Iterable[str]) -> list[str]:
    """The first of them is the leading input, by which bags are known again and explained."""
    return sorted(set(names), key=lambda name: (name == COVARIATES, name != MAIN, name))


def used(use: str, names: Iterable[str]) -> list[str]:
    """Return those of a data set's inputs that the setting `use` picks."""
    names = in_order(names)
    if use == ALL:
        return names
    for name in use.split("+"):
        if name not in names:
            option = "`covariates`" if name == COVARIATES else "`inputs`"
            raise InputError(
                f"use names the input {name!r}, but the data has only {listing(names)}."
                f"{suggestion(name, names)} Remove it, or give it with {option}."
            )
    return in_order(use.split("+"))


def is_flat(node: Node) -> bool:
    """Tell whether these are bags of plain numbers, which every method takes as they are."""
    return isinstance(node, Bags) and isinstance(node.child, Numbers)


def only(samples: Node, use: str) -> Node:
    """Keep the inputs that the setting `use` picks."""
    inputs = inputs_of(samples)
    return joined({name: inputs[name] for name in used(use, inputs)})


def lead_of(samples: Node) -> tuple[str, Node]:
    inputs = inputs_of(samples)
    return (name := in_order(inputs)[0]), inputs[name]
