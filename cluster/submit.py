"""What `ray submit` and `ray job submit` run on the head: a study, then its report.

    ray submit cluster/local.yaml cluster/submit.py -- [STUDY] [--out DIR] [FLAGS OF hybrid-mil run]

STUDY defaults to ~/study/study.toml and DIR to ~/results. `ray submit` loses the quoting of
arguments, so keep spaces and & out of them.
"""

import argparse
import os
import sys
from pathlib import Path

from sweeps.cli import FAILED, main
from sweeps.cli.studies import add_run_options
from sweeps.store.folder import Store


def submit() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("study", nargs="?")
    parser.add_argument("--out", default="~/results")
    add_run_options(parser)  # so that no flag's value is taken for the study
    # Unlike Path.expanduser, this leaves an s3:// address as it is.
    words = list(map(os.path.expanduser, sys.argv[1:]))
    arguments = parser.parse_args(words)
    out = os.path.expanduser(arguments.out)  # noqa: PTH111
    study = [] if arguments.study else [str(Path.home() / "study/study.toml")]
    address = [] if arguments.address or arguments.workers == 0 else ["--address", "auto"]
    status = main(["run", *study, *words, "--out", out, *address])
    if status > FAILED or arguments.dry_run:
        return status
    report = ["--out", str(Path.home() / "report")] if not Store(out).is_local else []
    return max(status, min(main(["report", out, *report]), FAILED))


if __name__ == "__main__":
    raise SystemExit(submit())
