import json
from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared

HELP = "say how far a study has come, and why packs failed"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="DIR", help=shared.STORE)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(arguments: Namespace) -> None:
    status = sweeps.status(arguments.store)
    print(json.dumps(status.to_json(), indent=1) if arguments.json else status)
