from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared
from sweeps.console import printable

HELP = "write each bag's class and probabilities, number or risk"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file that `fit` wrote")
    parser.add_argument("data", metavar="DATA", help=shared.DATA)
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="the file to write")
    parser.add_argument(
        "--instance-scores", metavar="FILE.csv", help="also write a score for each instance"
    )
    shared.add_plugins(parser)
    shared.add_reading(parser)


def execute(arguments: Namespace) -> None:
    options = shared.picked(arguments, "instance_scores", "data_dir", "plugins")
    options |= shared.read_options(arguments)
    rows = sweeps.predict(arguments.model, arguments.data, arguments.out, **options)
    withheld = (rows["withheld"] != "").sum()
    rest = f", {withheld} of them with no prediction" if withheld else ""
    print(printable(f"Wrote {arguments.out}: {len(rows)} bags{rest}."))
