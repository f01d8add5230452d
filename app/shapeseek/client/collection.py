"""The operations on one collection."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal, Unpack, cast

from shapeseek.client.batch_upload import Item, upload_items
from shapeseek.client.connection import Connection
from shapeseek.client.forms import Example, build_form_parts, build_query_parts, encode_json
from shapeseek.client.image_encoding import ImageSource
from shapeseek.client.inspection import InspectionOperations
from shapeseek.client.jobs import Job, ProgressCallback, generate_poll_intervals
from shapeseek.client.options import Filter, RankingOptions, SearchOptions
from shapeseek.client.paging import iterate_rows
from shapeseek.client.search_results import Hits, fetch_thumbnail
from shapeseek.client.urls import quote_path_segment
from shapeseek.core.errors import InvalidInputError, ShapeSeekError
from shapeseek.replies import CollectionView, ImageView, Place, RegionView, Verdict
from shapeseek.replies.documents import DocumentView

type StoredIds = str | Example | Sequence[str | Example]  # of images, regions or documents
AnalysisKind = Literal[
    "duplicates", "doubts", "clusters", "novelties", "maps", "evaluations", "tunings"
]
_RELABEL_BATCH_SIZE = 10_000  # the server's limit for one request


class Collection(InspectionOperations):
    """One collection. `Client.collection` and `Client.create_collection` return it."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self.name = name
        self._path = f"/v1/collections/{quote_path_segment(name)}"

    def info(self) -> CollectionView:
        """The collection's settings and counts. `pending` counts its queued background work."""
        return cast(CollectionView, self._call("GET"))

    def change(self, settings: Mapping[str, Any]) -> CollectionView:
        """Change the given settings, as in {"frozen": True}, and return `info`."""
        return cast(CollectionView, self._call("PATCH", json=dict(settings), is_idempotent=True))

    def settle(self, timeout_seconds: float = 3600) -> CollectionView:
        """Wait until training and indexing have caught up, and return `info`.

        Raises TimeoutError after `timeout_seconds`.
        """
        deadline = time.monotonic() + timeout_seconds
        poll_intervals = generate_poll_intervals()
        while (info := self.info())["pending"]:
            if error := info.get("error"):
                message = f"Background work on collection {self.name!r} failed."
                raise ShapeSeekError("job-ended", message, str(error))
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name!r} has pending work after {timeout_seconds} s.")
            time.sleep(next(poll_intervals))
        return info

    def delete(self) -> None:
        """Delete the collection with its documents, images and files."""
        self._call("DELETE")

    def add(
        self,
        image: ImageSource,
        *,
        mask: ImageSource | None = None,
        id: str | None = None,
        document: str | None = None,
        label: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        pages: Sequence[int] | None = None,
        box: Sequence[float] | None = None,
        mask_background: Literal["black", "white"] | None = None,
        replace: bool = False,
    ) -> ImageView:
        """Store an image or PDF. Adding stored content again only applies the given fields.

        Args:
            image: A path, a file's bytes or a NumPy array.
            mask: An image of the same size that selects the foreground.
            id: The image's id. By default it is derived from the content.
            document: The id of the patent or part that the image belongs to.
            label: The class of the image's regions.
            metadata: JSON fields, for filters.
            pages: Only these page numbers, from 1.
            box: Only this rectangle, as x, y, width, height.
            mask_background: The mask's background color. By default it is inferred.
            replace: Allow new content for an existing `id`.
        """
        fields = {"image": image, "mask": mask, "document": document, "label": label}
        form = build_form_parts(fields | {"metadata": metadata, "pages": pages, "box": box})
        form += build_form_parts({"mask_background": mask_background})
        if replace and id:
            stored_image = self._call(
                "PUT", f"/images/{quote_path_segment(id)}", files=form, is_idempotent=True
            )
        else:
            stored_image = self._call(
                "POST", "/images", files=form + build_form_parts({"id": id}), is_idempotent=True
            )
        return cast(ImageView, stored_image)

    def add_many(
        self,
        items: Iterable[ImageSource | Item],
        *,
        threads: int = 4,
        progress: ProgressCallback | None = None,
        replace: bool = False,
    ) -> list[ImageView]:
        """Add `items` on `threads` threads, and return the images in the same order.

        `progress(done, total)` is called after each item, and `replace` is as in `add`. Invalid
        items raise one `PartlyAddedError`, after the others are stored.
        """
        if isinstance(items, str | PathLike):
            hint = 'List the files, as with Path(directory).glob("*.png").'
            raise InvalidInputError("no-pictures", f"`items` is one path, {str(items)!r}.", hint)
        return upload_items(
            lambda item: self.add(**vars(item), replace=replace), items, threads, progress
        )

    def import_archive(
        self, archive: str | PathLike[str] | IO[bytes], options: Mapping[str, Any] | None = None
    ) -> Job:
        """Start importing a zip or tar file, with the `options` of POST .../imports.

        A missing collection is created.
        """
        if isinstance(archive, str | PathLike):
            with Path(archive).open("rb") as file:
                return self.import_archive(file, options)
        if options and options.get("dry_run"):
            message = "`import_archive` returns a job, and `dry_run` starts none."
            raise InvalidInputError("invalid-request", message, "Run `shapeseek import --dry-run`.")
        form = [*build_form_parts(options or {}), ("archive", ("archive", archive))]
        return Job(self._connection, self._call("POST", "/imports", files=form))

    def image(self, id: str) -> ImageView:
        """The stored image `id`, with its regions."""
        return cast(ImageView, self._call("GET", f"/images/{quote_path_segment(id)}"))

    def images(self, filter: Filter = None) -> Iterator[ImageView]:
        """Every image that passes `filter`, oldest first."""
        return self._iterate_rows("images", filter)

    def regions(self, filter: Filter = None) -> Iterator[RegionView]:
        """Every region that passes `filter`."""
        return self._iterate_rows("regions", filter)

    def _iterate_rows(self, resource: str, filter: Filter) -> Iterator[Any]:
        text = filter if filter is None or isinstance(filter, str) else encode_json(filter)
        return iterate_rows(self._connection, f"{self._path}/{resource}", resource, filter=text)

    def delete_image(self, id: str) -> None:
        """Delete an image with its regions and files."""
        self._call("DELETE", f"/images/{quote_path_segment(id)}")

    def document(self, id: str) -> DocumentView:
        """The stored document `id`, with its metadata, their sources, and its citation links."""
        return cast(DocumentView, self._call("GET", f"/documents/{quote_path_segment(id)}"))

    def documents(self, number: str | None = None) -> Iterator[DocumentView]:
        """Every document, or those with the patent `number`, spelled as in "D907,292"."""
        return iterate_rows(self._connection, f"{self._path}/documents", "documents", number=number)

    def read_front_pages(self, *, reread: bool = False) -> Job:
        """Start filling in the metadata of stored patent PDFs. `reread` includes those read."""
        return Job(self._connection, self._call("POST", "/front-pages", params={"reread": reread}))

    def put_document(self, id: str, metadata: Mapping[str, Any]) -> None:
        """Create a document, or replace its metadata. Its images inherit it."""
        body = {"metadata": json.loads(encode_json(metadata))}
        self._call("PUT", f"/documents/{quote_path_segment(id)}", json=body, is_idempotent=True)

    def delete_document(self, id: str) -> None:
        """Delete a document and its images."""
        self._call("DELETE", f"/documents/{quote_path_segment(id)}")

    def relabel(self, regions: Sequence[str], label: str | None) -> None:
        """Set the `label` of the regions with these ids. None removes it."""
        for batch in batched(regions, _RELABEL_BATCH_SIZE):
            change = {"ids": batch, "label": label}
            self._call("PATCH", "/regions", json=change, is_idempotent=True)

    def thumbnail(self, hit: Place, size: int = 320) -> bytes:
        """A PNG of the hit's box, with at most `size` pixels on its longer side."""
        return fetch_thumbnail(self._connection, self._path, hit, size)

    def search(
        self,
        *images: ImageSource | Example,
        like: StoredIds = (),
        unlike: StoredIds = (),
        mask: ImageSource | None = None,
        page: int | None = None,
        box: Sequence[float] | None = None,
        polygon: Sequence[float] | None = None,
        rle: Mapping[str, Any] | None = None,
        **options: Unpack[SearchOptions],
    ) -> Hits:
        """Search by `images` and by the stored ids in `like`; `unlike` is negative feedback.

        `mask`, `page`, `box`, `polygon` and `rle` restrict the first input, as in an `Example`.
        `options` are the other fields of POST .../search, such as `text`: a description in words.
        """
        inputs = {"image": images, "like": like, "unlike": unlike}
        restrictions = {"mask": mask, "page": page, "box": box, "polygon": polygon, "rle": rle}
        form = build_query_parts(inputs, restrictions) + build_form_parts(options)
        response = self._call(
            "POST",
            "/search",
            files=form + build_form_parts({"with_receipt": True}),
            is_idempotent=True,
        )
        return Hits(self._connection, self._path, form, response)

    def classify(
        self,
        image: ImageSource,
        *,
        mask: ImageSource | None = None,
        box: Sequence[float] | None = None,
        store: bool = False,
        document: str | None = None,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        heatmap: bool = False,
        **options: Unpack[RankingOptions],
    ) -> Verdict:
        """Classify the defects in `image`, or in the part that `mask` or `box` selects.

        With `store`, the image is stored unlabeled under `document`, with `id` and `metadata`, for
        review. `heatmap` adds the anomaly scores as a PNG. `options` are the other fields of
        POST .../classify.
        """
        fields = {"image": image, "mask": mask, "box": box, "store": store, "document": document}
        trace_fields = {"id": id, "metadata": metadata}
        form = build_form_parts({**fields, **trace_fields, "heatmap": heatmap or None, **options})
        return cast(Verdict, self._call("POST", "/classify", files=form, is_idempotent=not store))

    def start(self, kind: AnalysisKind, options: Mapping[str, Any] | None = None) -> Job:
        """Start an analysis, evaluation or tuning job, with the `options` of its route."""
        argument_name = "json" if kind in ("evaluations", "tunings") else "params"
        started = self._call("POST", f"/{kind}", **{argument_name: dict(options or {})})
        return Job(self._connection, started)
