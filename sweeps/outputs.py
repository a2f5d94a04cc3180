"""Files that a command writes for the user."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from hybrid.errors import InputError
from hybrid.storage.atomic import check_writable, write_output
from sweeps.report.escape import spreadsheet_frame

PathLike = str | os.PathLike[str]


def check_output(out: PathLike, *inputs: Any) -> None:
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == Path(out).resolve():
            raise InputError(
                f"writing to {out} would overwrite a file in use. Choose another name."
            )
    check_writable(Path(out))


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    write_output(Path(path), spreadsheet_frame(frame).to_csv(index=False).encode())
