"""This process's cache of the API keys, and each key's rate limit."""

import asyncio
import time
from typing import NamedTuple

from shapeseek.core.errors import ForbiddenError, RateLimitError, UnavailableError
from shapeseek.core.principal import Principal
from shapeseek.core.settings import Settings
from shapeseek.storage.database import Database
from shapeseek.storage.repositories.admin import api_keys

CACHE_TTL_SECONDS = 1.0  # how long a revoked key can still work. Shorter costs more reads
_REFRESH_TIMEOUT_SECONDS = 5


class _TokenBucket(NamedTuple):
    token_count: float
    update_time: float


class ApiKeyCache:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._refresh_lock = asyncio.Lock()
        key = settings.api_key.get_secret_value().encode() if settings.api_key else None
        self._configured_principals = {api_keys.hash_key(key): Principal()} if key else {}
        self._token_buckets: dict[str, _TokenBucket] = {}
        self._load_keys()

    def _load_keys(self) -> None:
        start_time = time.monotonic()
        with self._database.begin_read_committed() as connection:
            rows = api_keys.list_keys(connection)
        active_rows = [row for row in rows if not row.revoked]
        self._principals_by_hash = self._configured_principals | {
            row.hash: Principal(
                key_id=row.id,
                owner=row.owner,
                role=row.role,
                collections=None if row.collections is None else frozenset(row.collections),
            )
            for row in active_rows
        }
        self._user_rules = {row.id: (row.user_policy, row.user) for row in active_rows}
        self._rate_limits = {row.id: row.rate for row in active_rows if row.rate}
        self.active_key_ids = {principal.key_id for principal in self._principals_by_hash.values()}
        # Revoked keys count, so that revoking the last one does not disable authentication.
        self.is_auth_required = bool(self._configured_principals or rows)
        self._load_time = start_time

    async def refresh(self, max_age_seconds: float = CACHE_TTL_SECONDS) -> None:
        """Reload keys older than `max_age_seconds`. Concurrent requests share one query."""
        min_load_time = time.monotonic() - max_age_seconds
        if self._load_time >= min_load_time:
            return
        try:
            async with asyncio.timeout(_REFRESH_TIMEOUT_SECONDS), self._refresh_lock:
                if self._load_time < min_load_time:
                    # Not in the routes' thread pool, which can be exhausted.
                    await asyncio.to_thread(self._load_keys)
        except TimeoutError, UnavailableError:  # the caller is not yet authenticated: no details
            message = "The database does not respond."
            raise UnavailableError("database-unavailable", message, "Try again shortly.") from None

    async def authenticate(self, key: bytes) -> Principal | None:
        key_hash = api_keys.hash_key(key)
        if key_hash not in self._principals_by_hash:  # it may have been created since the load
            await self.refresh(0)
        return self._principals_by_hash.get(key_hash)

    async def authorize_user(self, principal: Principal, requested_user: str) -> str:
        """The user that the request acts for, if the principal's key may name `requested_user`."""
        policy, bound_user = self._user_rules.get(principal.key_id, ("any", None))
        if not requested_user:
            return bound_user if policy == "fixed" and bound_user else ""
        if policy == "any" or requested_user == bound_user:
            return requested_user
        if bound_user is None and await asyncio.to_thread(
            self._bind_user, principal, requested_user
        ):
            await self.refresh(0)
            return requested_user
        raise ForbiddenError(
            "other-user",
            f"Key {principal.key_id} may not send ShapeSeek-User {requested_user!r}.",
            "Ask for a key created with --user for that name, or with --any-user for a front end.",
        )

    def _bind_user(self, principal: Principal, user: str) -> bool:
        with self._database.begin_write() as connection:
            return api_keys.bind_user(connection, principal, user)

    def check_rate_limit(self, principal: Principal) -> None:
        """Count one request in the key's token bucket, which holds one second of requests."""
        rate = self._rate_limits.get(principal.key_id)
        if not rate:
            return
        now = time.monotonic()
        capacity = max(rate, 1)
        bucket = self._token_buckets.get(principal.key_id, _TokenBucket(capacity, now))
        token_count = min(bucket.token_count + (now - bucket.update_time) * rate, capacity)
        if token_count < 1:
            message = f"Key {principal.key_id} is limited to {rate:g} requests per second."
            delay_seconds = (1 - token_count) / rate
            raise RateLimitError("too-fast", message, "Wait for Retry-After.", delay_seconds)
        self._token_buckets[principal.key_id] = _TokenBucket(token_count - 1, now)
