"""A load generator that uses little CPU: serialized requests on keep-alive connections."""

import asyncio
import random
import re
import time
from collections import deque
from typing import NamedTuple

import httpx

_MAX_IDLE_SECONDS = 2  # well below the server's keep-alive timeout
_RESPONSE_TIMEOUT_SECONDS = 60


def serialize_request(request):
    """Return an httpx request as HTTP/1.1 bytes."""
    request_line = b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)
    header_lines = [b"%s: %s" % header for header in request.headers.raw]
    return b"\r\n".join([request_line, *header_lines, b"", request.read()])


class _IdleConnection(NamedTuple):
    expiry_time: float
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class ConnectionPool:
    """An unbounded pool, so that no request waits for a connection."""

    def __init__(self, url):
        self._url = httpx.URL(url)
        self._idle_connections = deque()  # oldest first

    async def send_request(self, request_bytes):
        reader, writer = await self._acquire_connection()
        writer.write(request_bytes)
        async with asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            headers = dict(re.findall(r"\n([^:]+): ([^\r]*)", head))
            body = await reader.readexactly(int(headers.get("content-length", 0)))
        expiry_time = time.monotonic() + _MAX_IDLE_SECONDS
        self._idle_connections.append(_IdleConnection(expiry_time, reader, writer))
        status_code = int(head.split()[1])
        return httpx.Response(status_code, headers=headers, content=body)

    async def _acquire_connection(self):
        while self._idle_connections and self._idle_connections[0].expiry_time < time.monotonic():
            self._idle_connections.popleft().writer.close()
        if not self._idle_connections:
            return await asyncio.open_connection(self._url.host, self._url.port)
        connection = self._idle_connections.pop()
        return connection.reader, connection.writer

    def close(self):
        for connection in self._idle_connections:
            connection.writer.close()


async def run_closed_loop(send_request, client_count, duration_seconds):
    """Each client waits for its response before the next request, so the server sets the rate."""
    deadline = time.monotonic() + duration_seconds

    async def run_client():
        while time.monotonic() < deadline:
            await send_request()

    await asyncio.gather(*(run_client() for _ in range(client_count)))


async def run_open_loop(send_request, requests_per_second, duration_seconds):
    """Send requests as a Poisson process, without waiting for earlier responses."""
    rng = random.Random(5)
    start_time = time.monotonic()
    arrival_seconds = rng.expovariate(requests_per_second)
    async with asyncio.TaskGroup() as tasks:
        while arrival_seconds < duration_seconds:
            await asyncio.sleep(start_time + arrival_seconds - time.monotonic())
            tasks.create_task(send_request())
            arrival_seconds += rng.expovariate(requests_per_second)
