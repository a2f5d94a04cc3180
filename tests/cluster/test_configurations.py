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


def test_aws_nodes_get_only_the_bucket_and_open_nothing_to_the_world():
    stack, aws = (yaml.safe_load((FOLDER / n).read_text()) for n in ("aws-stack.yaml", "aws.yaml"))
    resources = {name: entry["Properties"] for name, entry in stack["Resources"].items()}
    for role, node in (("Head", "head"), ("Worker", "spot")):
        config, profile = (
            aws["available_node_types"][node]["node_config"],
            resources[f"{role}Profile"],
        )
        assert config["IamInstanceProfile"] == {"Name": profile["InstanceProfileName"]}
        assert config["SecurityGroupIds"]  # or else Ray makes a group that is open to all
        assert "ManagedPolicyArns" not in resources[f"{role}Role"]
        (policy,) = resources[f"{role}Role"]["Policies"]
        for rule in policy["PolicyDocument"]["Statement"]:
            for action in rule["Action"]:
                assert "*" not in action
                if action.startswith("s3:"):
                    assert re.search(r":::\$\{Bucket}(/\*)?$", rule["Resource"]["Fn::Sub"])
                    assert role == "Head" or action.startswith(("s3:Get", "s3:List"))
                else:
                    assert role == "Head" and action.startswith(("ec2:", "iam:PassRole"))
                    assert rule["Resource"] != "*" or "Describe" in action or rule["Condition"]
    (ssh,) = resources["Nodes"]["SecurityGroupIngress"]
    assert (ssh["FromPort"], ssh["ToPort"], ssh["CidrIp"]) == (22, 22, {"Ref": "SshFrom"})
    assert "CidrIp" not in resources["AmongNodes"] and len(resources) == 6
    allowed = stack["Parameters"]["SshFrom"]["AllowedPattern"]
    fitting = [bits for bits in range(33) if re.fullmatch(allowed, f"0.0.0.0/{bits}")]
    assert fitting == list(range(16, 33))
