"""Find the bags that a table or a split file names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hybrid.types import Array

_ENDING = re.compile(r"\.[a-z][a-z0-9]{0,6}$", re.IGNORECASE)
_BARCODE = re.compile(r"TCGA[-_.]([A-Z0-9]{2})[-_.]([A-Z0-9]{4})", re.IGNORECASE)
_FILE_ENDINGS = ".svs .tif .tiff .ndpi .mrxs .scn .czi .png .jpg .jpeg .h5 .hdf5 .pt .pth .npy .csv"


def find_ids(written: Sequence[str], known: Iterable[tuple[str, int]]) -> list[list[int]]:
    """For each written id, the numbers that `known` has under it.

    An id may be a path, have a file's ending, or be in another letter case, unless it is known as
    it stands.
    """
    exact: dict[str, list[int]] = defaultdict(list)
    for name, number in known:
        if name and number not in exact[name]:
            exact[name].append(number)
    spellings = Counter(name.casefold() for name in exact)
    folded = {name.casefold(): exact[name] for name in exact if spellings[name.casefold()] == 1}
    # Any other ending may be a part of the id, as in B1.a, unless most ids have it.
    endings = Counter(match[0].lower() for name in written if (match := _ENDING.search(name)))
    usual = {
        *_FILE_ENDINGS.split(),
        *(e for e, count in endings.items() if 2 * count > len(written)),
    }

    def forms(name: str) -> Iterator[str]:
        yield name
        yield (name := re.split(r"[/\\]", name)[-1])
        if (ending := _ENDING.search(name)) and ending[0].lower() in usual:
            yield name[: ending.start()]
        yield re.sub(r"^(\d+)\.0$", r"\1", name)  # as pandas writes a column with gaps

    return [
        next(filter(None, (exact.get(f) or folded.get(f.casefold()) for f in forms(name))), [])
        for name in written
    ]


def bags_named(written: Array, bag_ids: Sequence[str]) -> Array:
    """The number of the bag that each written id names, or −1."""
    matches = find_ids(list(written), zip(bag_ids, range(len(bag_ids)), strict=True))
    return np.array([numbers[0] if numbers else -1 for numbers in matches])


def tcga_patients(ids: Iterable[str]) -> list[str]:
    """The patient's barcode that each id holds, or ""."""
    return [f"TCGA-{m[1]}-{m[2]}".upper() if m else "" for m in map(_BARCODE.search, ids)]


def bare(name: str) -> str:
    """A file's name without its folder, and without an ending such as .svs."""
    name = re.split(r"[/\\]", name)[-1]
    ending = _ENDING.search(name)
    return name[: ending.start()] if ending and ending[0].lower() in _FILE_ENDINGS.split() else name
