from argparse import ArgumentParser, Namespace
from pathlib import Path

from hybrid import demos

HELP = "run one of the thesis's small experiments"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", choices=demos.NAMES, metavar="NAME", help=f"one of {', '.join(demos.NAMES)}"
    )
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the folder for its figures and numbers"
    )
    parser.add_argument(
        "--steps", type=int, metavar="N", help="train for only N steps, for a quick look"
    )


def execute(arguments: Namespace) -> None:
    for path in demos.run_demo(arguments.name, Path(arguments.out), arguments.steps):
        print(f"Wrote {path}")
