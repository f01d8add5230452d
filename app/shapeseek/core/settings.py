"""Every setting. Each is also an environment variable: SHAPESEEK_ and its name in uppercase."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from shapeseek.core.addresses import DEFAULT_DATA_DIRECTORY
from shapeseek.core.errors import InvalidInputError, make_validation_error
from shapeseek.core.limits import Limits
from shapeseek.core.processes import get_cpu_count

# Several processes fit PostgreSQL's default of 100, and further requests wait for a connection.
DEFAULT_DATABASE_CONNECTIONS = 10
_LogLevel = Literal["info", "warning", "error"]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="SHAPESEEK_", env_ignore_empty=True)

    data: Path = Path(DEFAULT_DATA_DIRECTORY)
    """The data directory, which holds the stored files and the SQLite database."""
    database_url: SecretStr | None = None
    """A PostgreSQL URL, `postgresql://user:password@host/database`, to use instead of SQLite."""
    database_connections: int = Field(default=DEFAULT_DATABASE_CONNECTIONS, ge=2)
    """The maximum number of connections that one process opens to a PostgreSQL database."""
    index_url: SecretStr | None = None
    """The URL of a PostgreSQL coordinator with pgvector, which then holds all indexes."""
    files_url: str | None = None
    """An existing S3 bucket, `s3://bucket/prefix`, to store files in instead of `data`."""
    host: str = "127.0.0.1"
    """The address that the server listens on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The port that the server listens on, or 0 for any free port."""
    api_key: SecretStr | None = None
    """A key with the `admin` role on a server, and the key that commands with `--url` send."""
    cors_origins: Annotated[list[str], NoDecode] = []
    """The origins of other web front ends that may call the API, separated by commas."""
    link_seconds: int = Field(default=900, ge=1)
    """The maximum lifetime of a signed URL, in seconds."""
    audit_days: float | None = Field(default=None, gt=0)
    """The number of days that the audit log keeps an event, which is unlimited by default."""
    workers: int = Field(default_factory=get_cpu_count, ge=1)
    """The number of processes that decode images and extract features, by default one per CPU."""
    reserved_workers: int = Field(default=1, ge=0)
    """The number of further worker processes that a server keeps free of imports, for queries."""
    page_seconds: float = Field(default=60, gt=0)
    """The timeout for one page, after which its worker is killed and the file is rejected."""
    max_requests: int = Field(default=64, ge=1)
    """The maximum number of concurrent requests, running or waiting."""
    max_jobs: int = Field(default=100, ge=1)
    """The maximum number of jobs that are queued or running."""
    upload_seconds: float = Field(default=20, gt=0)
    """The timeout for receiving a request's headers, and for each pause in its body."""
    log_level: Annotated[_LogLevel, BeforeValidator(str.lower)] = "warning"
    """The minimum level to log: `info` logs every request, and `error` only failures."""
    snapshot_regions: int = Field(default=10_000, ge=1)
    """The number of regions from which a collection's indexes are saved as a snapshot."""
    jobs: bool = True
    """If false, this server leaves all background work to `shapeseek worker`."""
    neural: bool = True
    """If false, new collections have no `neural` descriptor unless their request asks for it."""
    neural_model: str | None = None
    """A Hugging Face Hub name or a local directory, to use instead of each profile's own model."""

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _parse_origins(cls, value: str | list[str]) -> list[str]:
        origins = value.replace(",", " ").split() if isinstance(value, str) else value
        for origin in origins:
            if not origin.lower().startswith(("http://", "https://")):
                raise ValueError(
                    f"{origin!r} has no http:// or https://; "
                    "list whole origins, as in https://a.example,https://b.example"
                )
        return [origin.lower().rstrip("/") for origin in origins]

    @property
    def limits(self) -> Limits:
        """Only the limits, so that no secret is sent to a worker process."""
        return Limits.model_construct(**{name: getattr(self, name) for name in Limits.model_fields})


def _reject_removed_settings() -> None:
    """Ignoring them would move the indexes into this process's memory without notice."""
    names = sorted(
        name
        for name, value in os.environ.items()
        if value and name.upper().startswith("SHAPESEEK_QDRANT_")
    )
    if names:
        raise InvalidInputError(
            "removed-setting",
            f"The Qdrant backend was removed, but the environment sets {', '.join(names)}.",
            "Unset every SHAPESEEK_QDRANT_* variable. The indexes are then rebuilt from the "
            "database, in each server or at SHAPESEEK_INDEX_URL, and the Qdrant collections can "
            "be deleted.",
        )


def load_settings(**overrides: Any) -> Settings:
    """Read the settings from the environment, then apply the `overrides` that are not None."""
    _reject_removed_settings()
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        raise make_validation_error(error.errors(), "settings") from None
