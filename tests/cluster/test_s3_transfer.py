"""S3 over TLS: the framing and checksums of uploads, and downloads whose connection breaks."""

import io
import selectors
import socket
import socketserver
import threading
from contextlib import suppress

import numpy as np
import pytest

from shapeseek.core.errors import NotFoundError, UnavailableError
from shapeseek.core.settings import Settings
from shapeseek.storage.files import s3_transfer
from shapeseek.storage.files.base import read_file
from shapeseek.storage.files.factory import open_file_store

DATA = np.random.default_rng(0).bytes(1_000_000)


class ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with (
            socket.create_connection(("127.0.0.1", proxy.upstream_port)) as upstream,
            selectors.DefaultSelector() as selector,
            suppress(ConnectionError),
        ):
            selector.register(self.request, selectors.EVENT_READ, upstream)
            selector.register(upstream, selectors.EVENT_READ, self.request)
            received_bytes = 0
            while True:
                key, _ = selector.select()[0]
                if not (chunk := key.fileobj.recv(2**14)):
                    return
                if key.fileobj is upstream:
                    received_bytes += len(chunk)
                    if proxy.byte_limit and received_bytes > proxy.byte_limit:
                        self.request.sendall(proxy.on_break() or b"")
                        return
                key.data.sendall(chunk)


class BreakingProxy(socketserver.ThreadingTCPServer):
    """Closes each connection after `byte_limit` response bytes, and the bytes of `on_break`."""

    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.upstream_port = upstream_port
        self.byte_limit = None
        self.on_break = lambda: None


@pytest.fixture
def proxy(seaweed):
    with BreakingProxy(seaweed.https_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def store(files_url, seaweed, proxy, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{proxy.server_address[1]}")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(seaweed.certificate_path))
    monkeypatch.setattr(s3_transfer, "_RESUME_DELAY_SECONDS", 0)
    store = open_file_store(Settings(data=tmp_path, files_url=files_url))
    yield store
    store._client.close()


def register_hook(store, event, hook):
    store._client.meta.events.register(event, lambda request, **_: hook(request))


def record_requests(store, operation="*"):
    requests = []
    register_hook(store, f"before-send.s3.{operation}", requests.append)
    return requests


def test_requests_over_https_have_plain_bodies_and_content_md5(store):
    requests = record_requests(store)
    files = {"empty": b"", "bytes": b"one", "stream": io.BytesIO(b"two")}
    store.put(files | {"multipart": io.BytesIO(DATA * 9)})
    assert read_file(store, "multipart") == DATA * 9
    store.delete(*files)
    uploads = [request for request in requests if request.method == "PUT"]
    assert len(uploads) == 5
    assert all("Content-MD5" in request.headers for request in uploads)
    header_names = {name.lower() for request in requests for name in request.headers}
    assert header_names.isdisjoint({"content-encoding", "transfer-encoding", "x-amz-trailer"})
    assert {name for name in header_names if "checksum" in name} == {"x-amz-checksum-mode"}


@pytest.mark.parametrize("size", [10, 9 * 2**20], ids=["single", "multipart"])
def test_upload_altered_in_transit_is_rejected(store, size):
    def alter_body(request):
        if request.method == "PUT":
            request.body = b"x" * int(request.headers["Content-Length"])

    register_hook(store, "before-send.s3", alter_body)
    with pytest.raises(UnavailableError, match="Digest"):
        store.put({"file": io.BytesIO(bytes(size))})
    assert not list(store.list_files())


def test_download_of_altered_object_is_reported_as_corrupt(store):
    metadata = s3_transfer.build_checksum_metadata(b"one")
    store._client.put_object(**store._get_object_location("file"), Body=b"two", Metadata=metadata)
    with pytest.raises(NotFoundError, match="CRC-32"):
        store.open("file")


def test_download_of_object_without_checksum_succeeds(store):
    store._client.put_object(**store._get_object_location("file"), Body=b"one")
    assert read_file(store, "file") == b"one"


@pytest.mark.parametrize("last_bytes", [b"", bytes(2**15)], ids=["closed", "invalid-tls-record"])
def test_download_with_repeated_breaks_resumes_at_offset(store, proxy, last_bytes):
    store.put({"snapshot": DATA})
    requests = record_requests(store, "GetObject")
    proxy.byte_limit = 200_000
    proxy.on_break = lambda: last_bytes
    with store.open_private_copy("snapshot") as file:
        assert file.read() == DATA
    assert len(requests) >= 5
    assert all("Range" in request.headers for request in requests[1:])


@pytest.mark.parametrize("ignored_header", ["none", "If-Match"])
def test_download_of_replaced_object_is_never_joined(store, proxy, ignored_header):
    location = store._get_object_location("snapshot")
    store._client.put_object(**location, Body=DATA)  # without a CRC, which would also detect it
    register_hook(store, "before-sign.s3", lambda sent: sent.headers.__delitem__(ignored_header))
    proxy.byte_limit = 600_000

    def replace_object():
        store.put({"snapshot": DATA[::-1]})

    proxy.on_break = replace_object
    with pytest.raises(UnavailableError, match=r"PreconditionFailed|did not continue"):
        store.open("snapshot")


def test_download_from_store_that_ignores_range_fails(store, proxy):
    store.put({"snapshot": DATA})
    register_hook(store, "before-sign.s3", lambda request: request.headers.__delitem__("Range"))
    proxy.byte_limit = 600_000
    with pytest.raises(UnavailableError, match="did not continue"):
        store.open("snapshot")


def simulate_outage(proxy, monkeypatch, failure_count):
    """Break the download once, and then the next `failure_count` TLS handshakes."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    byte_limits = iter([1] * failure_count)
    proxy.byte_limit = 600_000
    proxy.on_break = lambda: setattr(proxy, "byte_limit", next(byte_limits, None))


def test_download_after_outage_longer_than_boto_retries_resumes(store, proxy, monkeypatch):
    store.put({"snapshot": DATA})
    simulate_outage(proxy, monkeypatch, failure_count=5)
    assert read_file(store, "snapshot") == DATA


def test_download_during_outage_longer_than_timeout_fails(store, proxy, monkeypatch):
    monkeypatch.setattr(s3_transfer, "_RESUME_TIMEOUT_SECONDS", 0)
    store.put({"snapshot": DATA})
    simulate_outage(proxy, monkeypatch, failure_count=5)
    with pytest.raises(UnavailableError):
        store.open("snapshot")
