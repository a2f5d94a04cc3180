"""Make this folder's pages and figures again from its trials, all but README.md.

The trials on slides can't be published, so their tables change only if you give `--slides`.
"""

import argparse
from pathlib import Path

import pandas as pd

from reports.scripts import comparisons, leaderboard
from reports.scripts.questions import OF_SLIDES, Questions
from reports.scripts.shared import FOLDER
from reports.scripts.thesis import Thesis
from sweeps.report import render
from sweeps.report.compose import compose
from sweeps.report.document import Document
from sweeps.report.loading import load_results

STUDIES = sorted(manifest.parent.name for manifest in FOLDER.glob("*/study.json"))


def report_of(store: Path) -> str:
    return render.markdown(compose(load_results(store), figures=False))


def pages() -> dict[str, str]:
    """Those that draw on several studies, or on published figures."""
    documents = {
        "questions.md": Document("The three questions, in full", list(Questions().blocks())),
        "thesis.md": Document("The thesis's tables, reproduced", list(Thesis().blocks())),
        "leaderboard.md": Document("Leaderboard", list(leaderboard.blocks())),
    }
    return {name: render.markdown(document) for name, document in documents.items()}


def write_slides(stores: Path) -> None:
    studies = comparisons.of_slides()
    tables = [comparisons.compared(stores / name, own) for name, own in studies.items()]
    pd.concat(tables).to_csv(OF_SLIDES, index=False, float_format="%.6g")
    for name in studies:
        (FOLDER / f"slides/{name}.md").write_text(report_of(stores / name), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=Path, help="with a store for each study in slides/")
    if stores := parser.parse_args().slides:
        write_slides(stores)
    reports = {f"{name}/report.md": report_of(FOLDER / name) for name in STUDIES}
    for name, text in (reports | pages()).items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    for name, png in (Thesis().pictures() | {"answers": Questions().figure()}).items():
        (FOLDER / f"figures/{name}.png").write_bytes(png)


if __name__ == "__main__":
    main()
