"""The real datasets that the benchmarks read. docs/benchmarks.md describes their layout."""

import csv
import os
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Sample:
    image_path: Path
    mask_path: Path | None = None
    label: str = ""
    source: str  # images with the same source are near-duplicates, such as views of one part

    def read_files(self) -> dict[str, bytes]:
        """Return the `image` and `mask` parts of a multipart request."""
        paths = {"image": self.image_path, "mask": self.mask_path}
        return {field: path.read_bytes() for field, path in paths.items() if path}


def get_data_directory() -> Path:
    if "SHAPESEEK_TEST_DATA" not in os.environ:
        sys.exit("SHAPESEEK_TEST_DATA is not set. Set it to the directory of the datasets.")
    return Path(os.environ["SHAPESEEK_TEST_DATA"])


def load_dataset(name: str, data_directory: Path | None = None) -> list[Sample]:
    """Read `retrieval/<name>/manifest.csv` in `data_directory` or SHAPESEEK_TEST_DATA."""
    directory = (data_directory or get_data_directory()) / "retrieval" / name
    with (directory / "manifest.csv").open(encoding="utf-8", newline="") as file:
        return [
            Sample(
                image_path=directory / row["file"],
                mask_path=directory / row["mask"] if row["mask"] else None,
                label=row["label"],
                source=row["source"],
            )
            for row in csv.DictReader(file)
        ]
