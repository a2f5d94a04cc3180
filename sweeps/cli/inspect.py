import json
from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared
from sweeps.console import with_flags

HELP = "show what is understood of a data set"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=shared.DATA)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    shared.add_reading(parser)


def execute(arguments: Namespace) -> None:
    from sweeps.apply.inspection import describe

    summary = sweeps.inspect(arguments.data, arguments.data_dir, **shared.read_options(arguments))
    summary["warnings"] = list(map(with_flags, summary["warnings"]))
    print(json.dumps(summary, indent=1) if arguments.json else describe(summary))
