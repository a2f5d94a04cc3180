"""What this process runs on, for provenance and for telling one build from another."""

import hashlib
import os
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import hybrid


@cache
def build_id() -> str:
    """Return the version with a checksum of the source, in which two checkouts can differ."""
    digest = hashlib.sha256()
    for package in (Path(hybrid.__file__).parent, Path(__file__).parents[1]):
        for path in sorted(package.rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{hybrid.__version__}+{digest.hexdigest()[:8]}"


@cache
def versions() -> str:
    libraries = [f"{name} {version(name)}" for name in ("torch", "numba", "numpy", "scikit-learn")]
    return ", ".join(
        [f"hybrid-mil {build_id()}", f"Python {platform.python_version()}", *libraries]
    )


@cache
def hardware(device: str = "cpu") -> str:
    if device == "mps":
        return f"Apple's GPU ({platform.machine()})"
    if device != "cpu":
        import torch

        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.processor()} ({platform.machine()})"


def worker_name() -> str:
    return f"{platform.node()}:{os.getpid()}"
