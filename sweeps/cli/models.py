"""The commands that train one model and apply it: fit, predict, evaluate and explain."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

import sweeps
from hybrid.errors import InputError
from hybrid.samples.inputs import MAIN, inputs_of
from sweeps.cli import shared
from sweeps.console import printable, with_flags


def _add_fit(parser: ArgumentParser) -> None:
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
        "--folds",
        type=int,
        default=1,
        metavar="K",
        help="average K models, each of which lacks one fold of the bags",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="the seed of all random choices (default: 0)",
    )
    shared.add_device(parser)
    _add_common_options(parser)


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, as in --set xi=20, not {text!r}.")
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        return key, value


def _fit(arguments: Namespace) -> None:

    settings = dict(map(_parse_setting, arguments.set))
    if arguments.method:
        settings["method"] = arguments.method
    options = _options(arguments, "sweep", "folds", "seed", "device")
    model = sweeps.fit(arguments.data, arguments.out, settings, **options)
    about = model.read_out.about
    inputs = list(inputs_of(model.schema_.blank()))
    taken = f"{model.n_features_in_} features" if inputs == [MAIN] else "+".join(inputs)
    print(f"Wrote {arguments.out}: {model.method} on {taken}; {about}.")


def _add_predict(parser: ArgumentParser) -> None:
    _add_model_and_data(parser)
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="the file to write")
    parser.add_argument(
        "--instance-scores", metavar="FILE.csv", help="also write a score for each instance"
    )
    _add_times(parser, "in survival, add the chance of no event up to each of these times")
    _add_common_options(parser)


def _predict(arguments: Namespace) -> None:
    options = _options(arguments, "instance_scores", "times")
    rows = sweeps.predict(arguments.model, arguments.data, arguments.out, **options)
    withheld = (rows["withheld"] != "").sum()
    rest = f", {withheld} of them with no prediction" if withheld else ""
    print(printable(f"Wrote {arguments.out}: {len(rows)} bags{rest}."))


def _add_evaluate(parser: ArgumentParser) -> None:
    _add_model_and_data(parser)
    parser.add_argument("--by", metavar="COLUMN", help="add a row for each value of this column")
    parser.add_argument("--against", metavar="MODEL", help="compare with a second model")
    parser.add_argument(
        "--margin",
        type=float,
        metavar="M",
        help="with --against, the largest difference that counts as equivalent, as in a study",
    )
    _add_times(
        parser, "in survival, score the curves at these times (default: the events' quartiles)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    _add_common_options(parser)


def _evaluate(arguments: Namespace) -> None:
    from sweeps.apply.evaluation import describe

    options = _options(arguments, "by", "against", "margin", "times")
    evaluation = sweeps.evaluate(arguments.model, arguments.data, **options)
    evaluation |= {key: list(map(with_flags, evaluation[key])) for key in ("warnings", "cautions")}
    print(json.dumps(evaluation, indent=1) if arguments.json else describe(evaluation))


def _add_explain(parser: ArgumentParser) -> None:
    _add_model_and_data(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument(
        "--slides", metavar="DIR", help="a folder of the slides' images, to draw on their tissue"
    )
    parser.add_argument(
        "--by", metavar="COLUMN", help="say what each kind of instance in this column speaks for"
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
    _add_common_options(parser)


def _explain(arguments: Namespace) -> None:
    options = _options(arguments, "slides", "by", "microns_per_pixel", "pictures")
    page = sweeps.explain(arguments.model, arguments.data, arguments.out, **options)
    print(printable(f"Wrote {page}"))


def _add_times(parser: ArgumentParser, about: str) -> None:
    def numbers(text: str) -> list[float]:
        return list(map(float, text.split(",")))

    parser.add_argument("--times", type=numbers, default=[], metavar="T1,T2", help=about)


def _add_model_and_data(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file that `fit` wrote")
    parser.add_argument("data", metavar="DATA", help=shared.DATA)


def _add_common_options(parser: ArgumentParser) -> None:
    shared.add_plugins(parser)
    shared.add_reading(parser)


def _options(arguments: Namespace, *keys: str) -> dict[str, Any]:
    """Return the arguments with these keys and the common options, as keyword arguments."""
    return shared.picked(arguments, *keys, "data_dir", "plugins") | shared.read_options(arguments)


COMMANDS = (
    ("fit", "train one model on all the bags, and save it", _add_fit, _fit),
    ("predict", "write each bag's class and probabilities, number or risk", _add_predict, _predict),
    ("evaluate", "score a saved model on labelled bags, with intervals", _add_evaluate, _evaluate),
    (
        "explain",
        "write each instance's score and attention, with heat maps and a page",
        _add_explain,
        _explain,
    ),
)
