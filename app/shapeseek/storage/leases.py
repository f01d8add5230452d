"""Mutual exclusion between the processes of a PostgreSQL database.

An advisory lock needs a session or a transaction that stays open, and server timeouts and poolers
end those without notice. A lease is a row that its holder renews in short transactions.
"""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy import Connection

from shapeseek.core.errors import UnavailableError
from shapeseek.storage.tables import leases

# A longer lease tolerates a longer stall of its holder, and delays the takeover from a dead one.
LEASE_SECONDS = 10.0
_RENEWALS_PER_LEASE = 5
_DATABASE_TIME = sql.cast(sql.extract("epoch", sql.func.clock_timestamp()), sql.Double)
log = logging.getLogger(__name__)


class _Lease(NamedTuple):
    name: str
    holder: str


class _ThreadState(threading.local):
    leases: tuple[_Lease, ...] = ()


class LeaseManager:
    def __init__(self, begin_transaction: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._begin_transaction = begin_transaction
        self._thread_state = _ThreadState()

    @contextmanager
    def try_acquire(self, name: str) -> Iterator[bool]:
        """Yield whether the lease `name` was acquired, and renew it until the block ends."""
        lease = _Lease(name, secrets.token_hex(8))
        with self._begin_transaction() as connection:
            is_acquired = _claim_lease(connection, lease)
        if not is_acquired:
            yield False
            return
        released = threading.Event()
        renewal_thread = threading.Thread(
            target=self._renew_until_released, args=(lease, released), daemon=True
        )
        renewal_thread.start()
        outer_leases = self._thread_state.leases
        self._thread_state.leases = (*outer_leases, lease)
        try:
            yield True
        finally:
            self._thread_state.leases = outer_leases
            released.set()
            renewal_thread.join()
            with suppress(UnavailableError), self._begin_transaction() as connection:
                connection.execute(leases.delete().filter_by(**lease._asdict()))

    def require_thread_leases(self, connection: Connection) -> None:
        """Raise if this thread lost a lease. Otherwise none is lost until `connection` commits."""
        for lease in self._thread_state.leases:
            if not _renew_lease(connection, lease):
                raise UnavailableError(
                    "lease-lost",
                    f"The lease {lease.name!r} expired, and another process took it.",
                    "That process repeats the work.",
                )

    def _renew_until_released(self, lease: _Lease, released: threading.Event) -> None:
        while not released.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            try:
                with self._begin_transaction() as connection:
                    if not _renew_lease(connection, lease):
                        return
            except UnavailableError as error:
                log.warning("The lease %r was not renewed. %s", lease.name, error.cause)


def _claim_lease(connection: Connection, lease: _Lease) -> bool:
    from sqlalchemy.dialects import postgresql  # slow to import, and SQLite has no leases

    values = {"holder": lease.holder, "expires": _DATABASE_TIME + LEASE_SECONDS}
    statement = (
        postgresql.insert(leases)
        .values(name=lease.name, **values)
        .on_conflict_do_update(
            index_elements=[leases.c.name], set_=values, where=leases.c.expires <= _DATABASE_TIME
        )
        .returning(leases.c.name)
    )
    return connection.scalar(statement) is not None


def _renew_lease(connection: Connection, lease: _Lease) -> bool:
    """An expired lease is renewed too, unless another process has claimed it since."""
    statement = leases.update().filter_by(**lease._asdict())
    return connection.execute(statement.values(expires=_DATABASE_TIME + LEASE_SECONDS)).rowcount > 0
