"""What can't be run here is at least checked."""

import json
import re
import runpy
import shlex
import sys
import tomllib
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

from hybrid import InputError
from sweeps.plan.study import built_in_studies

FOLDER = Path(__file__).parents[2] / "cluster"
CPU_TORCH = "--no-deps torch --index-url https://download.pytorch.org/whl/cpu"


@pytest.mark.parametrize("name", ["local.yaml", "aws.yaml"])
def test_launcher_files_fit_ray_s_schema_and_keep_authentication_on(name):
    config = yaml.safe_load((FOLDER / name).read_text())
    jsonschema.validate(
        config, json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    )
    for role in ("head", "worker"):
        assert "RAY_AUTH_MODE=token" in config[f"{role}_start_ray_commands"][-1]


def test_aws_nodes_are_set_up_as_the_tested_ones_but_with_boto3_and_no_gpu_libraries():
    aws, local = (yaml.safe_load((FOLDER / n).read_text()) for n in ("aws.yaml", "local.yaml"))
    commands = [command.replace("[aws]", "[cluster]") for command in aws["setup_commands"]]
    assert CPU_TORCH in commands.pop(2) and "[cluster]" in commands[2]
    assert commands == local["setup_commands"]
    project = tomllib.loads((FOLDER.parent / "pyproject.toml").read_text())["project"]
    assert any(one.startswith("boto3") for one in project["optional-dependencies"]["aws"])
    for role in ("head", "worker"):
        assert aws[f"{role}_start_ray_commands"][-1].startswith("ulimit -n 65536;")
    apt = re.findall(r"apt-get (\S+ \S+)", " ".join(aws["initialization_commands"]))
    assert apt == 2 * ["-o DPkg::Lock::Timeout=600"]


def test_the_image_gets_torch_for_processors_before_anything_asks_for_torch():
    text = (FOLDER / "Dockerfile").read_text()
    assert text.index(CPU_TORCH) < text.index("*.whl")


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


@pytest.mark.parametrize(
    ("words", "study", "out"),
    [
        ("", "~/study/study.toml", "~/results"),
        ("--workers 8", "~/study/study.toml", "~/results"),
        ("--device cuda quickstart", "quickstart", "~/results"),
        ("--pack-size=3 ~/own.toml --out ~/own", "~/own.toml", "~/own"),
    ],
)
def test_submit_tells_the_study_from_a_flag_s_value(words, study, out, monkeypatch):
    runs = []

    def refuse(study, out, **options):
        runs.append((study, out, options))
        raise InputError("refused")

    monkeypatch.setattr("sweeps.runner.run", refuse)
    monkeypatch.setattr(sys, "argv", ["submit.py", *words.split()])
    assert runpy.run_path(str(FOLDER / "submit.py"))["submit"]() == 2
    ((*paths, options),) = runs
    assert paths == [str(Path(study).expanduser()), str(Path(out).expanduser())]
    assert (options["address"], options["workers"] == 8) == ("auto", "--workers" in words)
