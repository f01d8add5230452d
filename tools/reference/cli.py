"""The reference of the commands and their options."""

import inspect
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from shapeseek.cli.main import app
from tools.reference.markdown import format_table, format_value


def generate_blocks() -> Iterator[str]:
    yield "# Command-line reference"
    yield (
        "See also [which data a command uses](../installation.md#data-directory-and-server) and "
        "[exit statuses](../troubleshooting.md#exit-statuses). "
        "`shapeseek --version` prints the version."
    )
    yield from _generate_command_blocks("shapeseek", typer.main.get_command(app))


def _generate_command_blocks(name: str, command: TyperCommand | TyperGroup) -> Iterator[str]:
    if isinstance(command, TyperGroup):
        for subcommand_name, subcommand in sorted(command.commands.items()):
            yield from _generate_command_blocks(f"{name} {subcommand_name}", subcommand)
        return
    yield f"## {name}"
    yield inspect.cleandoc(command.help or "")
    rows = [_build_row(parameter) for parameter in command.params if not parameter.hidden]
    yield format_table(["Argument or option", "Default", "Description"], rows)


def _build_row(parameter: TyperArgument | TyperOption) -> list[str]:
    if isinstance(parameter, TyperArgument):
        names = [parameter.metavar or parameter.name.upper()]
    else:
        names = [*parameter.opts, *parameter.secondary_opts]
    description = parameter.help or ""
    annotation = parameter.type_descriptor.annotation
    if get_origin(annotation) is Literal:
        description += f" One of {', '.join(map(format_value, get_args(annotation)))}."
    default = "required" if parameter.required else format_value(parameter.default)
    return [", ".join(map(format_value, names)), default, description]
