"""A COCO JSON document. Its lists are spooled to files, so memory does not grow with them."""

import tempfile
from collections.abc import Iterator, Sequence
from typing import Self

from shapeseek.core.types import encode_json
from shapeseek.extraction.region_shapes import PageShapes
from shapeseek.storage.repositories.images import ImageRecord
from shapeseek.storage.repositories.regions import RegionRecord

_CHUNK_BYTES = 2**20


class _SpooledList:
    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(_CHUNK_BYTES)  # noqa: SIM115
        self._count = 0

    def append_item(self, fields: dict[str, object]) -> int:
        """Add an object with the next `id`, and return that."""
        self.file.write(b",\n" if self._count else b"\n")
        self._count += 1
        self.file.write(encode_json({"id": self._count, **fields}))
        return self._count

    def generate_chunks(self) -> Iterator[bytes]:
        self.file.seek(0)
        while chunk := self.file.read(_CHUNK_BYTES):
            yield chunk


class CocoDocument:
    def __init__(self) -> None:
        self._images = _SpooledList()
        self._annotations = _SpooledList()
        self._category_ids: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._images.file.close()
        self._annotations.file.close()

    def add_page(
        self,
        file_name: str,
        image: ImageRecord,
        regions: Sequence[RegionRecord],
        page: PageShapes,
    ) -> None:
        """An unlabeled region gets the category "", which imports as no label."""
        image_id = self._images.append_item(
            {
                "file_name": file_name,
                "width": page.box.width,
                "height": page.box.height,
                "shapeseek_id": image.id,
                "document": image.document,
                "metadata": (image.document_metadata or {}) | image.metadata,
            }
        )
        size = [page.box.height, page.box.width]
        for region, shape in zip(regions, page.shapes, strict=True):
            next_id = len(self._category_ids) + 1
            self._annotations.append_item(
                {
                    "image_id": image_id,
                    "category_id": self._category_ids.setdefault(region.label or "", next_id),
                    "bbox": region.box,
                    "area": shape.area,
                    "segmentation": {"size": size, "counts": shape.counts},
                    "iscrowd": 0,
                }
            )

    def generate_chunks(self) -> Iterator[bytes]:
        categories = [{"id": id, "name": name} for name, id in self._category_ids.items()]
        yield b'{"info":{},"licenses":[],"categories":' + encode_json(categories) + b',"images":['
        yield from self._images.generate_chunks()
        yield b'],"annotations":['
        yield from self._annotations.generate_chunks()
        yield b"]}\n"
