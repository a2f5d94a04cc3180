from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared

HELP = "download benchmark sets for use offline"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="+", metavar="NAME", help="a built-in data set, such as musk1 or fox"
    )
    shared.add_data_dir(parser)


def execute(arguments: Namespace) -> None:
    for name in arguments.names:
        print(f"{name}: {sweeps.fetch(name, arguments.data_dir) or 'built in'}")
