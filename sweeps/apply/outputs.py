"""Files that a command writes for the user."""

import os
from pathlib import Path

import pandas as pd

from hybrid.errors import InputError
from hybrid.storage.atomic import check_writable, write_output
from hybrid.types import PathLike
from sweeps.report.escape import spreadsheet_frame


def check_output(out: PathLike, *inputs: object) -> None:
    """Raise InputError if `out` can't be written, or is one of the command's inputs."""
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == Path(out).resolve():
            raise InputError(
                f"writing to {out} would overwrite a file in use. Choose another name."
            )
    check_writable(Path(out))


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    write_output(Path(path), spreadsheet_frame(frame).to_csv(index=False).encode())
