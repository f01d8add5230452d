"""PgBouncer and SeaweedFS on loopback, with a new database or prefix for each test."""

import json
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import boto3
import pytest
import sqlalchemy
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.clients import wait_until

ACCESS_KEY = "test-key"
SECRET_KEY = "test-secret"
BUCKET = "tests"
_CREATE_CERTIFICATE = """
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests
    -addext subjectAltName=IP:127.0.0.1 -addext keyUsage=digitalSignature,keyCertSign
    -keyout key.pem -out certificate.pem
"""


class S3Server(NamedTuple):
    endpoint: str
    https_port: int
    certificate_path: Path


def _find_free_ports(count):
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def pgbouncer_url(postgresql_url, tmp_path):
    """The URL of the database `postgresql_url`, through PgBouncer in transaction mode."""
    if not (pgbouncer := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer (`pgbouncer`) is not on PATH")
    url = sqlalchemy.make_url(postgresql_url)
    [port] = _find_free_ports(1)
    server = {"host": url.host, "port": url.port, "user": url.username, "password": url.password}
    lines = [
        "[databases]",
        "* = " + " ".join(f"{name}={value}" for name, value in server.items() if value),
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = any",
        "pool_mode = transaction",
        "default_pool_size = 2",
        "server_round_robin = 1",  # consecutive transactions get different sessions
        "user = nobody" if os.geteuid() == 0 else "",  # it refuses to run as root
    ]
    config_path = tmp_path / "pgbouncer.ini"
    config_path.write_text("\n".join(lines))
    with subprocess.Popen([pgbouncer, config_path]) as process:
        try:
            wait_until(lambda: process.poll() is not None or _is_listening(port))
            yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """A SeaweedFS that has the bucket, checks keys, and serves both HTTP and HTTPS."""
    if not (weed := shutil.which("weed")) or not shutil.which("openssl"):
        pytest.skip("SeaweedFS (`weed`) or `openssl` is not on PATH")
    directory = tmp_path_factory.mktemp("seaweed")
    subprocess.run(_CREATE_CERTIFICATE.split(), cwd=directory, check=True, capture_output=True)
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    names.append("s3.port.https")
    ports = dict(zip(names, _find_free_ports(len(names)), strict=True))
    options = ports | {
        "dir": directory,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 20,
        "volume.minFreeSpace": "64MiB",
        "s3": "true",
        "s3.config": directory / "s3.json",
        "s3.cert.file": directory / "certificate.pem",
        "s3.key.file": directory / "key.pem",
        "s3.port.iceberg": 0,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(command, cwd=directory, env={}, stdout=log, stderr=log) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            _configure_boto(patch, endpoint)
            client = boto3.Session().client("s3", config=Config(retries={"total_max_attempts": 1}))

            def try_write():
                assert process.poll() is None, (directory / "log").read_text()
                try:
                    if not client.list_buckets()["Buckets"]:
                        client.create_bucket(Bucket=BUCKET)
                    return client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
                except BotoCoreError, ClientError:
                    return None

            wait_until(try_write)
            patch.undo()
            yield S3Server(endpoint, ports["s3.port.https"], directory / "certificate.pem")
        finally:
            process.kill()
            for port in ports.values():
                for socket_path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    socket_path.unlink()


def _configure_boto(patch, endpoint):
    """Isolate boto3 from the developer's configuration, and direct it to `endpoint` only."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }.items():
        patch.setenv(name, value)


@pytest.fixture
def files_url(seaweed, monkeypatch):
    _configure_boto(monkeypatch, seaweed.endpoint)
    return f"s3://{BUCKET}/{secrets.token_hex(4)}/files"
