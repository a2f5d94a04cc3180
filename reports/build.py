"""Make this folder's pages and figures again from its trials, all but README.md.

The trials on cohorts can't be published, so their tables change only if you give `--cohorts`.
"""

import argparse
from pathlib import Path

from reports.scripts import comparisons, figures, leaderboard
from reports.scripts.questions import Questions
from reports.scripts.shared import COHORTS, FOLDER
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
        "questions.md": Document("The four questions, in full", list(Questions().blocks())),
        "thesis.md": Document("The thesis's tables, reproduced", list(Thesis().blocks())),
        "leaderboard.md": Document("Leaderboard", list(leaderboard.blocks())),
    }
    return {name: render.markdown(document) for name, document in documents.items()}


def write_cohorts(stores: list[Path]) -> None:
    families = comparisons.of_cohorts()
    for store in stores:
        if store.name not in families:
            raise SystemExit(f"Name {store} after its study: {', '.join(families)}.")
        table = comparisons.compared(store, families[store.name])
        table.to_csv(COHORTS / f"{store.name}.csv", index=False, float_format="%.6g")
        (COHORTS / f"{store.name}.md").write_text(report_of(store), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cohorts", type=Path, nargs="+", default=[], help="stores of the studies in cohorts/"
    )
    write_cohorts(parser.parse_args().cohorts)
    reports = {f"{name}/report.md": report_of(FOLDER / name) for name in STUDIES}
    for name, text in (reports | pages()).items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    for name, png in (Thesis().pictures() | figures.of_answers(Questions())).items():
        (FOLDER / f"figures/{name}.png").write_bytes(png)


if __name__ == "__main__":
    main()
