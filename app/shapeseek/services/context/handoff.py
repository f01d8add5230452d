"""Passing a temporary resource from a request to its job, which may run in another process."""

import threading
from contextlib import ExitStack
from typing import Any, NamedTuple

# A job normally starts within a tick. Longer serves a queued job too, and holds disk space for
# a job that another process runs.
_EXPIRY_SECONDS = 10


class _Entry(NamedTuple):
    value: Any
    resources: ExitStack
    timer: threading.Timer


class HandoffStore:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def put_value(self, key: str, value: object, resources: ExitStack) -> None:
        """Take ownership of `resources`, which are closed unless `value` is taken in time."""
        timer = threading.Timer(_EXPIRY_SECONDS, self.discard_value, [key])
        timer.daemon = True
        self._entries[key] = _Entry(value, resources.pop_all(), timer)
        timer.start()

    def take_value(self, key: str, resources: ExitStack) -> Any | None:
        """Return the value or None, and move the ownership of its resources to `resources`."""
        entry = self._entries.pop(key, None)
        if entry is None:
            return None
        entry.timer.cancel()
        resources.enter_context(entry.resources)
        return entry.value

    def discard_value(self, key: str) -> None:
        with ExitStack() as resources:
            self.take_value(key, resources)

    def close(self) -> None:
        for key in list(self._entries):
            self.discard_value(key)
