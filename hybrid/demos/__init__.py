"""The thesis's small experiments. Each module's `run` returns its numbers and its figures."""

import io
import json
from importlib import import_module
from pathlib import Path

from hybrid.errors import InputError
from hybrid.storage.atomic import check_writable, write_output
from hybrid.types import PathLike

NAMES = ("vae", "nce", "polynomial", "moons", "jem")


def run_demo(name: str, out: PathLike, steps: int | None = None) -> list[Path]:
    """Run one of the thesis's small experiments, and write its numbers and its figures.

    Parameters
    ----------
    name : {"vae", "nce", "polynomial", "moons", "jem"}
        The experiment.
    out : str or path
        The folder to write into. It is made if need be.
    steps : int, optional
        How many steps to train for. The default is the full experiment's number.

    Returns
    -------
    list of Path
        The files that were written: NAME.json, and then each figure as PNG and as PDF.
    """
    if name not in NAMES:
        raise InputError(f"there is no demo {name!r}. The demos are: {', '.join(NAMES)}.")
    if steps is not None and steps < 1:
        raise InputError(f"`steps` must be a whole number from 1 up, not {steps}.")
    paths = [Path(out, f"{name}.json")]
    check_writable(paths[0])
    from threadpoolctl import threadpool_limits

    module = import_module(f"hybrid.demos.{name}")
    with threadpool_limits(1):  # these tensors are too small to share out
        numbers, figures = module.run(steps or module.STEPS)
    write_output(paths[0], f"{json.dumps(numbers, indent=1)}\n".encode())
    for stem, figure in figures.items():
        for kind in ("png", "pdf"):
            paths.append(Path(out, f"{stem}.{kind}"))
            image = io.BytesIO()
            figure.savefig(image, format=kind, dpi=110, metadata={"CreationDate": None})
            write_output(paths[-1], image.getvalue())
    return paths
