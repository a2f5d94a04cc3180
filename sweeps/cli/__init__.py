"""The command `hybrid-mil`: its subcommands, and the exit status that each error gives.

A subcommand imports what it needs only as it executes, because torch and Ray take seconds to load.
"""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from hybrid import __version__, notices, progress
from hybrid.errors import InputError, NoRoomError, RunError
from hybrid.storage.atomic import NO_ROOM
from sweeps import console
from sweeps.cli import built_in, inspect, models, studies
from sweeps.cli.shared import BAD_INPUT, COMPLETE, FAILED, INTERRUPTED, flags_of

__all__ = ["BAD_INPUT", "COMPLETE", "FAILED", "INTERRUPTED", "main"]


# Each has a name, a line of help, a function that adds its arguments, and one that executes it.
_COMMANDS = (
    *studies.COMMANDS,
    ("inspect", inspect.HELP, inspect.add_arguments, inspect.execute),
    built_in.FETCH,
    *models.COMMANDS,
    built_in.DEMO,
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hybrid-mil",
        description="Multiple-instance models with a generative term, swept on Ray Tune.",
        epilog="Start with: hybrid-mil run quickstart --out runs/quickstart",
    )
    parser.add_argument("--version", action="version", version=f"hybrid-mil {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, about, add_arguments, execute in _COMMANDS:
        # An abbreviation that works today would break when a flag is added.
        subparser = subparsers.add_parser(name, help=about, description=about, allow_abbrev=False)
        add_arguments(subparser)
        subparser.set_defaults(execute=execute, flags=flags_of(subparser))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Execute the command in `argv`, or in the process's arguments, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):  # α and ± on a console that has neither
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    token = console.FLAGS.set(arguments.flags)
    try:
        with notices.heard_by(console.show), progress.watched(progress.Bars()):
            return _execute(arguments)
    finally:
        console.FLAGS.reset(token)
        signal.signal(signal.SIGTERM, previous)


def _execute(arguments: argparse.Namespace) -> int:
    try:
        status = arguments.execute(arguments) or COMPLETE
        sys.stdout.flush()
        return status
    except (RunError, NoRoomError) as error:
        console.tell(f"hybrid-mil: {error}")
        return FAILED
    except InputError as error:
        for line in error.details.splitlines():
            print(console.printable(line), file=sys.stderr)
        console.tell(f"hybrid-mil: {error}")
        return BAD_INPUT
    except MemoryError:
        console.tell(
            "hybrid-mil: out of memory. Use fewer instances or features, or a larger machine."
        )
        return FAILED
    except KeyboardInterrupt:
        if arguments.command == "run":
            console.tell("Interrupted. Finished trials are stored: run the same command to go on.")
        else:
            console.tell("Interrupted.")
        return INTERRUPTED
    except OSError as error:
        if error.errno in NO_ROOM:
            console.tell(f"hybrid-mil: the output can't be written ({error.strerror}). Make room.")
        elif not isinstance(error, BrokenPipeError):  # as under `| head`
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
