"""Which bags of a further input, such as another encoder's slides, belong to which of the main."""

from collections.abc import Iterable

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.plurals import quantity
from hybrid.reading.ids import find_ids, tcga_patients
from hybrid.reading.recipe import Recipe
from hybrid.reading.source import Annotation
from hybrid.reading.tables import names

Names = Iterable[tuple[str, int]]  # each with a bag that goes by it


def members_of(
    bag_ids: list[str], files: Names, groups: Annotation | None, ids: list[str], recipe: Recipe
) -> list[list[int]]:
    """For each bag, list those of a further input's `ids` that name it, its files or its patient.

    `recipe` is the further input's.
    """
    numbers = range(len(bag_ids))
    namings: list[Names] = [[*zip(bag_ids, numbers, strict=True), *files]]
    if groups:
        # Numbered patients may look like numbered bags, so the column's name breaks a tie.
        place = int(not names.is_patient(recipe.bag or ""))
        namings.insert(place, zip(groups.texts, groups.owners.tolist(), strict=True))
    namings.append(zip(tcga_patients(bag_ids), numbers, strict=True))
    matches = max((find_ids(ids, naming) for naming in namings), key=lambda m: sum(map(bool, m)))
    if not any(matches):
        raise InputError(
            f"none of its ids ({listing(ids, 3)}) is that of a bag ({listing(bag_ids, 3)}), of a "
            "bag's file or of a patient. Spell them alike."
        )
    if unused := [name for name, bags in zip(ids, matches, strict=True) if not bags]:
        notify(
            f"{quantity(len(unused), 'id belongs', 'ids belong')} to no bag: {listing(unused, 3)}."
        )
    members: list[list[int]] = [[] for _ in bag_ids]
    for number, bags in enumerate(matches):
        for bag in bags:
            members[bag].append(number)
    return members
