"""Upgrading a database to the current schema. The migrations themselves are Alembic scripts."""

import secrets
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import Connection

from shapeseek.core.errors import ConflictError
from shapeseek.storage import tables
from shapeseek.storage.engine import disable_server_timeouts

SCHEMA_VERSION = "0005"  # the latest migration. Knowing it saves importing Alembic at each start
URL_SECRET_ROW = "links"  # the persisted name, in `secrets`, of the secret that signs URLs
_ADVISORY_LOCK_ID = 0x5EEC


def get_schema_version(connection: Connection) -> str | None:
    """Return the database's schema version, or None for an empty database."""
    if not sql.inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(sql.text("SELECT version_num FROM alembic_version")))


def get_migrations_directory() -> Path:
    """The wheel has the migrations inside the package; a checkout has them at its root."""
    package_directory = Path(__file__).parents[1]
    if (package_directory / "migrations").is_dir():
        return package_directory / "migrations"
    return package_directory / "../../migrations"


def upgrade_schema(connection: Connection) -> None:
    """Run the missing migrations in the write transaction of `connection`."""
    from alembic import command, config

    disable_server_timeouts(connection)
    if connection.dialect.name != "sqlite":
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_ADVISORY_LOCK_ID)))
    version = get_schema_version(connection)
    if version and version > SCHEMA_VERSION:
        raise ConflictError(
            "newer-database",
            f"The database has format {version}, and this release reads up to {SCHEMA_VERSION}.",
            "Upgrade ShapeSeek, or restore a backup from before the upgrade.",
        )
    options = config.Config(attributes={"connection": connection})
    options.set_main_option("script_location", str(get_migrations_directory()).replace("%", "%%"))
    command.upgrade(options, "head")
    if version is None:
        row = {"name": URL_SECRET_ROW, "value": secrets.token_hex()}
        connection.execute(tables.secrets.insert(), row)
