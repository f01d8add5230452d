"""`shapeseek keys`."""

import json
from typing import Annotated

import typer

from shapeseek.cli.context import describe_location, load_command_settings, open_storage
from shapeseek.cli.options import DataOption, JsonOption
from shapeseek.cli.output import print_table
from shapeseek.core.principal import Role

app = typer.Typer(
    help="Create, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("create")
def create_api_key(
    owner: Annotated[
        str, typer.Argument(help="The key's owner, to whom its saved searches belong.")
    ],
    role: Annotated[Role, typer.Option(help="What the key may do.")] = "read",
    collection: Annotated[
        list[str] | None, typer.Option(help="Restrict the key to this collection. Repeatable.")
    ] = None,
    rate: Annotated[float | None, typer.Option(help="The maximum requests per second.")] = None,
    user: Annotated[
        str | None, typer.Option(help="The only ShapeSeek-User that the key acts for.")
    ] = None,
    any_user: Annotated[
        bool, typer.Option("--any-user", help="Allow any ShapeSeek-User, for a front end.")
    ] = False,
    data: DataOption = None,
) -> None:
    """Print a new key, once. Once a key exists, every request needs one."""
    from shapeseek.core.types import validate_model
    from shapeseek.services.admin.api_keys import ApiKeyRequest, create_key

    new_key = validate_model(
        ApiKeyRequest,
        owner=owner,
        role=role,
        collections=collection or None,
        rate=rate,
        user=user,
        any_user=any_user,
    )
    with open_storage(settings := load_command_settings(data)) as storage:
        id, key = create_key(storage, new_key)
    summary = f"Key {id} for {describe_location(settings)}, with the role {role}."
    typer.echo(f"{summary} It is not shown again:", err=True)
    typer.echo(key)


@app.command("list")
def list_api_keys(as_json: JsonOption = False, data: DataOption = None) -> None:
    """Show every key's id, owner and permissions."""
    from shapeseek.services.admin.api_keys import list_keys

    with open_storage(load_command_settings(data), must_exist=True) as storage:
        keys = list_keys(storage)
    if as_json:
        typer.echo(json.dumps(keys, indent=2))
    else:
        rows = [key | {"collections": ", ".join(key["collections"] or ["all"])} for key in keys]
        fields = (
            "id",
            "owner",
            "role",
            "collections",
            "rate",
            "user",
            "any_user",
            "created",
            "revoked",
        )
        print_table(fields, ([key[field] for field in fields] for key in rows))


@app.command("revoke")
def revoke_api_key(
    id: Annotated[str, typer.Argument(help="The key's id, from `keys list`.")],
    data: DataOption = None,
) -> None:
    """Revoke a key and its signed URLs, within a second on every server."""
    from shapeseek.services.admin.api_keys import revoke_key

    with open_storage(load_command_settings(data), must_exist=True) as storage:
        revoke_key(storage, id)
    typer.echo(f"Revoked key {id}.")
