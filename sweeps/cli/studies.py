"""The commands that run a study and read its store: run, status, report and export."""

import json
import shlex
import sys
from argparse import ArgumentParser, Namespace

import sweeps
from hybrid.errors import InputError
from sweeps import console
from sweeps.cli import shared

_USUAL_PAUSE, _LONGEST_PAUSE = 10, 86400  # seconds between two looks of --watch
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def _add_run(parser: ArgumentParser) -> None:
    parser.add_argument(
        "study",
        metavar="STUDY",
        help="a built-in study, a TOML file, or data to compare the methods on",
    )
    parser.add_argument(
        "--out",
        required=True,
        metavar="DIR",
        help="the store for the results: a folder, or an s3:// address",
    )
    add_run_options(parser)


def add_run_options(parser: ArgumentParser) -> None:
    """Add all of `run`'s arguments but the study and the store. cluster/submit.py has its own."""
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="how many packs of trials train at once (default: one per core that the job has); "
        "0 trains in this process, without Ray",
    )
    parser.add_argument(
        "--address", metavar="ADDR", help="run on this Ray cluster: auto, or HOST:PORT"
    )
    parser.add_argument(
        "--pack-size",
        type=int,
        metavar="N",
        help="the number of trials per pack (default: chosen from their cost)",
    )
    shared.add_device(parser)
    parser.add_argument(
        "--speedups",
        type=lambda text: text.split(","),
        default=[],
        metavar="LIST",
        help="with --device cuda, any of bf16, graphs and compile, joined by commas",
    )
    parser.add_argument(
        "--budget",
        metavar="TIME",
        help="if STUDY is data, size its study to this time, such as 90s, 10m or 2h",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="only count the trials, and estimate time and memory"
    )
    parser.add_argument(
        "--external",
        metavar="DATA",
        help="if STUDY is data, also test every model on this cohort",
    )
    parser.add_argument(
        "--external-labels",
        action="append",
        metavar="FILE",
        help="that cohort's table of labels; may be repeated",
    )
    shared.add_plugins(parser)
    shared.add_reading(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.plan.study import is_study

    if is_study(arguments.study):  # where reading options are keys of the file
        reading = shared.flagged_options()
        console.FLAGS.set({k: v for k, v in arguments.flags.items() if k.split()[0] not in reading})
    keys = (
        "workers",
        "address",
        "data_dir",
        "pack_size",
        "device",
        "speedups",
        "budget",
        "dry_run",
    )
    options = shared.picked(arguments, *keys, "plugins") | shared.read_options(arguments)
    if arguments.external_labels and not arguments.external:
        raise InputError("--external-labels labels an external cohort. Name it with --external.")
    if arguments.external:
        options["external"] = {"path": arguments.external}
        if arguments.external_labels:
            options["external"]["labels"] = (
                tables if len(tables := arguments.external_labels) > 1 else tables[0]
            )
        options["external"]["name"] = "external"
    outcome = sweeps.run(arguments.study, arguments.out, **options)
    if arguments.dry_run:
        print(console.printable(outcome.counts()))
        return shared.COMPLETE
    from sweeps.report.compose import printed
    from sweeps.report.loading import load_results

    print(printed(load_results(arguments.out)), flush=True)
    if not outcome.complete:
        print(f"\n{outcome}\nRun the same command to try the rest again.", file=sys.stderr)
        return shared.FAILED
    console.tell(f"For the full report, run: hybrid-mil report {shlex.quote(arguments.out)}")
    return shared.COMPLETE


def _add_status(parser: ArgumentParser) -> None:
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
        help=f"with --watch, the pause between two looks (default: {_USUAL_PAUSE})",
    )


def _status(arguments: Namespace) -> int:
    if arguments.watch:
        return _watch(arguments.store, arguments.every, arguments.json)
    if arguments.every is not None:
        raise InputError("--every is the pause between the looks of --watch. Add --watch.")
    state = sweeps.status(arguments.store)
    print(json.dumps(state.to_json(), indent=1) if arguments.json else state)
    return shared.COMPLETE


def _watch(store: str, every: float | None, as_json: bool) -> int:
    if every is not None and not 0 < every <= _LONGEST_PAUSE:
        raise InputError(
            f"--every must be above 0 and up to {_LONGEST_PAUSE:,} seconds, not {every:g}."
        )
    prefix = _CLEAR_SCREEN if sys.stdout.isatty() and not as_json else ""
    shown = None
    for snapshot in sweeps.watch(store, every or _USUAL_PAUSE):
        text = json.dumps(snapshot.to_json()) if as_json else f"{snapshot}\n"
        if text != shown:
            print(prefix + text, flush=True)
        shown = text
    return shared.COMPLETE if snapshot.status.complete else shared.FAILED


def _add_report(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="DIR", help=shared.STORE)
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="the folder to write (default: report in the store, or ./report for an S3 store)",
    )
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also score the subgroups of this column; may be repeated",
    )
    parser.add_argument("--no-figures", action="store_true", help="write only text and tables")


def _report(arguments: Namespace) -> None:
    page = sweeps.write_report(
        arguments.store, arguments.out, not arguments.no_figures, arguments.by
    )
    print(f"Wrote {page}")


def _add_export(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="DIR", help=shared.STORE)
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="an empty folder, or an s3:// address"
    )


def _export(arguments: Namespace) -> None:
    print(sweeps.export(arguments.store, arguments.out))


COMMANDS = (
    ("run", "train the trials of a study that are not yet stored", _add_run, _run),
    ("status", "say how far a study has come, and why packs failed", _add_status, _status),
    ("report", "write the HTML page, Markdown, CSV, LaTeX and figures", _add_report, _report),
    ("export", "copy a study's trials into one Parquet file per data set", _add_export, _export),
)
