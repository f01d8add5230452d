"""Input limits. Each is checked before the memory that it bounds is allocated."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from shapeseek.core.errors import TooLargeError

type LimitName = Literal[
    "max_bytes",
    "max_pixels",
    "max_pages",
    "max_regions",
    "max_archive_bytes",
    "max_archive_files",
    "max_saved_bytes",
    "max_expansion",
]


class Limits(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    max_bytes: int = Field(default=256 * 2**20, gt=0)
    """The maximum size of a request or file; concurrent uploads use up to 4 times this memory."""
    max_pixels: int = Field(default=200_000_000, gt=0)
    """The maximum number of pixels in one page."""
    max_pages: int = Field(default=2000, gt=0)
    """The maximum number of pages in one file."""
    max_regions: int = Field(default=1000, gt=0)
    """The maximum number of regions on one page."""
    max_archive_bytes: int = Field(default=16 * 2**30, gt=0)
    """The maximum size of an archive, compressed or uncompressed."""
    max_archive_files: int = Field(default=1_000_000, gt=0)
    """The maximum number of files in an archive."""
    max_saved_bytes: int = Field(default=16 * 2**30, gt=0)
    """The maximum total size of one owner's saved searches."""
    max_expansion: int = Field(default=1000, gt=0)
    """The maximum ratio of uncompressed to compressed size, for archives above 64 MiB."""

    def check(self, limit_name: LimitName, amount: float, message_template: str) -> None:
        """Raise if `amount` exceeds the limit. `message_template` has {} for the amount."""
        limit = getattr(self, limit_name)
        if amount > limit:
            raise TooLargeError(
                "too-large",
                f"{message_template.format(f'{amount:,.0f}')}, past the limit of {limit:,}.",
                f"Send less, or raise SHAPESEEK_{limit_name.upper()}.",
            )

    def check_bytes(self, byte_count: int) -> None:
        self.check("max_bytes", byte_count, "The upload has {} bytes")

    def check_pixels(self, width: float, height: float) -> None:
        self.check("max_pixels", width * height, "A page has {} pixels")

    def check_pages(self, page_count: int) -> None:
        self.check("max_pages", page_count, "The file has {} pages")

    def check_regions(self, region_count: int) -> None:
        self.check("max_regions", region_count, "A page has {} regions")
