"""Exporting a saved search as one printable HTML page, with inline images and no script."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files as package_files

from shapeseek.core.errors import NotFoundError
from shapeseek.core.templates import create_template_environment
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.box import Box
from shapeseek.imaging.previews import PreviewPage, encode_data_url
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.replies import describe_confirmation
from shapeseek.replies.search import describe_location, describe_prior_art
from shapeseek.services.collections.image_files import render_stored_thumbnail
from shapeseek.services.collections.preview import render_page_previews
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.exports.csv_cells import format_value
from shapeseek.services.saved_searches.descriptions import (
    describe_filter,
    describe_pair,
    describe_sheet,
)
from shapeseek.services.saved_searches.serializers import (
    SavedRegion,
    SavedSearch,
    merge_judgments,
    read_query_file,
)
from shapeseek.services.search.options import SearchOptions

# Each thumbnail and query page is decoded, and makes the report larger.
_MAX_THUMBNAILS = 200
_MAX_QUERY_PAGES = 24
# In pixels. Both are about 200 dpi in print.
_THUMBNAIL_SIZE = 480
_QUERY_PAGE_SIZE = 720

_STYLE = package_files(__package__).joinpath("templates/report.css").read_text("utf-8")
_STYLE_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; img-src data:; style-src 'sha256-{_STYLE_DIGEST}'; "
    "base-uri 'none'; form-action 'none'"
)


def _format_time(iso_timestamp: str) -> str:
    return f"{iso_timestamp[:10]} {iso_timestamp[11:19]} UTC"


_TEMPLATES = create_template_environment(
    __package__, {"format_value": format_value, "format_time": _format_time}
)


def _render_query_pages(
    service: ServiceContext, saved: SavedSearch, example_index: int, page_numbers: Sequence[int]
) -> list[PreviewPage]:
    """Render pages of an uploaded example, with the regions that the search used."""
    example = saved["examples"][example_index]
    data = read_query_file(service, saved["id"], example_index, mask=False)
    mask = None
    if example["has_mask"]:
        mask = read_query_file(service, saved["id"], example_index, mask=True)
    annotation = {"polygon": example["polygon"], "rle": example["rle"]}
    annotations = [annotation] if any(annotation.values()) else None
    options = SegmentationOptions.model_validate({"box": example["box"], "outlines": annotations})
    source = ImageInput(data, mask, options)
    preview = render_page_previews(
        service, source, saved["profile"], page_numbers, _QUERY_PAGE_SIZE
    )
    return preview["shown"]


def _add_thumbnails(service: ServiceContext, name: str, regions: Sequence[SavedRegion]) -> None:
    """Set `thumbnail_url` on the first `_MAX_THUMBNAILS` of `regions` that still exist."""

    def add_thumbnail(region: SavedRegion) -> None:
        try:
            thumbnail = render_stored_thumbnail(
                service, name, region["id"], region["page"], Box(*region["box"]), _THUMBNAIL_SIZE
            )
        except NotFoundError:  # deleted concurrently
            region["gone"] = True
        else:
            region["thumbnail_url"] = encode_data_url(thumbnail.png)

    existing_regions = [region for region in regions if not region["gone"]]
    service.workers.map_concurrently(add_thumbnail, existing_regions[:_MAX_THUMBNAILS])


def render_html_report(service: ServiceContext, saved: SavedSearch) -> str:
    stored_examples = [example["stored"] for example in saved["examples"] if "stored" in example]
    upload_count = len(saved["examples"]) - len(stored_examples)
    max_pages_per_upload = max(_MAX_QUERY_PAGES // max(upload_count, 1), 1)
    examples = []
    for index, example in enumerate(saved["examples"]):
        rendered_pages = []
        if "stored" not in example:
            page_numbers = example["pages"][:max_pages_per_upload]
            rendered_pages = _render_query_pages(service, saved, index, page_numbers)
        examples.append({**example, "rendered_pages": rendered_pages})
    rows = merge_judgments(saved)
    relevant_first = sorted(rows, key=lambda row: not row["relevant"])
    _add_thumbnails(service, saved["collection"], stored_examples + relevant_first)
    defaults = SearchOptions().model_dump(
        mode="json", exclude={"k", "group_by", "filter", "text", "facets"}
    )
    changed_options = {
        name: value
        for name, value in saved["options"].items()
        if name in defaults and value != defaults[name]
    }
    return _TEMPLATES.get_template("report.html").render(
        {**saved, "examples": examples},
        describe_confirmation=describe_confirmation,
        describe_prior_art=describe_prior_art,
        describe_filter=describe_filter,
        describe_location=describe_location,
        describe_pair=describe_pair,
        describe_sheet=describe_sheet,
        rows=rows,
        authors=[name for name in (saved["user"], saved["owner"]) if name not in ("", "default")],
        changed_options=changed_options,
        style=_STYLE,
        policy=CONTENT_SECURITY_POLICY,
    )
