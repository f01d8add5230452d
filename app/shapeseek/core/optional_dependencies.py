"""Libraries that only some installations need."""

from collections.abc import Iterator
from contextlib import contextmanager

from shapeseek.core.errors import InvalidInputError


def make_missing_dependency_error(
    library: str | None, extra: str, purpose: str
) -> InvalidInputError:
    message = f"{purpose} needs the library {library}, which is not installed."
    # The project is not on PyPI, where its name could resolve to someone else's package.
    hint = f"In the ShapeSeek source directory, run: pip install '.[{extra}]'"
    return InvalidInputError("extra-needed", message, hint)


@contextmanager
def require_cluster_extra(setting: str) -> Iterator[None]:
    """Translate a failed import in the block into an error that names `setting` and the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise make_missing_dependency_error(error.name, "cluster", setting) from None
