"""What `ray submit` and `ray job submit` run on the head: a study, then its report.

    ray submit cluster/local.yaml cluster/submit.py -- [STUDY] [--out DIR] [FLAGS OF hybrid-mil run]

STUDY defaults to ~/study/study.toml and DIR to ~/results. `ray submit` loses the quoting of
arguments, so keep spaces out of them.
"""

import argparse
import os
from pathlib import Path

from sweeps.cli import FAILED, main


def submit() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("study", nargs="?", default="~/study/study.toml")
    parser.add_argument("--out", default="~/results")
    arguments, flags = parser.parse_known_args()
    # Unlike Path.expanduser, this leaves an s3:// address as it is.
    study, out = map(os.path.expanduser, (arguments.study, arguments.out))
    status = main(["run", study, "--out", out, "--address", "auto", *flags])
    if status > FAILED or "--dry-run" in flags:
        return status
    report = ["--out", str(Path.home() / "report")] if "://" in out else []
    return max(status, min(main(["report", out, *report]), FAILED))


if __name__ == "__main__":
    raise SystemExit(submit())
