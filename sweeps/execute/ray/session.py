"""A connection to Ray: to a cluster, or to a private local instance."""

import logging
import os
import secrets
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, worker
from ray.tune import TuneError

from hybrid.errors import InputError
from sweeps.errors import RunError
from sweeps.execute.ray.scratch import environment

_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_MIN_OBJECT_STORE = 200 * 2**20


@contextmanager
def ray_session(
    address: str | None, workers: int | None, scratch: str, data_bytes: int
) -> Iterator[None]:
    """A Ray that the caller has already started is used as it is, and left running."""
    with _without_ray_s_chatter():
        if ray.is_initialized():
            yield
            return
        try:
            if address:
                _connect(address)
            else:
                _start_local(workers, scratch, data_bytes)
            yield
        except (ray.exceptions.RayError, TuneError) as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise RunError(
                f"Ray failed ({cause}). Finished trials are "
                "stored: check `ray status`, and run the same command again."
            ) from error
        finally:
            ray.shutdown()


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
    """Ray would make the same file on its first start, and log that where it can't be silenced."""
    path = Path.home() / ".ray" / "auth_token"
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(secrets.token_hex(32))


def _start_local(workers: int | None, scratch: str, data_bytes: int) -> None:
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
    # This process read the variable when it imported Ray.
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with private:
            ray.init(
                address="local",
                num_cpus=workers,
                include_dashboard=False,
                object_store_memory=_MIN_OBJECT_STORE + 2 * data_bytes,
                _temp_dir=scratch,
                **_QUIET,
            )
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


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
