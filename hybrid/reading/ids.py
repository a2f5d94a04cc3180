"""Find the bags that a table or a split file names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hybrid.types import Array

_ENDING = re.compile(r"\.[a-z][a-z0-9]{0,6}$", re.IGNORECASE)
_BARCODE = re.compile(r"TCGA[-_.]([A-Z0-9]{2})[-_.]([A-Z0-9]{4})", re.IGNORECASE)
_SAMPLE_BARCODE = re.compile(_BARCODE.pattern + r"[-_.]\d\d", re.IGNORECASE)
IMAGE_ENDINGS = (
    *(".svs", ".tif", ".tiff", ".btf", ".qptiff", ".ndpi", ".mrxs"),
    *(".scn", ".czi", ".vsi", ".vms", ".bif", ".dcm", ".isyntax"),
)
_FILE_ENDINGS = (
    *IMAGE_ENDINGS,
    *(".ome", ".png", ".jpg", ".jpeg", ".h5", ".hdf5", ".pt", ".pth", ".npy", ".csv"),
)


def find_ids(written: Sequence[str], known: Iterable[tuple[str, int]]) -> list[list[int]]:
    """For each written id, the numbers that `known` has under it.

    An id may be a path, have a file's ending, or be in another letter case, unless it is known as
    it stands.
    """
    exact: dict[str, list[int]] = defaultdict(list)
    for name, number in known:
        if name and number not in exact[name]:
            exact[name].append(number)
    # An extractor may keep one of an image's endings in the name of its own file.
    stems = Counter(map(bare, exact))
    exact |= {bare(n): exact[n] for n in exact if stems[bare(n)] == 1 and "/" not in n}
    spellings = Counter(name.casefold() for name in exact)
    folded = {name.casefold(): exact[name] for name in exact if spellings[name.casefold()] == 1}
    # Any other ending may be a part of the id, as in B1.a, unless most ids have it.
    endings = Counter(match[0].lower() for name in written if (match := _ENDING.search(name)))
    usual = {
        *_FILE_ENDINGS,
        *(e for e, count in endings.items() if 2 * count > len(written)),
    }

    def forms(name: str) -> Iterator[str]:
        yield name
        yield (name := re.split(r"[/\\]", name)[-1])
        if (ending := _ENDING.search(name)) and ending[0].lower() in usual:
            yield name[: ending.start()]
            yield bare(name)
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


def patients_starting(bag_ids: Sequence[str], patients: Iterable[str]) -> list[str]:
    """For each bag, the longest of these names that starts its id up to a separator, or ""."""
    written = {name.casefold(): name for name in patients}

    def patient_of(bag: str) -> str:
        starts = [bag[: separator.start()] for separator in re.finditer(r"[\W_]|$", bag)]
        if sample := _SAMPLE_BARCODE.match(bag):  # a vial's letter follows it
            starts = sorted([*starts, sample[0]], key=len)
        return next(filter(None, (written.get(start.casefold()) for start in starts[::-1])), "")

    return list(map(patient_of, bag_ids))


def bare(name: str) -> str:
    """A file's name without its folder, and without endings such as .svs or .ome.tif."""
    name = re.split(r"[/\\]", name)[-1]
    while (ending := _ENDING.search(name)) and ending[0].lower() in _FILE_ENDINGS:
        name = name[: ending.start()]
    return name
