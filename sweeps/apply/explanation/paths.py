"""How much each input, covariate and part of a nested sample moves that sample's prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.numerics import blocks
from hybrid.progress import tracked
from hybrid.reading.dataset import Dataset
from hybrid.samples import Bags, Node
from hybrid.samples.inputs import MAIN, Inputs, inputs_of
from hybrid.samples.levels import below, is_nested
from hybrid.samples.paths import Part, parts_of, without_each
from hybrid.tasks.presentation import Evidence
from hybrid.trained import TrainedModel
from hybrid.training.blend import Blend
from hybrid.training.model import logits_of
from hybrid.training.viewed import Viewed
from hybrid.types import Array

MOST_PARTS = 2000  # of one input of a sample, as each needs a copy of it
_COPIED_ROWS = 200_000  # at a time


class Paths(NamedTuple):
    """One sample's parts."""

    table: pd.DataFrame
    evidence: list[Evidence]  # for its prediction
    is_whole: bool  # or else its deepest parts were too many


def has_paths(estimator: TrainedModel) -> bool:
    return not estimator.has_instances or isinstance(estimator.schema_.blank(), Inputs)


def explained_paths(
    estimator: TrainedModel, data: Dataset, outputs: Array, withheld: Array
) -> Iterator[Paths]:
    """A part's score is the sample's own less that of the sample without the part."""
    model, inputs, words = estimator.model_, inputs_of(data.samples), estimator.read_out
    terms = [term for term in model.terms if isinstance(term, Viewed)]
    shares = model.shares if isinstance(model, Blend) else np.ones(1)
    of_terms = logits_of(terms, data.samples)

    def effect(name: str, bag: int, instead: dict[Viewed, Array]) -> Array:
        """Return how far the outputs fall if that input's models say `instead`."""
        numbers = [number for number, term in enumerate(terms) if term.view.input == name]
        return np.sum(
            [shares[..., n] * (of_terms[n][bag] - instead[terms[n]]) for n in numbers], axis=0
        )

    for bag in tracked("Explaining", range(len(outputs)), len(outputs)):
        paths, effects, is_whole = [], [np.empty((0, outputs.shape[1]))], True
        for name, node in () if withheld[bag] else inputs.items():
            its_terms = [term for term in terms if term.view.input == name]
            if len(inputs) > 1 and its_terms:
                paths.append(name)
                effects.append(
                    effect(name, bag, {t: np.atleast_2d(np.asarray(t.usual)) for t in its_terms})
                )
            if not its_terms or (isinstance(node, Bags) and not is_nested(node)):
                continue
            parts = _outermost(every := list(parts_of(node, bag)))
            is_whole &= len(parts) == len(every)
            paths += [below("" if name == MAIN else name, part.path) for part in parts]
            for some in (
                blocks(np.arange(len(parts)), _COPIED_ROWS // (len(every) + 1) + 1) if parts else ()
            ):
                copies: Node = Inputs({name: without_each(node, bag, [parts[n] for n in some])})
                effects.append(
                    effect(
                        name, bag, dict(zip(its_terms, logits_of(its_terms, copies), strict=True))
                    )
                )
        own, without = outputs[bag], outputs[bag] - np.concatenate(effects)
        before, after = (words.instance_columns(own, side) for side in (own[None], without))
        columns = {
            "bag": pd.array([data.bag_ids[bag]] * len(paths), "string"),
            "path": pd.array(paths, "string"),
        }
        claims = zip(words.evidence(own, own[None]), words.evidence(own, without), strict=True)
        yield Paths(
            pd.DataFrame(columns | {key: before[key] - after[key] for key in after}),
            [
                whole._replace(strength=whole.strength - rest.strength)
                for whole, rest in claims
                if paths
            ],
            is_whole,
        )


def _outermost(parts: list[Part]) -> list[Part]:
    counts = np.cumsum(np.bincount([part.depth for part in parts], minlength=1))
    return [part for part in parts if counts[part.depth] <= MOST_PARTS]
