import shlex
import sys
from argparse import ArgumentParser, Namespace

import sweeps
from hybrid.errors import InputError
from sweeps import console
from sweeps.cli import shared

HELP = "train the trials of a study that are not yet stored"


def add_arguments(parser: ArgumentParser) -> None:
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
    add_options(parser)


def add_options(parser: ArgumentParser) -> None:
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
    parser.add_argument(
        "--device",
        default="cpu",
        choices=("cpu", "cuda"),
        help="where to train networks (default: cpu); cuda asks for one GPU per pack",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="only count the trials, and estimate time and memory"
    )
    parser.add_argument(
        "--external",
        metavar="DATA",
        help="if STUDY is data, also test every model on this cohort",
    )
    parser.add_argument("--external-labels", metavar="FILE", help="that cohort's table of labels")
    shared.add_plugins(parser)
    shared.add_reading(parser)


def execute(arguments: Namespace) -> int:
    from sweeps.plan.study import is_study

    if is_study(arguments.study):  # where reading options are keys of the file
        console.FLAGS.set(
            {k: v for k, v in arguments.flags.items() if k.split()[0] not in shared.READ_OPTIONS}
        )
    keys = ("workers", "address", "data_dir", "pack_size", "device", "dry_run", "plugins")
    options = shared.picked(arguments, *keys) | shared.read_options(arguments)
    if arguments.external_labels and not arguments.external:
        raise InputError("--external-labels labels an external cohort. Name it with --external.")
    if arguments.external:
        entry = {
            "path": arguments.external,
            "labels": arguments.external_labels,
            "name": "external",
        }
        options["external"] = {key: value for key, value in entry.items() if value}
    status = sweeps.run(arguments.study, arguments.out, **options)
    if arguments.dry_run:
        print(console.printable(status.counts()))
        return shared.COMPLETE
    from sweeps.report.compose import printed
    from sweeps.report.loading import load_results

    print(printed(load_results(arguments.out)), flush=True)
    if not status.complete:
        print(f"\n{status}\nRun the same command to try the rest again.", file=sys.stderr)
        return shared.FAILED
    console.tell(f"For the full report, run: hybrid-mil report {shlex.quote(arguments.out)}")
    return shared.COMPLETE
