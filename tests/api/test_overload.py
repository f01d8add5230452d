"""Requests beyond the server's limits are rejected, and accepted ones are finished."""

import os
import signal
import socket
import time
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from shapeseek.imaging.io.encode import encode_png
from tests.clients import (
    assert_problem,
    assert_status,
    build_command,
    build_form_parts,
    run_command,
    start_server,
    wait_until,
)
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"
LOW_LIMITS = {
    "SHAPESEEK_WORKERS": "1",
    "SHAPESEEK_MAX_REQUESTS": "6",
    "SHAPESEEK_MAX_BYTES": "10000",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with start_server(
        build_command("serve", "--data", data), **LOW_LIMITS, SHAPESEEK_UPLOAD_SECONDS="3"
    ) as (_, client, _):
        client.data = data
        client.create_collection("shapes", descriptors=["cch"])
        yield client


@contextmanager
def start_partial_upload(
    api, body, sent_byte_count, content_type="application/x-www-form-urlencoded"
):
    """A connection on which only the start of an upload has been sent."""
    with socket.create_connection(("127.0.0.1", api.base_url.port), timeout=60) as connection:
        head = f"Host: localhost\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}"
        connection.sendall(
            f"POST {COLLECTION_URL}/images HTTP/1.1\r\n{head}\r\n\r\n".encode()
            + body[:sent_byte_count]
        )
        yield connection


def read_until_closed(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def test_full_queue_rejects_requests_until_stalled_uploads_time_out(server):
    with ExitStack() as stack:
        connections = [
            stack.enter_context(start_partial_upload(server, b"x" * 100, 1)) for _ in range(6)
        ]
        wait_until(lambda: 'queue="requests"} 6.0' in server.get("/metrics").text)
        assert_problem(rejection := server.get(COLLECTION_URL), 503, "busy")
        assert rejection.headers["retry-after"] == "1"
        assert_status(server.get("/healthz"))
        for connection in connections:
            raw_response = read_until_closed(connection)
            assert raw_response.startswith(b"HTTP/1.1 408")
            assert b"slow-upload" in raw_response
    assert_status(server.get(COLLECTION_URL))


def test_upload_memory_is_bounded_and_freed_on_disconnect(server):
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(start_partial_upload(server, b"x" * 10_000, 9999))
        wait_until(
            lambda: server.post(f"{COLLECTION_URL}/search", data={"k": "1" * 99}).status_code == 503
        )
        assert_status(server.get(COLLECTION_URL))
    wait_until(lambda: 'queue="requests"} 0.0' in server.get("/metrics").text)
    server.add(draw_block(9, 9))


def test_stalled_headers_close_connection(server):
    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n")
        assert read_until_closed(connection) == b""


def test_oversized_headers_close_connection(server):
    with pytest.raises(httpx.TransportError):
        server.get("/livez", headers={"X-Filler": "x" * 2**21})
    assert_status(server.get("/livez"))


def test_second_server_on_same_directory_is_rejected(server):
    rejection = run_command("serve", "--data", server.data, "--port", 0, status=1, **LOW_LIMITS)
    assert "Another server is using" in rejection.stderr
    assert_status(server.get(COLLECTION_URL))


def test_sigterm_to_process_group_finishes_accepted_request(tmp_path):
    request = httpx.Request(
        "POST", "http://localhost", files=build_form_parts(image=encode_png(draw_block(9, 9)))
    )
    body = request.read()
    with start_server(build_command("serve", "--data", tmp_path), **LOW_LIMITS) as (
        process,
        api,
        _,
    ):
        api.create_collection("shapes", descriptors=["cch"])
        with start_partial_upload(api, body, 10, request.headers["content-type"]) as connection:
            wait_until(lambda: 'queue="requests"} 1.0' in api.get("/metrics").text)
            os.killpg(process.pid, signal.SIGTERM)
            time.sleep(0.5)
            connection.sendall(body[10:])
            assert read_until_closed(connection).startswith(b"HTTP/1.1 201")
        assert process.wait(60) == 0


def test_full_job_queue_rejects_jobs(start):
    api = start(background=False, max_jobs=2)
    api.create_collection("shapes", descriptors=["cch"])
    first, _ = (
        assert_status(api.post(f"{COLLECTION_URL}/evaluations", json={}), 202) for _ in range(2)
    )
    assert_problem(api.post(f"{COLLECTION_URL}/evaluations", json={}), 503, "busy")
    assert_status(api.delete(f"/v1/jobs/{first['id']}"))
    assert_status(api.post(f"{COLLECTION_URL}/evaluations", json={}), 202)
