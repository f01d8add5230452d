"""`shapeseek index`."""

import json
from typing import Annotated

import typer

from shapeseek.cli.context import load_command_settings, open_storage
from shapeseek.cli.options import DataOption, JsonOption
from shapeseek.cli.output import escape_for_terminal, print_table

app = typer.Typer(
    help="Manage the distributed index at SHAPESEEK_INDEX_URL.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
ShardArgument = Annotated[
    str,
    typer.Argument(
        help="postgresql://user:password@host/database, as the coordinator's host reaches it."
    ),
]


def _print_change(verb: str, address: str, collection_count: int) -> None:
    typer.echo(f"{verb} {escape_for_terminal(address)}.")
    if collection_count:
        typer.echo(
            f"Collections to rebalance: {collection_count}. A server or worker does that while "
            "searches go on, until `pending` is 0."
        )


@app.command("add-shard")
def add_shard(url: ShardArgument, data: DataOption = None) -> None:
    """Add a PostgreSQL node with pgvector, and queue the jobs that rebalance the indexes."""
    from shapeseek.services.admin import index_shards

    with open_storage(load_command_settings(data)) as storage:
        _print_change("Added", *index_shards.add_shard(storage, url))


@app.command("remove-shard")
def remove_shard(url: ShardArgument, data: DataOption = None) -> None:
    """Rebuild the indexes without a node, which may be dead. A live one serves until then."""
    from shapeseek.services.admin import index_shards

    with open_storage(load_command_settings(data), must_exist=True) as storage:
        _print_change("Removed", *index_shards.remove_shard(storage, url))


@app.command("status")
def print_status(as_json: JsonOption = False, data: DataOption = None) -> None:
    """List the shards, and the tables of each collection."""
    from shapeseek.services.admin import index_shards

    with open_storage(load_command_settings(data), must_exist=True) as storage:
        description = index_shards.describe_index(storage)
    if as_json:
        typer.echo(json.dumps(description))
        return
    if description["shards"]:
        print_table(
            ["Shard", "Address", "State"], (list(row.values()) for row in description["shards"])
        )
    else:
        typer.echo("There are no shards, so the coordinator (shard 0) holds the data.")
    header = ["Collection", "Index", "Model", "State", "Shards", "Rows", "Lag"]
    print_table(header, (list(row.values()) for row in description["tables"]))


@app.command("rebuild")
def rebuild_tables(data: DataOption = None) -> None:
    """Discard every table, so that the servers rebuild them from the database."""
    from shapeseek.services.admin import index_shards

    with open_storage(load_command_settings(data), must_exist=True) as storage:
        index_shards.discard_tables(storage)
    typer.echo("Discarded the tables. A large collection answers 503 until its `pending` is 0.")
