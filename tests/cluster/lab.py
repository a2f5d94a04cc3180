"""A laptop, a head and two workers on one machine, with no route out.

Each has its own network, mount, PID and host-name namespaces, and its own home, /tmp and /dev/shm.
All share the read-only libraries of this environment.
"""

import os
import pwd
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.stores import wait_for

ADDRESSES = {
    "laptop": "10.77.0.1",
    "head": "10.77.0.2",
    "worker1": "10.77.0.3",
    "worker2": "10.77.0.4",
}
# A node must compute as this process does, whose results it is held against.
ROUNDING = shlex.join(f"{k}={v}" for k, v in os.environ.items() if k.startswith("OPENBLAS_"))
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NAMESPACES = ["--net", "--mount", "--pid", "--uts"]


def why_not_here(*programs):
    for program in ("unshare", "nsenter", "ip", *programs):
        if not shutil.which(program, path=SYSTEM_PATH):
            return f"needs {program}"
    probe = subprocess.run(
        ["unshare", *NAMESPACES, "--fork", "--mount-proc", "true"], capture_output=True
    )
    return "namespaces are not allowed here" if probe.returncode else None


class Lab:
    def __init__(self):
        # Outside /tmp, which each node replaces. Every node sees its own folder at this path.
        self.folder = Path(tempfile.mkdtemp(prefix="lab-", dir="/var/tmp"))
        self.holders, self.inits = {}, {}

    def home(self, node):
        """A node's home folder, as seen from outside."""
        return self.folder / node / "home"

    def build(self):
        for node in ADDRESSES:
            self._furnish(node)
            self._boot(node)
        self.network("laptop", "link add bridge type bridge")
        self.network("laptop", f"address add {ADDRESSES['laptop']}/24 dev bridge")
        self.network("laptop", "link set bridge up")
        for node in list(ADDRESSES)[1:]:
            self.network(
                "laptop", f"link add {node} type veth peer name eth0 netns {self.inits[node].pid}"
            )
            self.network("laptop", f"link set {node} master bridge up")
            self.network(node, f"address add {ADDRESSES[node]}/24 dev eth0")
            self.network(node, "link set eth0 up")

    def close(self):
        for holder in self.holders.values():
            holder.kill()  # its namespace's processes all end with it
            holder.wait()
        psutil.wait_procs(self.inits.values(), timeout=20)
        shutil.rmtree(self.folder, ignore_errors=True)

    def network(self, node, arguments):
        enter = ["nsenter", "--target", str(self.inits[node].pid), "--net"]
        subprocess.run(
            [*enter, shutil.which("ip", path=SYSTEM_PATH), *arguments.split()], check=True
        )

    def start(self, node, command):
        home = self.folder / "home"
        variables = {
            "HOME": str(home),
            "PATH": f"{home}/hybrid-mil-env/bin:{SYSTEM_PATH}",
            "LANG": "C.UTF-8",
        }
        enter = ["nsenter", "--target", str(self.inits[node].pid), *NAMESPACES]
        log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (a pipe would be held open by daemons)
        process = subprocess.Popen(
            [*enter, "bash", "-c", f"cd && export LANG {ROUNDING} && {command}"],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        process.log = log
        return process

    def finish(self, process, status=0):
        process.wait(timeout=500)
        with process.log:
            process.log.seek(0)
            output = process.log.read()
        assert process.returncode == status, output[-5000:]
        return output

    def run(self, node, command, status=0):
        return self.finish(self.start(node, command), status)

    def processes(self, node, name):
        processes = []
        for process in self.inits[node].children(recursive=True):
            try:
                if name in "".join(process.cmdline()[:1]):
                    processes.append(process)
            except psutil.NoSuchProcess:
                continue
        return processes

    def _furnish(self, node):
        root, home, user = self.folder / node, self.home(node), pwd.getpwuid(os.getuid())
        for folder in (root / "tmp", home):
            folder.mkdir(parents=True)
        (root / "hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items())
        )
        entry = f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::{self.folder}/home:/bin/bash\n"
        (root / "passwd").write_text(entry + Path("/etc/passwd").read_text())

    def _boot(self, node):
        root = shlex.quote(str(self.folder / node))
        needed = sorted({str(Path(__file__).parents[2]), sys.prefix, sys.base_prefix})
        in_tmp = [shlex.quote(path) for path in needed if path.startswith("/tmp/")]
        script = [
            *(f"mkdir -p {root}{path} && mount --bind {path} {root}{path}" for path in in_tmp),
            f"mount --rbind {root}/tmp /tmp",
            f"mount --bind {root}/hosts /etc/hosts",
            f"mount --bind {root}/passwd /etc/passwd",
            "mount -t tmpfs none /dev/shm",
            "mount -t tmpfs none /run && mkdir /run/sshd",
            f"mount --bind {root} {self.folder}",
            f"hostname {node} && ip link set lo up && touch /tmp/up",
            "while true; do sleep 1000 & wait; done",  # as process 1, this reaps orphans
        ]
        unshare = [
            "setpriv",
            "--pdeathsig",
            "KILL",
            "unshare",
            *NAMESPACES,
            "--kill-child",
            "--mount-proc",
        ]
        self.holders[node] = subprocess.Popen(
            [*unshare, "bash", "-ec", "\n".join(script)], env={"PATH": SYSTEM_PATH}
        )
        wait_for((self.folder / node / "tmp/up").exists, 30)
        (self.inits[node],) = psutil.Process(self.holders[node].pid).children()
