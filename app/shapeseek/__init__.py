"""Search patent drawings, surface defects and silhouettes by example."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shapeseek.features import compute_descriptor

__all__ = ["compute_descriptor"]


def __getattr__(name: str) -> object:
    """Import `compute_descriptor` on first use: it needs Numba, which the client must not load."""
    if name != "compute_descriptor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shapeseek.features import compute_descriptor

    return compute_descriptor
