from argparse import ArgumentParser, Namespace

import sweeps
from sweeps.cli import shared
from sweeps.console import printable

HELP = "write each instance's score and attention, with heat maps and a page"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file that `fit` wrote")
    parser.add_argument("data", metavar="DATA", help=shared.DATA)
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument(
        "--coords", metavar="DIR", help="a folder of the patches' coordinates, or none"
    )
    parser.add_argument(
        "--microns-per-pixel",
        type=float,
        metavar="X",
        help="the slides' resolution, for GeoJSON from coordinates in µm",
    )
    parser.add_argument(
        "--no-pictures",
        dest="pictures",
        action="store_false",
        help="write neither pictures nor GeoJSON, which is much faster",
    )
    shared.add_plugins(parser)
    shared.add_reading(parser)


def execute(arguments: Namespace) -> None:
    keys = ("coords", "microns_per_pixel", "pictures", "data_dir", "plugins")
    options = shared.picked(arguments, *keys) | shared.read_options(arguments)
    page = sweeps.explain(arguments.model, arguments.data, arguments.out, **options)
    print(printable(f"Wrote {page}"))
