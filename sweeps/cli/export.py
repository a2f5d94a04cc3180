from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared

HELP = "copy a study's trials into one Parquet file per data set"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="DIR", help=shared.STORE)
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="an empty folder, or an s3:// address"
    )


def execute(arguments: Namespace) -> None:
    print(sweeps.export(arguments.store, arguments.out))
