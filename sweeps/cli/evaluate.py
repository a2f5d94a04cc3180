import json
from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared
from sweeps.console import with_flags

HELP = "score a saved model on labelled bags, with intervals"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file that `fit` wrote")
    parser.add_argument("data", metavar="DATA", help=shared.DATA)
    parser.add_argument("--by", metavar="COLUMN", help="add a row for each value of this column")
    parser.add_argument("--against", metavar="MODEL", help="compare with a second model")
    parser.add_argument(
        "--margin",
        type=float,
        metavar="M",
        help="with --against, the largest difference that counts as equivalent, as in a study",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    shared.add_plugins(parser)
    shared.add_reading(parser)


def execute(arguments: Namespace) -> None:
    from sweeps.apply.evaluation import describe

    options = shared.picked(arguments, "by", "against", "margin", "data_dir", "plugins")
    found = sweeps.evaluate(
        arguments.model, arguments.data, **options, **shared.read_options(arguments)
    )
    found |= {key: list(map(with_flags, found[key])) for key in ("warnings", "cautions")}
    print(json.dumps(found, indent=1) if arguments.json else describe(found))
