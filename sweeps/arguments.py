"""The command line's grammar. It imports nothing heavy, so --help is instant."""

import argparse

from hybrid import __version__, demos

READ_OPTIONS = {
    "bag_column": "the column of bag ids",
    "label_column": "the column of labels, or none",
    "group_column": "the column of groups that no split cuts, or none",
    "ignore_columns": "columns that are no features, separated by commas",
    "feature_columns": "the only columns to train on, separated by commas",
    "labels": "a second table that gives each bag's label",
    "positive_class": "the positive one of two classes",
    "sheet": "the sheet of a workbook",
    "decimal": "the decimal mark: . or ,",
}
_DATA = "a built-in data set's name, a file or a folder"
_STORE = "the --out of a run"


def _data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir", metavar="DIR", help="a folder of benchmark sets (default: $HYBRID_MIL_DATA)"
    )


def _reading(parser: argparse.ArgumentParser) -> None:
    _data_dir(parser)
    group = parser.add_argument_group(
        "reading data", "Columns with usual names are found by themselves."
    )
    for key, description in READ_OPTIONS.items():
        metavar = {"labels": "FILE", "decimal": "MARK"}.get(
            key, "NAMES" if key.endswith("s") and "columns" in key else "NAME"
        )
        group.add_argument(f"--{key.replace('_', '-')}", metavar=metavar, help=description)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hybrid-mil",
        description="Multiple-instance classifiers with a generative term, swept on Ray Tune.",
        epilog="Start with: hybrid-mil run quickstart --out runs/quickstart",
    )
    parser.add_argument("--version", action="version", version=f"hybrid-mil {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, description: str) -> argparse.ArgumentParser:
        # An abbreviation that works today would break when a flag is added.
        return commands.add_parser(
            name, help=description, description=description, allow_abbrev=False
        )

    run = command("run", "train the trials of a study that are not yet stored")
    run.add_argument(
        "study",
        metavar="STUDY",
        help="a built-in study, a TOML file, or data to compare the methods on",
    )
    run.add_argument("--out", required=True, metavar="DIR", help="a folder, or an s3:// address")
    run.add_argument(
        "--workers", type=int, metavar="N", help="packs at a time (default: one a core)"
    )
    run.add_argument("--address", metavar="ADDR", help="a Ray cluster: auto, or HOST:PORT")
    run.add_argument(
        "--pack-size", type=int, metavar="N", help="trials in a pack (default: by their cost)"
    )
    run.add_argument(
        "--device", default="cpu", choices=("cpu", "cuda"), help="cuda asks for a GPU a pack"
    )
    run.add_argument(
        "--dry-run", action="store_true", help="only count the trials wanted, stored and left"
    )
    _reading(run)

    status = command("status", "say how far a study has come, and why packs failed")
    status.add_argument("store", metavar="DIR", help=_STORE)
    status.add_argument("--json", action="store_true", help="print JSON")

    report = command("report", "write the HTML page, Markdown, CSV, LaTeX and figures")
    report.add_argument("store", metavar="DIR", help=_STORE)
    report.add_argument("--out", metavar="DIR", help="where to (default: DIR/report)")
    report.add_argument("--no-figures", action="store_true", help="write only text and tables")

    export = command("export", "copy a study's trials into one Parquet file a data set")
    export.add_argument("store", metavar="DIR", help=_STORE)
    export.add_argument(
        "--out", required=True, metavar="DIR", help="an empty folder, or an s3:// address"
    )

    inspect = command("inspect", "show what is understood of a data set")
    inspect.add_argument("data", metavar="DATA", help=_DATA)
    inspect.add_argument("--json", action="store_true", help="print JSON")
    _reading(inspect)

    fetch = command("fetch", "download benchmark sets for use offline")
    fetch.add_argument("names", nargs="+", metavar="NAME", help="such as musk1 or fox")
    _data_dir(fetch)

    fit = command("fit", "train one model on all the bags, and save it")
    fit.add_argument("data", metavar="DATA", help=_DATA)
    fit.add_argument("--out", required=True, metavar="MODEL", help="the file to write")
    fit.add_argument(
        "--from", dest="sweep", metavar="DIR", help="take the best setting of a finished study"
    )
    fit.add_argument("--method", help="such as hdgm (default: auto, or hdgm with --set)")
    fit.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting, as in a study"
    )
    fit.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of the random streams (default: 0)"
    )
    fit.add_argument(
        "--device", default="cpu", choices=("cpu", "cuda"), help="where to train networks"
    )
    _reading(fit)

    predict = command("predict", "write each bag's class and probabilities")
    predict.add_argument("model", metavar="MODEL", help="a file from `fit`")
    predict.add_argument("data", metavar="DATA", help=_DATA)
    predict.add_argument("--out", required=True, metavar="FILE.csv", help="the file to write")
    predict.add_argument(
        "--instance-scores", metavar="FILE.csv", help="also write a score for each instance"
    )
    _reading(predict)

    demo = command("demo", "run one of the thesis's small experiments")
    demo.add_argument("name", choices=demos.NAMES, metavar="NAME", help=", ".join(demos.NAMES))
    demo.add_argument("--out", required=True, metavar="DIR", help="for its figures and numbers")
    demo.add_argument("--steps", type=int, metavar="N", help="training steps, for a quick look")
    return parser
