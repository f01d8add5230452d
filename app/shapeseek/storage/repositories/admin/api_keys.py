"""API keys. Only a key's hash is stored, and a revoked key keeps its row."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from shapeseek.core.errors import NotFoundError
from shapeseek.core.principal import Principal, Role
from shapeseek.storage.tables import api_keys, searches

# Which ShapeSeek-User a key may name: the first unused one that it sends, a fixed one, or any.
type UserPolicy = Literal["first", "fixed", "any"]


class ApiKeyRecord(NamedTuple):
    """A row of `api_keys`."""

    key: int  # the primary key, not the API key
    id: str
    hash: str
    owner: str
    role: Role
    collections: list[str] | None
    rate: float | None
    created: float
    revoked: float | None
    user: str | None
    user_policy: UserPolicy


def hash_key(key: bytes) -> str:
    """A key holds 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key).hexdigest()


def create_key(
    connection: Connection,
    owner: str,
    role: Role,
    collections: Sequence[str] | None = None,
    rate: float | None = None,
    user_policy: UserPolicy = "first",
    user: str | None = None,
) -> tuple[str, str]:
    """Return the new key's id and the key itself, which cannot be retrieved later."""
    id = secrets.token_hex(4)
    key = f"ssk_{id}_{secrets.token_urlsafe(32)}"
    row = {
        "id": id,
        "hash": hash_key(key.encode()),
        "owner": owner,
        "role": role,
        "rate": rate,
        "user_policy": user_policy,
        "user": user,
        "collections": collections,
        "created": time.time(),
    }
    connection.execute(api_keys.insert(), row)
    return id, key


def bind_user(connection: Connection, principal: Principal, user: str) -> bool:
    """Bind the principal's key to `user`, unless another key or a saved search has that user.

    Returns whether the key is now bound to `user`.
    """
    owner_keys = select(api_keys).filter_by(owner=principal.owner).order_by(api_keys.c.key)
    bound_users = {row.id: row.user for row in connection.execute(owner_keys.with_for_update())}
    if bound_users[principal.key_id] is not None:
        return bool(bound_users[principal.key_id] == user)
    user_searches = select(searches.c.key).filter_by(owner=principal.owner, user=user)
    if user in bound_users.values() or connection.execute(user_searches.limit(1)).first():
        return False
    connection.execute(api_keys.update().filter_by(id=principal.key_id).values(user=user))
    return True


def revoke_key(connection: Connection, id: str) -> None:
    statement = api_keys.update().filter_by(id=id, revoked=None)
    if not connection.execute(statement.values(revoked=time.time())).rowcount:
        hint = "`shapeseek keys list` shows the ids."
        raise NotFoundError("no-such-key", "No active API key has this `id`.", hint)


def list_keys(connection: Connection) -> list[ApiKeyRecord]:
    rows = connection.execute(select(api_keys).order_by(api_keys.c.key))
    return [ApiKeyRecord._make(row) for row in rows]
