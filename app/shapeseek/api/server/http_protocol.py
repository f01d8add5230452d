"""Limits on request headers, which uvicorn lacks."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 2**19


def create_protocol_class(timeout_seconds: float) -> type[asyncio.Protocol]:
    """uvicorn accepts headers of any size, and waits indefinitely for them or a rejected body."""

    class HeaderTimeoutProtocol(HttpToolsProtocol):
        _timer: asyncio.TimerHandle | None = None
        _header_byte_count: int | None = None  # None unless headers are arriving

        def _restart_timer(self) -> None:
            self._cancel_timer()
            self._timer = self.loop.call_later(timeout_seconds, self.transport.close)

        def _cancel_timer(self) -> None:
            if self._timer:
                self._timer.cancel()

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._restart_timer()

        def data_received(self, data: bytes | memoryview) -> None:
            super().data_received(data)
            if self._header_byte_count is not None:
                self._header_byte_count += len(data)
                if self._header_byte_count > _MAX_HEADER_BYTES:
                    self.transport.abort()

        def on_message_begin(self) -> None:
            self._header_byte_count = 0
            super().on_message_begin()

        def on_headers_complete(self) -> None:
            self._header_byte_count = None
            self._cancel_timer()
            super().on_headers_complete()

        def on_response_complete(self) -> None:
            if not self.pipeline:
                self._restart_timer()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._cancel_timer()
            super().connection_lost(exc)

    return HeaderTimeoutProtocol
