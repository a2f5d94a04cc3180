import json
import sys
from argparse import ArgumentParser, Namespace

import sweeps
from hybrid.errors import InputError
from sweeps.cli import shared

HELP = "say how far a study has come, and why packs failed"
_EVERY, _LONGEST = 10, 86400  # seconds
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="DIR", help=shared.STORE)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--watch",
        action="store_true",
        help="keep looking until the study ends, with its rate, the time left and the leaders",
    )
    parser.add_argument(
        "--every",
        type=float,
        metavar="SECONDS",
        help=f"with --watch, the pause between two looks (default: {_EVERY})",
    )


def execute(arguments: Namespace) -> int:
    if arguments.watch:
        return _watch(arguments.store, arguments.every, arguments.json)
    if arguments.every is not None:
        raise InputError("--every is the pause between the looks of --watch. Add --watch.")
    status = sweeps.status(arguments.store)
    print(json.dumps(status.to_json(), indent=1) if arguments.json else status)
    return shared.COMPLETE


def _watch(store: str, every: float | None, as_json: bool) -> int:
    if every is not None and not 0 < every <= _LONGEST:
        raise InputError(f"--every must be above 0 and up to {_LONGEST:,} seconds, not {every:g}.")
    shown = None
    for snapshot in sweeps.watch(store, every or _EVERY):
        text = json.dumps(snapshot.to_json()) if as_json else f"{snapshot}\n"
        if text != shown:
            print(_CLEAR_SCREEN * (sys.stdout.isatty() and not as_json) + text, flush=True)
        shown = text
    return shared.COMPLETE if snapshot.status.complete else shared.FAILED
