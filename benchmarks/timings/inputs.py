"""The real files that the cases use, and the small and large inputs that are made from them."""

import csv
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pypdfium2
from PIL import Image

from benchmarks.datasets import Sample, load_dataset
from benchmarks.inspection import Dataset, load_inspection_dataset, perturb_frame

LARGE_IMAGE_SIZE = 4000, 3000
LONG_PDF_PAGE_COUNT = 100
# Scanned and typeset, from three offices, with text pages and drawings.
_LONG_PDF_SOURCES = (
    "US8963494B2", "EP3023867A2", "WO2018222274A1", "USD900995", "USD896318", "USD917010",
    "USD888152",
)  # fmt: skip
_SENSOR_NOISE = 2  # gray levels. An enlarged image alone would decode faster than a camera's
_QUERY_COUNT = 8


class Split(NamedTuple):
    indexed: list[Sample]
    queries: list[Sample]


class Pdf(NamedTuple):
    path: Path
    drawing_page_numbers: tuple[int, ...]


class Inputs:
    """Files are created in `output_directory` on first use."""

    def __init__(self, data_directory: Path, output_directory: Path) -> None:
        self._data_directory = data_directory
        self._output_directory = output_directory

    def load_split(self, name: str, image_count: int) -> Split:
        """Both parts are spread evenly over the dataset, and have no image in common."""
        samples = load_dataset(name, self._data_directory)
        queries = samples[1 :: len(samples) // _QUERY_COUNT][:_QUERY_COUNT]
        others = [sample for sample in samples if sample not in queries]
        return Split(others[:: max(len(others) // image_count, 1)][:image_count], queries)

    @cached_property
    def frames(self) -> Dataset:
        return load_inspection_dataset(self._data_directory / "inspection/transistor", None)

    @cached_property
    def test_frames(self) -> list[Path]:
        """Good and defective ones in turn."""
        pairs = zip(self.frames.good_frames, self.frames.defective_frames, strict=False)
        return [path for pair in pairs for path in pair][:_QUERY_COUNT]

    def create_good_frames(self, count: int, size: tuple[int, int] | None = None) -> list[Sample]:
        """Past the dataset's count, its frames recur with other shifts, exposures and noise."""
        references = self.frames.references
        paths = references[:count]
        for index in range(len(paths), count):
            paths.append(self._output_directory / f"good-{index}.jpg")
            paths[-1].write_bytes(perturb_frame(references[index % len(references)], index))
        paths = self.resize_images(paths, size) if size else paths
        return [Sample(image_path=path, label="good", source=path.stem) for path in paths]

    def resize_images(self, paths: Sequence[Path], size: tuple[int, int]) -> list[Path]:
        """Return JPEG files of `size`, as a camera or scanner would give."""
        results = []
        for index, path in enumerate(paths):
            name = f"{path.parent.name}-{path.stem}-{size[0]}.jpg"
            results.append(self._output_directory / name)
            if not results[-1].exists():
                pixels = np.asarray(Image.open(path).convert("RGB").resize(size))
                noise = np.random.default_rng(index).integers(
                    -_SENSOR_NOISE, _SENSOR_NOISE + 1, (*pixels.shape[:2], 1), np.int16
                )
                noisy_pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
                Image.fromarray(noisy_pixels).save(results[-1], quality=90)
        return results

    def get_patent_pdf(self, number: str) -> Pdf:
        path = self._data_directory / "documents" / f"{number}.pdf"
        return Pdf(
            path, tuple(sorted(page for source, page in self._drawing_pages if source == number))
        )

    def extract_page(self, number: str, page_number: int) -> Pdf:
        return self._assemble_pdf(f"{number}-{page_number}.pdf", [(number, page_number)])

    @cached_property
    def long_pdf(self) -> Pdf:
        pages = [
            (number, index + 1)
            for number in _LONG_PDF_SOURCES
            for index in range(len(pypdfium2.PdfDocument(self.get_patent_pdf(number).path)))
        ]
        return self._assemble_pdf("long.pdf", pages[:LONG_PDF_PAGE_COUNT])

    @cached_property
    def _drawing_pages(self) -> set[tuple[str, int]]:
        path = self._data_directory / "documents/drawing-pages.csv"
        with path.open(encoding="utf-8", newline="") as file:
            return {(Path(row["file"]).stem, int(row["page"])) for row in csv.DictReader(file)}

    def _assemble_pdf(self, name: str, pages: Sequence[tuple[str, int]]) -> Pdf:
        pdf = pypdfium2.PdfDocument.new()
        for number in dict.fromkeys(number for number, _ in pages):
            indexes = [page_number - 1 for source, page_number in pages if source == number]
            pdf.import_pages(pypdfium2.PdfDocument(self.get_patent_pdf(number).path), indexes)
        pdf.save(self._output_directory / name)
        numbers = (number for number, page in enumerate(pages, 1) if page in self._drawing_pages)
        return Pdf(self._output_directory / name, tuple(numbers))
