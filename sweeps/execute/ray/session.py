"""A connection to Ray: to a cluster, or to a private local instance."""

import logging
import os
import secrets
import socket
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, worker
from ray.tune import TuneError

from hybrid import allowance
from hybrid.environment import environment
from hybrid.errors import InputError, RunError
from sweeps.execute.ray.scratch import children_deaf_to_sigterm
from sweeps.plan.packs import WORKER_BYTES

_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_MIN_OBJECT_STORE = 200 * 2**20
_PACKING = 1.1  # the data's size in the object store, against that of its arrays


@contextmanager
def ray_session(
    address: str | None, workers: int | None, scratch: str, data_bytes: int, device: str = "cpu"
) -> Iterator[None]:
    """Connect to a cluster or start a local Ray. One that the caller started is left running."""
    # Ray points breakpoint() at its own debugger, and never back.
    with _without_ray_s_chatter(), environment(PYTHONBREAKPOINT=os.getenv("PYTHONBREAKPOINT", "")):
        if ray.is_initialized():
            yield
            return
        try:
            if address:
                _connect(address)
            else:
                _start_local(workers, scratch, data_bytes, device)
            yield
        except (ray.exceptions.RayError, TuneError) as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise RunError(
                f"Ray failed ({cause}). Finished trials are "
                "stored: check `ray status`, and run the same command again."
            ) from error
        finally:
            _shut_down()


@contextmanager
def _without_ray_s_chatter() -> Iterator[None]:
    """Ray prints a page for every worker that dies. The run reports the failures that matter."""
    before, worker._worker_logs_enabled = worker._worker_logs_enabled, False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"ray(\.|$)")
            yield
    finally:
        worker._worker_logs_enabled = before


def _make_token() -> None:
    """Make Ray's token file, or Ray would make it and log that where it can't be silenced."""
    path = Path.home() / ".ray" / "auth_token"
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(secrets.token_hex(32))


def _start_local(workers: int | None, scratch: str, data_bytes: int, device: str) -> None:
    object_store = _MIN_OBJECT_STORE + int(_PACKING * data_bytes)
    if (free := allowance.memory()) < object_store + WORKER_BYTES:
        raise RunError(
            f"a local Ray needs {(object_store + WORKER_BYTES) / 1e9:.1f} GB for its copy of the "
            f"data and one worker, but {free / 1e9:.1f} GB are free. Set `workers` to 0, which "
            "makes no copy, or save each bag as a file of its own, which is read on demand."
        )
    _make_token()
    # Ray has no option for either of these, so a test watches the sockets. Single-node mode binds
    # to loopback. An unusable proxy fails the head's requests to cloud metadata addresses before
    # they connect.
    private = environment(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        **dict.fromkeys(("http_proxy", "HTTP_PROXY"), "http://"),
        **dict.fromkeys(("no_proxy", "NO_PROXY", "grpc_proxy"), ""),
    )
    # Ray refuses a large object store that it takes to be slow, but each worker reads ours once.
    # At its niceness of 15, workers starve beside other work. And Apple's Accelerate reads its
    # limit of threads only as it loads.
    tuned = environment(
        VECLIB_MAXIMUM_THREADS="1",
        RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE="1",
        RAY_ENABLE_MAC_LARGE_OBJECT_STORE="1",
        RAY_worker_niceness=os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
    )
    # This process read the variable when it imported Ray.
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with private, tuned, children_deaf_to_sigterm():
            ray.init(
                address="local",
                num_cpus=workers or allowance.cores(),
                num_gpus=1 if device == "mps" else None,  # Ray counts only other makers' cards
                include_dashboard=False,
                object_store_memory=object_store,
                _memory=free - object_store,
                _temp_dir=scratch,
                **_QUIET,
            )
    except SystemExit:  # from the handler of SIGTERM that Ray installs as it starts
        raise KeyboardInterrupt from None
    except Exception as error:  # a slow start raises no narrower kind
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise RunError(
            f"the local Ray did not start ({cause}). The machine may be too busy: run the same "
            "command again, or set `workers` to 0, which needs no Ray."
        ) from error
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def _shut_down() -> None:
    """Kill a local Ray at once: it is deaf to SIGTERM, so a graceful end would wait in vain."""
    if node := worker._global_node:
        node.kill_all_processes = partial(_kill_at_once, node.kill_all_processes)
    ray.shutdown()


def _kill_at_once(kill: Callable[..., None], **options: Any) -> None:
    kill(**options | {"allow_graceful": False})


def _connect(address: str) -> None:
    remedy = "Run this on a node of a running cluster, with --address auto or the head's HOST:6379."
    if "://" in address or address == "local":
        raise InputError(f"--address {address} is not the address of a cluster's head. {remedy}")
    try:
        if address != "auto":  # Ray itself would retry a wrong address for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, **_QUIET)
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"the cluster at {address} refused this process's token. Copy the head's "
            "~/.ray/auth_token here, and set RAY_AUTH_MODE=token."
        ) from None
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"no Ray cluster can be used at {address} ({cause}). {remedy}") from None
