import json
from argparse import ArgumentParser, Namespace
from typing import Any

import sweeps
from hybrid.errors import InputError
from sweeps.cli import shared

HELP = "train one model on all the bags, and save it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=shared.DATA)
    parser.add_argument("--out", required=True, metavar="MODEL", help="the file to write")
    parser.add_argument(
        "--from", dest="sweep", metavar="DIR", help="take the best setting of a finished study"
    )
    parser.add_argument(
        "--method",
        metavar="NAME",
        help="the method to train (default: auto2; the plain network if you --set a network's key, "
        "and hdgm if you set alpha)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set one of a study's grid keys; may be repeated",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="the seed of all random choices (default: 0)",
    )
    parser.add_argument(
        "--device",
        default="cpu",
        choices=("cpu", "cuda"),
        help="where to train networks (default: cpu)",
    )
    shared.add_plugins(parser)
    shared.add_reading(parser)


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, as in --set xi=20, not {text!r}.")
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        return key, value


def execute(arguments: Namespace) -> None:
    from sweeps.apply.readouts import read_out

    settings = dict(map(_parse_setting, arguments.set))
    if arguments.method:
        settings["method"] = arguments.method
    options = shared.picked(arguments, "sweep", "seed", "device", "data_dir", "plugins")
    options |= shared.read_options(arguments)
    model = sweeps.fit(arguments.data, arguments.out, settings, **options)
    about = read_out(model).about
    print(f"Wrote {arguments.out}: {model.method} on {model.n_features_in_} features; {about}.")
