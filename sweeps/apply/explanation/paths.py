"""How much each input, covariate and part of a nested sample moves that sample's prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from hybrid.numerics import blocks
from hybrid.progress import tracked
from hybrid.reading.dataset import Dataset
from hybrid.samples import Bags
from hybrid.samples.inputs import MAIN, Inputs, inputs_of
from hybrid.samples.levels import below, is_nested
from hybrid.samples.paths import Part, parts_of, without_each
from hybrid.tasks.presentation import Evidence
from hybrid.trained import TrainedModel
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
    of_terms = dict(zip(terms, logits_of(terms, data.samples), strict=True))

    def effect(bag: int, instead: dict[Viewed, Array]) -> Array:
        """Return how far the outputs fall if some of the models say `instead`."""
        unmoved = dict.fromkeys(model.terms, np.zeros_like(next(iter(instead.values()))))
        falls = {term: of_terms[term][bag] - logits for term, logits in instead.items()}
        return model.from_terms(unmoved | falls) - model.from_terms(unmoved)

    for bag in tracked("Explaining", range(len(outputs)), len(outputs)):
        paths, effects, is_whole = [], [np.empty((0, outputs.shape[1]))], True
        for name, node in () if withheld[bag] else inputs.items():
            its_terms = [term for term in terms if name in term.view.inputs]
            usual = {t: np.atleast_2d(t.usual) for t in its_terms if t.usual is not None}
            if len(inputs) > 1 and usual and all(len(t.view.inputs) == 1 for t in usual):
                paths.append(name)
                effects.append(effect(bag, usual))
            if not its_terms or (isinstance(node, Bags) and not is_nested(node)):
                continue
            parts = _outermost(every := list(parts_of(node, bag)))
            is_whole &= len(parts) == len(every)
            paths += [below("" if name == MAIN else name, part.path) for part in parts]
            for some in (
                blocks(np.arange(len(parts)), _COPIED_ROWS // (len(every) + 1) + 1) if parts else ()
            ):
                others = {other for term in its_terms for other in term.view.inputs} - {name}
                copies = {other: inputs[other].take(np.full(len(some), bag)) for other in others}
                copies[name] = without_each(node, bag, [parts[n] for n in some])
                changed = logits_of(its_terms, Inputs(copies))
                effects.append(effect(bag, dict(zip(its_terms, changed, strict=True))))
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
