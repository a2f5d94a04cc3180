"""What can't be run here is at least checked."""

import json
import shlex
import subprocess
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

from sweeps.plan.study import built_in_studies

FOLDER = Path(__file__).parents[2] / "cluster"


@pytest.mark.parametrize("name", ["local.yaml", "aws.yaml"])
def test_launcher_files_fit_ray_s_schema_and_keep_authentication_on(name):
    config = yaml.safe_load((FOLDER / name).read_text())
    jsonschema.validate(
        config, json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    )
    for role in ("head", "worker"):
        assert "RAY_AUTH_MODE=token" in config[f"{role}_start_ray_commands"][-1]
    assert (
        config["setup_commands"]
        == yaml.safe_load((FOLDER / "local.yaml").read_text())["setup_commands"]
    )


def test_the_ray_job_runs_the_script_that_the_image_holds():
    spec = yaml.safe_load((FOLDER / "rayjob.yaml").read_text())["spec"]
    _, script, study, *_ = shlex.split(spec["entrypoint"])
    assert (
        f"COPY cluster/{Path(script).name} {Path(script).parent}/"
        in (FOLDER / "Dockerfile").read_text()
    )
    assert study in built_in_studies()
    assert (
        f"ray=={spec['rayClusterSpec']['rayVersion']}\n"
        in (FOLDER.parent / "constraints.txt").read_text()
    )


def test_the_slurm_script_parses():
    assert subprocess.run(["bash", "-n", FOLDER / "slurm.sh"]).returncode == 0
