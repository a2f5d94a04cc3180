"""Reports from a store's Parquet files. Nothing here imports torch or Ray."""

import os
from collections.abc import Sequence
from pathlib import Path

from hybrid.errors import InputError


def write_report(
    out: str | os.PathLike[str],
    target: str | os.PathLike[str] | None = None,
    figures: bool = True,
    by: str | Sequence[str] = (),
) -> Path:
    """Write a study's report as HTML, Markdown and LaTeX, with its tables as CSV and LaTeX.

    Parameters
    ----------
    out : path or str
        The study's store: the folder or the S3 address that was the `out` of its run.
    target : path, optional
        The local folder to write. The default is ``report`` in the store, or ``./report`` for a
        store on S3. In any other folder, only the files of an earlier report are replaced.
    figures : bool, default True
        Whether to draw the figures, as PNG and PDF.
    by : str or sequence of str, optional
        Columns whose subgroups get scores of their own.

    Returns
    -------
    Path
        The report's page, ``index.html``.
    """
    # Commands that only need this package's names or escaping shouldn't wait for the rest.
    from hybrid.storage.atomic import check_writable
    from sweeps.report.compose import compose
    from sweeps.report.loading import load_results
    from sweeps.report.prediction_file import predictions_csv
    from sweeps.report.render import write
    from sweeps.store.folder import REPORT

    if "://" in str(target):
        raise InputError("a report is written to a local folder. Give one as --out.")
    results = load_results(out)
    is_local = results.store.is_local
    root = Path(results.store.root if "://" in str(out) else out) if is_local else Path()
    folder = Path(target or root / REPORT)
    if is_local and folder.resolve().is_relative_to((root / "results").resolve()):
        raise InputError(f"{folder} is for the trials alone. Choose another --out.")
    check_writable(folder / "index.html")
    document = compose(results, figures, [by] if isinstance(by, str) else by)
    document.files["predictions.csv"] = predictions_csv(results)
    write(document, folder, is_ours=is_local and folder == root / REPORT)
    return folder / "index.html"
