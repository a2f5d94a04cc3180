from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared

HELP = "write the HTML page, Markdown, CSV, LaTeX and figures"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="DIR", help=shared.STORE)
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="the folder to write (default: report in the store, or ./report for an S3 store)",
    )
    parser.add_argument("--no-figures", action="store_true", help="write only text and tables")


def execute(arguments: Namespace) -> None:
    print(f"Wrote {sweeps.write_report(arguments.store, arguments.out, not arguments.no_figures)}")
