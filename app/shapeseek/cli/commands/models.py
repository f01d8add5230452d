"""`shapeseek models`."""

from typing import TYPE_CHECKING, Annotated, get_args

import typer

from shapeseek.cli.context import load_command_settings
from shapeseek.cli.output import escape_for_terminal, print_table
from shapeseek.core.errors import ModelUnavailableError
from shapeseek.core.profile import Profile

if TYPE_CHECKING:
    from shapeseek.inference.model_store import PretrainedModel

app = typer.Typer(
    help="Download and list the pretrained models.", no_args_is_help=True, rich_markup_mode=None
)


def _group_profiles_by_model() -> dict[str, list[str]]:
    from shapeseek.profiles.profile_config import get_profile_config

    custom_name = load_command_settings(None).neural_model
    profiles_by_model: dict[str, list[str]] = {}
    for profile in get_args(Profile):
        name = custom_name or get_profile_config(profile).neural_model
        profiles_by_model.setdefault(name, []).append(profile)
    return profiles_by_model


def _open_model(name: str) -> PretrainedModel:
    from shapeseek.inference.model_store import PretrainedModel

    return PretrainedModel(name, thread_count=1)


@app.command("download")
def download_models(
    name: Annotated[
        str | None,
        typer.Argument(help="A Hugging Face Hub name or a directory. By default, every profile's."),
    ] = None,
) -> None:
    """Download and convert models ahead of their first use.

    The exit status is 1 if one could not be installed.
    """
    is_success = True
    for model in map(_open_model, [name] if name else _group_profiles_by_model()):
        if model.find_directory() is None:
            typer.echo(f"Downloading and converting {escape_for_terminal(model.name)}.", err=True)
        try:
            typer.echo(escape_for_terminal(f"{model.name} is installed in {model.install()}."))
        except ModelUnavailableError as error:
            typer.echo(f"shapeseek: {escape_for_terminal(error.cause)}", err=True)
            is_success = False
        finally:
            model.close()
    if not is_success:
        hint = "Check the name and the network, or copy HF_HOME from a host that has the model."
        typer.echo(hint, err=True)
        raise typer.Exit(1)


@app.command("list")
def list_models() -> None:
    """List each profile's model, and where it is installed."""
    rows = [
        [name, ", ".join(profiles), _open_model(name).find_directory() or "not installed"]
        for name, profiles in _group_profiles_by_model().items()
    ]
    print_table(["model", "profiles", "directory"], rows)
