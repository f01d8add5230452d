"""The reference is generated from help texts and docstrings, so none may be missing."""

import inspect

import pytest
import typer

from shapeseek.api.forms.search import SearchForm
from shapeseek.cli.main import app
from shapeseek.client import Client, Collection, Hits, Job, SavedSearch


def iterate_commands(group):
    for command in group.commands.values():
        yield from iterate_commands(command) if hasattr(command, "commands") else [command]


COMMANDS = {command.name: command for command in iterate_commands(typer.main.get_command(app))}


@pytest.mark.parametrize("name", COMMANDS)
def test_command_and_its_parameters_have_help(name):
    assert COMMANDS[name].help
    assert [parameter.name for parameter in COMMANDS[name].params if not parameter.help] == []


def test_search_command_has_every_form_field():
    names = {parameter.name for parameter in COMMANDS["search"].params}
    assert SearchForm.model_fields.keys() - names == {"image"}  # the FILE argument


@pytest.mark.parametrize("client_class", [Client, Collection, Hits, Job, SavedSearch])
def test_client_class_public_methods_have_docstrings(client_class):
    methods = inspect.getmembers(client_class, inspect.isfunction)
    assert [name for name, method in methods if name[0] != "_" and not method.__doc__] == []
