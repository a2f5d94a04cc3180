import shutil
import socket
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from tests.stores import Bench, wait_for


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    if not shutil.which("minio"):
        pytest.skip("needs minio, as the S3 server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "s3/bucket").mkdir(parents=True)
    variables = {
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "MINIO_ROOT_USER"), "tester"),
        **dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "MINIO_ROOT_PASSWORD"), "not-a-secret"),
        **dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER"), "off"),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    def is_up():
        with closing(HTTPConnection("127.0.0.1", port)) as client, suppress(OSError):
            client.request("GET", "/minio/health/cluster")
            return client.getresponse().status == 200

    serve = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", tmp_path / "s3"]
    with subprocess.Popen([*serve, "--certs-dir", tmp_path / "certs"]) as server:
        try:
            wait_for(is_up)
            # As docs/cluster.md gives it: with no &, at which `ray submit` would cut it.
            yield f"s3://bucket/out?endpoint_override=http://127.0.0.1:{port}"
        finally:
            server.kill()
