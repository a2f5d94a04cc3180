"""New samples against a summary of the training samples, input by input."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from hybrid.checks.excerpt import Excerpt
from hybrid.checks.shift import Familiar, Screening
from hybrid.errors import inside
from hybrid.samples import Node, views
from hybrid.samples.inputs import MAIN, inputs_of, is_flat
from hybrid.types import Array


def familiar_inputs(samples: Node, rows: Array, strata: Array) -> dict[str, Familiar]:
    """Summarise the numbers of the training samples `rows`. Levels can't drift, only be new."""
    familiar = {}
    for name, node in inputs_of(samples).items():
        bags, columns = (
            views.instances(node),
            None if is_flat(node) else views.measured_columns(node),
        )
        excerpt = Excerpt.of(bags, strata, rows, columns)
        if len(excerpt.columns):
            familiar[name] = Familiar.of(bags, rows, excerpt)
            if not is_flat(node):  # which still says something if all its numbers are missing
                familiar[name] = replace(familiar[name], allows_blanks=True)
    return familiar


def screen(
    familiar: Mapping[str, Familiar],
    samples: Node,
    allows_shift: bool,
    lacking: Mapping[str, Array] | None = None,
) -> Screening:
    """A sample is as novel as its most novel input. `lacking` marks those without some input."""
    novelty, withheld = np.zeros(len(samples)), np.full(len(samples), "", dtype=object)
    for name, lacks in (lacking or {}).items():
        withheld[lacks] = f"it lacks the input {name}"
    for name, usual in familiar.items():
        bags = views.instances(inputs_of(samples)[name])
        names = bags.numbers.names or [str(place + 1) for place in range(bags.features)]
        with nullcontext() if name == MAIN else inside(f"the input {name}"):
            screening = usual.screen(bags, names, allows_shift)
        reasons = screening.withheld
        if name != MAIN:
            reasons = np.where(reasons == "", "", f"in the input {name}, " + reasons)
        novelty, withheld = (
            np.maximum(novelty, screening.novelty),
            np.where(withheld == "", reasons, withheld),
        )
    return Screening(novelty, withheld)
