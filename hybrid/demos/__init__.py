"""The thesis's small experiments. Each module's `run` returns its numbers and its figures."""

import io
import json
from importlib import import_module
from pathlib import Path

from hybrid.errors import InputError
from hybrid.storage.atomic import check_writable, write_output

NAMES = ("vae", "nce", "polynomial", "moons", "jem")


def run_demo(name: str, out: Path, steps: int | None = None) -> list[Path]:
    """Write NAME.json and the figures, as PNG and PDF, into `out`. Returns the paths."""
    if name not in NAMES:
        raise InputError(f"there is no demo {name!r}. The demos are: {', '.join(NAMES)}.")
    if steps is not None and steps < 1:
        raise InputError(f"`steps` must be a whole number from 1 up, not {steps}.")
    paths = [out / f"{name}.json"]
    check_writable(paths[0])
    from threadpoolctl import threadpool_limits

    module = import_module(f"hybrid.demos.{name}")
    with threadpool_limits(1):  # these tensors are too small to share out
        numbers, figures = module.run(steps or module.STEPS)
    write_output(paths[0], f"{json.dumps(numbers, indent=1)}\n".encode())
    for stem, figure in figures.items():
        for kind in ("png", "pdf"):
            paths.append(out / f"{stem}.{kind}")
            image = io.BytesIO()
            figure.savefig(image, format=kind, dpi=110, metadata={"CreationDate": None})
            write_output(paths[-1], image.getvalue())
    return paths
