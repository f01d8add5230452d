"""Create, revoke and list API keys."""

from typing import Any, Self

from pydantic import Field, model_validator

from shapeseek.core.principal import Role
from shapeseek.core.types import CollectionName, Label, RequestModel
from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.repositories.admin import api_keys


class ApiKeyRequest(RequestModel):
    owner: Label
    role: Role = "read"
    collections: list[CollectionName] | None = Field(default=None, min_length=1)
    rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    user: Label | None = None
    any_user: bool = False

    @model_validator(mode="after")
    def _check_user_options(self) -> Self:
        if self.user and self.any_user:
            raise ValueError("give only one of user and any_user")
        return self

    @property
    def user_policy(self) -> api_keys.UserPolicy:
        if self.any_user:
            return "any"
        return "fixed" if self.user else "first"


def create_key(storage: StorageContext, request: ApiKeyRequest) -> tuple[str, str]:
    """Return the new key's id, and the secret key, which is not stored."""
    with storage.database.begin_write() as connection:
        key_id, key = api_keys.create_key(
            connection,
            request.owner,
            request.role,
            request.collections,
            request.rate,
            request.user_policy,
            request.user,
        )
        storage.record_audit_event(connection, "create-key", None, key_id)
    return key_id, key


def revoke_key(storage: StorageContext, key_id: str) -> None:
    with storage.database.begin_write() as connection:
        api_keys.revoke_key(connection, key_id)
        storage.record_audit_event(connection, "revoke-key", None, key_id)


def list_keys(storage: StorageContext) -> list[dict[str, Any]]:
    with storage.database.begin_read_committed() as connection:
        keys = api_keys.list_keys(connection)
    return [
        {
            "id": key.id,
            "owner": key.owner,
            "role": key.role,
            "collections": key.collections,
            "rate": key.rate,
            "user": key.user,
            "any_user": key.user_policy == "any",
            "created": format_timestamp(key.created),
            "revoked": format_timestamp(key.revoked) if key.revoked else None,
        }
        for key in keys
    ]
