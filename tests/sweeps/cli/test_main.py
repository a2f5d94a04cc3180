"""What all commands share: a quick start, and a message in place of a traceback."""

import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.cli import main
from tests.stores import COMMAND, fill, small_study


@pytest.mark.parametrize(
    "command",
    ["--help", "status out", "run quickstart --out new --dry-run", "report out --no-figures"],
)
def test_light_commands_import_neither_torch_nor_ray(command, tmp_path):
    fill(small_study(2), tmp_path / "out")
    traced = [sys.executable, "-X", "importtime", "-m", "sweeps", *command.split()]
    log = subprocess.run(traced, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "sweeps.cli" in imported and not imported & {"torch", "ray", "numba"}
    assert not (tmp_path / "new").exists()


def test_a_full_log_and_an_address_for_a_model_get_a_message(tmp_path, capsys):
    command = [*COMMAND, "status", fill(small_study(1), tmp_path)]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and done.stderr.endswith("No space left on device). Make room.\n")
    assert main(["fit", "digits", "--out", (tmp_path / "model").as_uri()]) == 2
    assert "Give a plain path" in capsys.readouterr().err
