"""What `ray up` needs in the lab. hybrid-mil reaches the nodes as a wheel, over ssh."""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import yaml

from tests.cluster.lab import ADDRESSES, ROUNDING, SYSTEM_PATH
from tests.stores import FAULTS

ROOT = Path(__file__).parents[2]
PROGRAMS = ("sshd", "ssh", "rsync")
# So that a lost node is noticed, and started again, in seconds.
IMPATIENCE = (
    "RAY_health_check_period_ms=1000 RAY_health_check_timeout_ms=4000 "
    "RAY_health_check_failure_threshold=3 AUTOSCALER_UPDATE_INTERVAL_S=2"
)


S3_USER, S3_PASSWORD = "tester", "not-a-secret"


def secret_of(role):
    """The variables that cluster/rayjob.yaml gives the containers of this role."""
    spec = yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    group = spec["headGroupSpec"] if role == "head" else spec["workerGroupSpecs"][0]
    (container,) = group["template"]["spec"]["containers"]
    keys = f"AWS_ACCESS_KEY_ID={S3_USER} AWS_SECRET_ACCESS_KEY={S3_PASSWORD} "
    has_them = {"secretRef": {"name": "hybrid-mil-s3"}} in container.get("envFrom", [])
    return (keys if has_them else "") + "AWS_EC2_METADATA_DISABLED=true"


def prepare(lab):
    key = lab.home("laptop") / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for node in ADDRESSES:
        _make_environment(lab, node)
    for node in list(ADDRESSES)[1:]:
        _serve_ssh(lab, node, key)
    _equip_laptop(lab.home("laptop"))


def _make_environment(lab, node):
    home = lab.home(node)
    (home / "faults").mkdir()
    (home / ".bash_profile").write_text(f"export PATH={SYSTEM_PATH} {ROUNDING}\n")
    environment = home / "hybrid-mil-env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(FAULTS / "sitecustomize.py", packages)
    ray = environment / "bin/ray"
    ray.write_text(
        f"#!{lab.folder}/home/hybrid-mil-env/bin/python\nfrom ray.scripts.scripts import "
        "main\nmain()\n"
    )
    ray.chmod(0o755)


def _serve_ssh(lab, node, key):
    root = lab.folder / node
    shutil.copy(key, root / "host_key")
    shutil.copy(f"{key}.pub", root / "authorized_keys")
    (root / "sshd_config").write_text(
        f"HostKey {lab.folder}/host_key\nAuthorizedKeysFile {lab.folder}/authorized_keys\n"
        "StrictModes no\nUsePAM yes\nPasswordAuthentication no\nPidFile none\n"
        "SetEnv PIP_NO_INDEX=1 PIP_CONFIG_FILE=/dev/null\n"
    )
    lab.run(node, f"$(command -v sshd) -f {lab.folder}/sshd_config")


def _equip_laptop(home):
    """What a user has: the wheel, the script, and cluster/local.yaml with their machines."""
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", home / "dist"]
    subprocess.run([*build, ROOT], check=True, capture_output=True)
    (home / "dist/constraints.txt").write_text("")
    shutil.copy(ROOT / "cluster/submit.py", home)
    config = yaml.safe_load((ROOT / "cluster/local.yaml").read_text())
    config["provider"] |= {"head_ip": ADDRESSES["head"], "worker_ips": list(ADDRESSES.values())[2:]}
    config["auth"] = {"ssh_user": pwd.getpwuid(os.getuid()).pw_name, "ssh_private_key": "~/key"}
    for role, cores in (("head", 0), ("worker", 1)):
        commands = f"{role}_start_ray_commands"
        config[commands][-1] = (
            f"{IMPATIENCE} {secret_of(role)} {config[commands][-1]} --num-cpus={cores} "
            "--object-store-memory=200000000"
        )
    (home / "cluster.yaml").write_text(yaml.safe_dump(config))
