"""The authenticated identity of a request, and its authorization checks."""

from dataclasses import dataclass
from typing import Literal, get_args

from shapeseek.core.errors import ForbiddenError

Role = Literal["read", "write", "admin"]  # each role includes the ones before it


@dataclass(frozen=True)
class Principal:
    """By default, the holder of SHAPESEEK_API_KEY or, with no key at all, the local user."""

    key_id: str = "default"  # the key's id, never the key
    owner: str = "default"  # outlives the key
    role: Role = "admin"
    collections: frozenset[str] | None = None  # None means all collections
    user: str = ""  # one of the owner's own users, as named by its front-end
    request_id: str = ""  # for the audit log

    def can_access(self, collection: str) -> bool:
        return self.collections is None or collection in self.collections

    def require_collection_access(self, *collections: str | None) -> None:
        for name in collections:
            if name is not None and not self.can_access(name):
                message = f"This key has no access to the collection {name!r}."
                raise ForbiddenError(
                    "other-collection", message, "Ask for a key with access to it."
                )

    def require_all_collections(self) -> None:
        if self.collections is not None:
            message = "This call covers every collection, and the key can access only some."
            raise ForbiddenError("other-collection", message, "Ask for a key for all collections.")

    def require_role(self, role: Role) -> None:
        if get_args(Role).index(self.role) < get_args(Role).index(role):
            message = f"This call needs the role {role}, and the key has {self.role}."
            raise ForbiddenError("role-needed", message, "Ask for a key with that role.")


LOCAL_PRINCIPAL = Principal("local")  # a CLI command, or background work
