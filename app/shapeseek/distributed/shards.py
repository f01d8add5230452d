"""The coordinator's shards. Each is a foreign server, whose options hold its address."""

import os
from itertools import cycle
from typing import NamedTuple

import psycopg
from psycopg.conninfo import conninfo_to_dict

from shapeseek.core.errors import InvalidInputError, NotFoundError
from shapeseek.distributed.coordinator import (
    PREPARE_NODE,
    SESSION_SETTINGS,
    Connection,
    quote_literal,
    require_extensions,
)

LOCAL_SHARD_ID = 0  # the coordinator itself, which holds the data while it has no shards
_USER_OPTIONS = ("user", "password")
_DEFAULT_OPTIONS = {
    "port": "5432",
    # With these, a shard that vanishes fails a search within about 15 seconds.
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
_WRAPPER_OPTIONS = {
    "extensions": "vector",
    "async_capable": "true",
    "parallel_commit": "true",
    "batch_size": "1000",
    "fetch_size": "20000",
    # So high that the planner pushes every aggregate and limit down, whatever it costs the shard.
    "fdw_tuple_cost": "1000000",
    "options": " ".join(f"-c {name}={value}" for name, value in SESSION_SETTINGS.items()),
}


class Shard(NamedTuple):
    id: int
    address: str
    is_removed: bool  # it serves only until its tables have been replaced


def get_server_name(shard_id: int) -> str:
    return f"shapeseek_{shard_id}"


def get_revisions_table(shard_id: int) -> str:
    if shard_id == LOCAL_SHARD_ID:
        return "shapeseek_data.revisions"
    return f"shapeseek.revisions_{shard_id}"


def list_shards(connection: Connection) -> list[Shard]:
    rows = connection.execute(
        "SELECT id, srvoptions, is_removed FROM shapeseek.shards "
        "JOIN pg_foreign_server ON srvname = 'shapeseek_' || id ORDER BY id"
    )
    return [
        Shard(shard_id, _format_address(dict(item.split("=", 1) for item in options)), is_removed)
        for shard_id, options, is_removed in rows
    ]


def list_target_shard_ids(connection: Connection) -> list[int]:
    """Return the shards that a new table is partitioned over."""
    rows = connection.execute("SELECT id FROM shapeseek.shards WHERE NOT is_removed ORDER BY id")
    return [shard_id for (shard_id,) in rows] or [LOCAL_SHARD_ID]


def execute_on_shard(connection: Connection, shard_id: int, statements: str) -> None:
    """Run DDL, which `postgres_fdw` cannot. A shard commits it at once."""
    if shard_id == LOCAL_SHARD_ID:
        connection.execute(statements)
    else:
        connection.execute("SELECT dblink_exec(%s, %s)", [get_server_name(shard_id), statements])


def get_state(connection: Connection, shard: Shard) -> str:
    if shard.is_removed:
        return "removed"
    try:
        with connection.transaction():
            execute_on_shard(connection, shard.id, "SET application_name = shapeseek")
    except psycopg.OperationalError:
        return "down"
    return "up"


def add_shard(connection: Connection, url: str) -> Shard:
    """Adding a shard again replaces its credentials."""
    options = _parse_url(url)
    address = _format_address(options)
    connection.execute("LOCK TABLE shapeseek.shards IN SHARE ROW EXCLUSIVE MODE")
    with require_extensions("SHAPESEEK_INDEX_URL"):
        connection.execute("CREATE EXTENSION IF NOT EXISTS postgres_fdw")
        connection.execute("CREATE EXTENSION IF NOT EXISTS dblink")
    user_options = {name: options.pop(name) for name in _USER_OPTIONS if name in options}
    known_ids = [shard.id for shard in list_shards(connection) if shard.address == address]
    shard_id = known_ids[0] if known_ids else _create_server(connection, options)
    mapping = f"FOR CURRENT_USER SERVER {get_server_name(shard_id)}"
    connection.execute(f"DROP USER MAPPING IF EXISTS {mapping}")
    connection.execute(f"CREATE USER MAPPING {mapping} {_format_options(user_options)}")
    connection.execute("UPDATE shapeseek.shards SET is_removed = false WHERE id = %s", [shard_id])
    try:
        with require_extensions(address):
            execute_on_shard(connection, shard_id, PREPARE_NODE)
    except psycopg.Error as error:
        reason = " ".join((error.diag.message_detail or str(error)).split())
        raise InvalidInputError(
            "shard-url",
            f"The coordinator cannot use {address}: {reason.rstrip('.')}.",
            "Give the address as the coordinator's host reaches it, with an existing database.",
        ) from None
    return Shard(shard_id, address, is_removed=False)


def remove_shard(connection: Connection, url: str) -> Shard:
    address = _format_address(_parse_url(url))
    for shard in list_shards(connection):
        if shard.address == address:
            statement = "UPDATE shapeseek.shards SET is_removed = true WHERE id = %s"
            connection.execute(statement, [shard.id])
            return shard._replace(is_removed=True)
    hint = "`shapeseek index status` lists the shards."
    raise NotFoundError("shard-url", f"{address} is not a shard.", hint)


def drop_unused_servers(connection: Connection) -> None:
    rows = connection.execute(
        "DELETE FROM shapeseek.shards WHERE is_removed AND NOT EXISTS "
        "(SELECT FROM shapeseek.tables WHERE shards.id = ANY (shard_ids)) RETURNING id"
    )
    for (shard_id,) in rows.fetchall():
        connection.execute(f"DROP SERVER {get_server_name(shard_id)} CASCADE")


def _create_server(connection: Connection, options: dict[str, str]) -> int:
    [(shard_id,)] = connection.execute("INSERT INTO shapeseek.shards DEFAULT VALUES RETURNING id")
    server = get_server_name(shard_id)
    connection.execute(f"DROP SERVER IF EXISTS {server} CASCADE")  # of a schema that was dropped
    connection.execute(
        f"CREATE SERVER {server} FOREIGN DATA WRAPPER postgres_fdw "
        + _format_options(options | _WRAPPER_OPTIONS)
    )
    connection.execute(
        f"CREATE FOREIGN TABLE {get_revisions_table(shard_id)} "
        f"(table_id bigint, shard_id integer, revision bigint) SERVER {server} "
        "OPTIONS (schema_name 'shapeseek_data', table_name 'revisions')"
    )
    return int(shard_id)


def _parse_url(url: str) -> dict[str, str]:
    try:
        options = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except psycopg.ProgrammingError:
        options = {}
    if not options.keys() >= {"host", "dbname"}:
        message = "The shard's URL is not a PostgreSQL address with a host and a database."
        hint = "Write postgresql://user:password@host/database."
        raise InvalidInputError("shard-url", message, hint)
    if password := os.environ.get("PGPASSWORD"):
        options.setdefault("password", password)
    return _DEFAULT_OPTIONS | options


def _format_address(options: dict[str, str]) -> str:
    """Return a URL without credentials. One port can stand for all hosts."""
    hosts = (f"[{host}]" if ":" in host else host for host in options["host"].split(","))
    ports = cycle(port or _DEFAULT_OPTIONS["port"] for port in options["port"].split(","))
    addresses = (f"{host}:{port}" for host, port in zip(hosts, ports, strict=False))
    return f"postgresql://{','.join(addresses)}/{options['dbname']}"


def _format_options(options: dict[str, str]) -> str:
    """The names are libpq's or ours, never a user's own text."""
    items = ", ".join(f'"{name}" {quote_literal(value)}' for name, value in options.items())
    return f"OPTIONS ({items})" if items else ""
