"""Which of a folder's files count. Extractors nest features, and put other arrays there too."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.coordinates import SLIDEFLOW_ENDINGS
from hybrid.reading.options import paths_in
from hybrid.reading.recipe import Recipe
from hybrid.samples.files import matrices
from hybrid.samples.files.location import Folder, LocalFolder

_OF_COORDINATES = "patches"  # the folder in which CLAM and TRIDENT keep them


def visible_files(folder: Folder, hints: Recipe) -> list[str]:
    """List its own files and its subfolders' matrices, but for those that an option names."""
    paths = [
        path
        for path in map(PurePosixPath, sorted(folder.names()))
        if not any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
        and not path.name.endswith(SLIDEFLOW_ENDINGS)
    ]
    if isinstance(folder, LocalFolder):
        named = {Path(p).resolve() for p in paths_in(hints.model_dump(exclude={"like"}))}
        named -= {folder.path.resolve(), *folder.path.resolve().parents}
        paths = [path for path in paths if not _is_among((folder.path / path).resolve(), named)]
    top = [path for path in paths if len(path.parts) == 1]
    nested = [p for p in paths if len(p.parts) > 1 and _is_a_matrix(p)]
    return list(map(str, [*top, *_bags_among(nested, top)]))


def _is_among(path: Path, named: set[Path]) -> bool:
    return not named.isdisjoint([path, *path.parents])


def _is_a_matrix(path: PurePosixPath) -> bool:
    return path.suffix.lower() in matrices.SUFFIXES


def _bags_among(nested: list[PurePosixPath], top: list[PurePosixPath]) -> list[PurePosixPath]:
    """A subfolder that names the folder's own bags again holds something else about them."""
    stems = {path.stem for path in top if _is_a_matrix(path)}
    tables = {path.stem for path in top if path.suffix.lower() in (".csv", ".tsv")}
    by_folder = defaultdict(list)
    for path in nested:
        by_folder[path.parent].append(path)
    are_tables = not stems and len(tables) >= len({path.stem for path in nested}) > 0
    others = [
        name
        for name, paths in by_folder.items()
        if are_tables
        or name.name == _OF_COORDINATES
        or 2 * sum(p.stem in stems for p in paths) > len(paths)
    ]
    if others:
        notify(f"These subfolders are passed over: {listing(map(str, others), 3)}.")
    kept = [path for path in nested if path.parent not in others]
    if stems and kept:
        folders = dict.fromkeys(str(path.parent) for path in kept)
        notify(f"The {len(kept):,} files in the subfolders {listing(folders, 3)} are bags too.")
    first_with: dict[str, PurePosixPath] = {}
    for path in kept:
        if (first := first_with.setdefault(path.stem, path)).parent != path.parent:
            raise InputError(
                f"{first} and {path} have one name. If these subfolders hold other features of the "
                "same bags, give one of them. Otherwise give each file a name of its own."
            )
    return kept
