"""The usual names of columns. Within a role, an earlier tier wins over a later one."""

import fnmatch
import re

from hybrid.spelling import key

Tiers = tuple[frozenset[str], ...]


def _with_suffixes(words: str) -> frozenset[str]:
    suffixes = ("", "id", "ids", "name", "no", "nr", "number", "idx", "index")
    return frozenset(word + suffix for word in words.split() for suffix in suffixes)


GROUP: Tiers = (_with_suffixes("group"), _with_suffixes("patient case subject scaffold donor"))
BAG: Tiers = (
    _with_suffixes("bag"),
    _with_suffixes("molecule mol compound slide wsi host image document recording"),
    _with_suffixes("sample file"),
    _with_suffixes("patient case subject"),
    frozenset({"id"}),
    frozenset({"path", "slidepath", "filepath", "featurepath"}),
)
LABEL: Tiers = (
    frozenset({"baglabel", "baglabels", "bagclass", "slidelabel"}),
    frozenset({"label", "labels", "class", "classlabel", "classname", "target"}),
    frozenset({"y", "outcome", "diagnosis", "activity", "category"}),
)
OF_ROLE = {"bag": BAG, "label": LABEL, "group": GROUP}
INSTANCE_ID = _with_suffixes("instance inst conformation conformer patch tile row") | frozenset(
    {"", "id", "idx", "index", "no", "nr", "unnamed0", "indexlevel0", "confid", "atomid"}
)
INSTANCE_LABEL = frozenset({"instancelabel", "instancelabels", "instlabel", "patchlabel"})
REMARKS = frozenset({"remark", "remarks", "comment", "comments", "note", "notes", "description"})
SLIDE = _with_suffixes("slide wsi")
SAMPLE = _with_suffixes("sample")
AXES = ("x", "y")
SPLIT = frozenset({"split", "splits", "fold", "folds", "cvfold", "foldid", "partition", "subset"})
_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|idx|no|nr|accession|barcode|mrn)$)|[a-z]I[Dd]$")


def is_group(name: str) -> bool:
    return any(key(name) in tier for tier in GROUP)


def is_patient(name: str) -> bool:
    return key(name) in GROUP[1]


def is_label(name: str) -> bool:
    """The last tier's names may be those of measurements too."""
    return key(name) in LABEL[0] | LABEL[1]


def is_split(name: str) -> bool:
    """Such as split, fold or fold_3."""
    return key(name).rstrip("0123456789") in SPLIT


def split_columns(name: str, among: list[str]) -> list[str]:
    """The column of that name. Or else `fold` and `fold_*` stand for fold_0, fold_1 and so on."""
    wanted = key(name)
    if same := [column for column in among if key(column) == wanted and "*" not in name]:
        return same[:1]
    return [
        column
        for column in among
        if re.fullmatch(rf"{re.escape(wanted)}\d+", key(column))
        or fnmatch.fnmatch(column.lower(), name.lower())
    ]


def is_like_an_id(name: str) -> bool:
    return bool(_LIKE_AN_ID.search(name))
