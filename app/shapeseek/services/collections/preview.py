"""An upload's pages and the regions that segmentation gives, without storing anything."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from shapeseek.core.errors import InvalidInputError, TooLargeError
from shapeseek.core.types import CollectionName, Profile, RequestModel
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.previews import Preview, RenderedPage, render_segmented_page
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.service_context import ServiceContext

MAX_PREVIEW_PAGES = 32  # in one response
_MAX_TOTAL_PIXELS = 2**26  # in one response, with each page counted as a square
_PAGE_RANGE_PATTERN = re.compile(r" *([0-9]{1,7}) *(?:- *([0-9]{1,7}) *)?")


def _parse_page_numbers(text: object) -> list[int]:
    """Parse page numbers and ranges, separated by commas.

    >>> _parse_page_numbers("7, 2-4,3")
    [2, 3, 4, 7]
    """
    numbers: set[int] = set()
    for part in text.split(",") if isinstance(text, str) else [""]:
        match = _PAGE_RANGE_PATTERN.fullmatch(part)
        first, last = map(int, match.groups(default=match[1])) if match else (0, 0)
        if not 1 <= first <= last:
            raise ValueError("must be pages from 1, or ranges of them, as in 2,5-7")
        numbers.update(range(first, last + 1)[: MAX_PREVIEW_PAGES + 1])
        if len(numbers) > MAX_PREVIEW_PAGES:
            raise ValueError(f"names more than {MAX_PREVIEW_PAGES} pages")
    return sorted(numbers)


class PreviewOptions(RequestModel):
    collection: CollectionName | None = None
    """Segment as this collection would."""
    profile: Profile | None = None
    """The profile to use instead of a collection's. The default is `drawings`."""
    pages: Annotated[
        list[int], BeforeValidator(_parse_page_numbers, json_schema_input_type=str)
    ] = Field(default="1-8", validate_default=True)
    """Page numbers and ranges, as in 2,5-7. Pages past the end of the file are omitted."""
    size: int = Field(default=1024, ge=16, le=4096)
    """The maximum length of a page image's longer side, in pixels."""


def create_preview(service: ServiceContext, source: ImageInput, options: PreviewOptions) -> Preview:
    if options.collection and options.profile:
        message = f"`profile` is {options.profile!r}, but `collection` determines the profile."
        hint = "Give `collection` or `profile`, not both."
        raise InvalidInputError("invalid-request", message, hint)
    if options.collection:
        profile = service.get_collection(options.collection).profile
    else:
        profile = options.profile or "drawings"
    return render_page_previews(service, source, profile, options.pages, options.size)


def render_page_previews(
    service: ServiceContext,
    source: ImageInput,
    profile: Profile,
    page_numbers: Sequence[int],
    max_side: int,
) -> Preview:
    config = get_profile_config(profile).imaging

    def render_page(page_number: int) -> RenderedPage:
        return service.workers.run(
            service.settings.page_seconds,
            render_segmented_page,
            source.data,
            source.mask,
            source.segmentation,
            config,
            service.extractor.limits,
            page_number,
            max_side,
            stage="show-page",
        )

    first = render_page(page_numbers[0])  # which also gives the page count
    remaining_numbers = [number for number in page_numbers[1:] if number <= first.page_count]
    max_page_count = _MAX_TOTAL_PIXELS // max_side**2
    if len(remaining_numbers) + 1 > max_page_count:
        message = f"With `size` {max_side}, a preview holds at most {max_page_count} pages."
        raise TooLargeError("too-large", message, "Request fewer `pages` at a time.")
    rendered_pages = [first, *service.workers.map_concurrently(render_page, remaining_numbers)]
    return {
        "pages": first.page_count,
        "media_type": first.media_type,
        "profile": profile,
        "shown": [rendered.page for rendered in rendered_pages],
    }
