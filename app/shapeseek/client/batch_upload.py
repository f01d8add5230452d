"""Uploading many images concurrently."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from operator import length_hint
from typing import Any, Literal

from shapeseek.client.connection import ApiError
from shapeseek.client.image_encoding import ImageSource
from shapeseek.client.jobs import ProgressCallback
from shapeseek.core.errors import InvalidInputError, ShapeSeekError
from shapeseek.replies import ImageView

_PER_ITEM_STATUS_CODES = 409, 413, 415, 422  # any other error would recur for the next image
_QUEUED_ITEMS_PER_THREAD = 4  # so that one long PDF does not stall the other uploads


@dataclass(frozen=True)
class Item:
    """An image to add, with the arguments of `Collection.add`."""

    image: ImageSource
    _: KW_ONLY
    mask: ImageSource | None = None
    id: str | None = None
    document: str | None = None
    label: str | None = None
    metadata: Mapping[str, Any] | None = None
    pages: Sequence[int] | None = None
    box: Sequence[float] | None = None
    mask_background: Literal["black", "white"] | None = None


class PartlyAddedError(ShapeSeekError):
    """Some items failed. `failures` maps their indexes to errors; `images` were stored."""

    images: list[ImageView]
    failures: dict[int, Exception]


def upload_items(
    add_item: Callable[[Item], ImageView],
    items: Iterable[ImageSource | Item],
    thread_count: int,
    progress: ProgressCallback | None,
) -> list[ImageView]:
    total = length_hint(items)
    pending_uploads = deque[Future[ImageView]]()
    images: list[ImageView] = []
    failures: dict[int, Exception] = {}

    def collect_oldest_result() -> None:
        try:
            images.append(pending_uploads.popleft().result())
        except (OSError, InvalidInputError, ApiError) as error:
            if isinstance(error, ApiError) and error.status not in _PER_ITEM_STATUS_CODES:
                raise
            failures[len(images) + len(failures)] = error
        if progress:
            progress(len(images) + len(failures), total)

    executor = ThreadPoolExecutor(thread_count)
    try:
        for item in items:
            pending_uploads.append(
                executor.submit(add_item, item if isinstance(item, Item) else Item(item))
            )
            if len(pending_uploads) >= _QUEUED_ITEMS_PER_THREAD * thread_count:
                collect_oldest_result()
        while pending_uploads:
            collect_oldest_result()
    finally:
        executor.shutdown(cancel_futures=True)
    if failures:
        index, first_error = next(iter(failures.items()))
        message = f"{len(images):,} were added and {len(failures):,} failed. "
        message += f"Item {index}: {first_error}"
        batch_error = PartlyAddedError(
            "partly-added", message, "`failures` holds each item's error."
        )
        batch_error.images = images
        batch_error.failures = failures
        raise batch_error
    return images
