"""The commands for what comes with the package: the benchmark sets and the thesis's demos."""

from argparse import ArgumentParser, Namespace

import sweeps
from hybrid import demos
from sweeps.cli import shared


def _add_fetch(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="+", metavar="NAME", help="a built-in data set, such as musk1 or fox"
    )
    shared.add_data_dir(parser)


def _fetch(arguments: Namespace) -> None:
    for name in arguments.names:
        print(f"{name}: {sweeps.fetch(name, arguments.data_dir) or 'built in'}")


def _add_demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", choices=demos.NAMES, metavar="NAME", help=f"one of {', '.join(demos.NAMES)}"
    )
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the folder for its figures and numbers"
    )
    parser.add_argument(
        "--steps", type=int, metavar="N", help="train for only N steps, for a quick look"
    )


def _demo(arguments: Namespace) -> None:
    for path in demos.run_demo(arguments.name, arguments.out, arguments.steps):
        print(f"Wrote {path}")


FETCH = ("fetch", "download benchmark sets for use offline", _add_fetch, _fetch)
DEMO = ("demo", "run one of the thesis's small experiments", _add_demo, _demo)
