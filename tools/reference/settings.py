"""The reference of the environment variables."""

from collections.abc import Iterator
from pathlib import Path

from shapeseek.core.settings import Settings
from tools.reference.markdown import format_table, format_value


def generate_blocks() -> Iterator[str]:
    yield "# Settings reference"
    yield (
        "Each setting is an environment variable. `--data`, `--host` and `--port` override theirs. "
        "The client and `--url` also read `SHAPESEEK_URL`. Sizes are in bytes."
    )
    rows = []
    for name, field in sorted(Settings.model_fields.items()):
        # A computed default depends on the machine, so only the description states it.
        default = None if field.default_factory or field.default == [] else field.default
        if isinstance(default, Path):
            default = default.as_posix()
        rows.append([f"`SHAPESEEK_{name.upper()}`", format_value(default), field.description or ""])
    yield format_table(["Variable", "Default", "Description"], rows)
