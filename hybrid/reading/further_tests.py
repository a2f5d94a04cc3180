"""A split folder's lists such as test_cptac.csv, which are test parts or external sets."""

from os.path import commonprefix

from hybrid.notices import notify
from hybrid.reading.split_files import Listed


def settle_further_tests(listed: dict[int, Listed]) -> dict[str, list[str]]:
    """Give a test part to splits that lack one, and return the ids of each external set."""
    splits = list(listed.values())
    by_name: dict[str, list[list[str]]] = {}
    for split in splits:
        for name, ids in split.further_tests.items():
            by_name.setdefault(name, []).append(ids)
    if by_name and not any(split.parts.get("test") for split in splits):
        for name in _of_the_cohort(by_name, splits):
            notify(f"The splits have no list called test, so {name} is tested on.")
            del by_name[name]
            for split in splits:
                split.parts.setdefault("test", []).extend(split.further_tests.get(name, ()))
    in_splits = {i for split in splits for ids in split.parts.values() for i in ids}
    external = {}
    for name, lists in by_name.items():
        ids = list(dict.fromkeys(i for of_split in lists for i in of_split))
        if 2 * len(in_splits.intersection(ids)) > len(ids):
            notify(f"The list {name} is passed over, as its bags are already in the splits.")
        else:
            external[name] = ids
    return external


def _of_the_cohort(by_name: dict[str, list[list[str]]], splits: list[Listed]) -> list[str]:
    """Name the lists that change with the split, or else the one most like the training ids."""
    if changing := [name for name, lists in by_name.items() if len(set(map(frozenset, lists))) > 1]:
        return changing
    trained = splits[0].parts.get("train", [])
    likeness = {
        name: len(commonprefix([_typical(trained), _typical(ids[0])]))  # noqa: RUF071
        for name, ids in by_name.items()
    }
    best = max(likeness, key=likeness.__getitem__)
    # Another cohort must not rank the settings, if a validation part can.
    return [best] if likeness[best] or not splits[0].parts.get("validation") else []


def _typical(ids: list[str]) -> str:
    return sorted(ids)[len(ids) // 2] if ids else ""
