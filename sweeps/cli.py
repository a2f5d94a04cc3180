"""The command `hybrid-mil`. Each command imports what it needs, as torch and Ray take seconds."""

import json
import os
import shlex
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sweeps
from hybrid.errors import InputError
from sweeps.arguments import READ_OPTIONS, build_parser
from sweeps.console import printable, tell
from sweeps.errors import RunError

COMPLETE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):  # α and ± on a console that has neither
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _COMMANDS[arguments.command](arguments) or COMPLETE
    except (InputError, RunError) as error:
        tell(f"hybrid-mil: {error}")
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except MemoryError:
        tell("hybrid-mil: out of memory. Use fewer instances or features, or a larger machine.")
        return FAILED
    except KeyboardInterrupt:
        resumes = " Finished trials are stored: run the same command to go on."
        tell("Interrupted." + resumes * (arguments.command == "run"))
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    finally:
        signal.signal(signal.SIGTERM, previous)


def _read_options(arguments: Namespace) -> dict[str, Any]:
    given = {key: getattr(arguments, key) for key in READ_OPTIONS}
    return {
        key: value.split(",") if key.endswith("_columns") else value
        for key, value in given.items()
        if value is not None
    }


def _run(arguments: Namespace) -> int:
    keys = ("workers", "address", "data_dir", "pack_size", "device", "dry_run")
    options = {key: getattr(arguments, key) for key in keys}
    status = sweeps.run(arguments.study, arguments.out, **options, **_read_options(arguments))
    if arguments.dry_run:
        print(printable(status.counts()))
        return COMPLETE
    from sweeps.report.results import load_results
    from sweeps.report.summary import printed_table

    print(printed_table(load_results(arguments.out)), flush=True)
    if not status.complete:
        print(f"\n{status}\nRun the same command to try the rest again.", file=sys.stderr)
        return FAILED
    tell(f"Which differences are real? Run: hybrid-mil report {shlex.quote(arguments.out)}")
    return COMPLETE


def _status(arguments: Namespace) -> None:
    status = sweeps.status(arguments.store)
    print(json.dumps(status.to_json(), indent=1) if arguments.json else status)


def _report(arguments: Namespace) -> None:
    print(f"Wrote {sweeps.write_report(arguments.store, arguments.out, not arguments.no_figures)}")


def _export(arguments: Namespace) -> None:
    print(sweeps.export(arguments.store, arguments.out))


def _inspect(arguments: Namespace) -> None:
    from sweeps.inspection import describe

    summary = sweeps.inspect(arguments.data, arguments.data_dir, **_read_options(arguments))
    print(json.dumps(summary, indent=1) if arguments.json else describe(summary))


def _fetch(arguments: Namespace) -> None:
    for name in arguments.names:
        print(f"{name}: {sweeps.fetch(name, arguments.data_dir) or 'built in'}")


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, as in --set xi=20, not {text!r}.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _fit(arguments: Namespace) -> None:
    settings = dict(map(_parse_setting, arguments.set))
    if arguments.method:
        settings["method"] = arguments.method
    options = {key: getattr(arguments, key) for key in ("sweep", "seed", "device", "data_dir")}
    model = sweeps.fit(
        arguments.data, arguments.out, settings, tell=tell, **options, **_read_options(arguments)
    )
    classes = model.classes_.tolist()
    about = (
        f"the positive class is {classes[1]!r}" if len(classes) == 2 else f"{len(classes)} classes"
    )
    print(f"Wrote {arguments.out}: {model.method} on {model.n_features_in_} features; {about}.")


def _predict(arguments: Namespace) -> None:
    options = {key: getattr(arguments, key) for key in ("instance_scores", "data_dir")}
    rows = sweeps.predict(
        arguments.model,
        arguments.data,
        arguments.out,
        tell=tell,
        **options,
        **_read_options(arguments),
    )
    print(f"Wrote {arguments.out}: {len(rows)} bags.")


def _demo(arguments: Namespace) -> None:
    from hybrid.demos import run_demo

    for path in run_demo(arguments.name, Path(arguments.out), arguments.steps):
        print(f"Wrote {path}")


_COMMANDS = {
    "run": _run,
    "status": _status,
    "report": _report,
    "export": _export,
    "inspect": _inspect,
    "fetch": _fetch,
    "fit": _fit,
    "predict": _predict,
    "demo": _demo,
}
