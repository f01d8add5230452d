"""The options of an import, shared by the command line and the HTTP API."""

from typing import Literal

from pydantic import Field

from shapeseek.core.types import Profile, RequestModel

DateOrder = Literal["dmy", "mdy"]
DecimalSeparator = Literal["point", "comma"]
Format = Literal[
    "images", "directories", "masks", "manifest", "coco", "labelme", "yolo", "voc", "cvat", "uspto"
]


class ImportOptions(RequestModel):
    profile: Profile | None = None
    """Profile of a new collection. By default it is inferred from the files."""
    neural: bool | None = None
    """Whether a new collection has the neural descriptor. By default its profile decides."""
    format: Format | None = None
    """Read only this format, instead of detecting the format of each file."""
    dry_run: bool = False
    """Report what would be imported. Nothing is stored, and no collection is created."""
    prefix: str = Field(default="", max_length=200)
    """Prepended to each image id, to distinguish batches that use the same file names."""
    replace: bool = False
    """Replace the images whose files have changed."""
    pieces: bool = False
    """Create one region per connected component of a mask."""
    split: bool = True
    """Segment each drawing sheet into figures."""
    mask_background: Literal["black", "white"] | None = None
    """The background color of masks, instead of inferring it."""
    dates: DateOrder | None = None
    """The order of day and month in a table whose dates are ambiguous."""
    decimal: DecimalSeparator | None = None
    """The decimal separator in a table whose numbers are ambiguous, such as 1.200."""
    entry: str | None = None
    """Import only what this manifest or annotation file in the archive lists."""
