"""Check figure labels against USPTO XML: `python -m benchmarks.figure_labels GRANTS_DIRECTORY`.

Each subdirectory is one grant: its XML file and its sheets as TIFF files. The XML lists the labels
but not their sheets, so a label is right if it is described, unique and in the order of the sheets.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from defusedxml import ElementTree

from shapeseek.core.limits import Limits
from shapeseek.extraction.figure_labels import LABELED_DRAWING_CONFIG
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.imaging.segmentation import label_figures, segment_page
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.patents.figure_descriptions import parse_figure_descriptions


class LabelCounts(NamedTuple):
    figure_count: int  # according to the XML
    right_count: int
    wrong_count: int


def read_sheet_labels(path: Path) -> list[str]:
    page = ImageFile(path.read_bytes(), Limits()).decode_page(1)
    regions = segment_page(page, LABELED_DRAWING_CONFIG, SegmentationOptions(), None, Limits())
    return [region.metadata["figure"] for region in label_figures(regions) if region.metadata]


def count_labels(described: list[str], sheets: list[list[str]], figure_count: int) -> LabelCounts:
    """Compare the labels on each of the `sheets` with the `described` ones, in the XML's order."""
    occurrences = Counter(label for labels in sheets for label in labels)
    right_count = 0
    last_index = -1
    for labels in sheets:
        indexes = [
            described.index(label)
            for label in labels
            if label in described and occurrences[label] == 1
        ]
        right_count += sum(index > last_index for index in indexes)
        last_index = max(indexes, default=last_index)
    return LabelCounts(figure_count, right_count, occurrences.total() - right_count)


def evaluate_grant(directory: Path) -> LabelCounts:
    [xml_path] = directory.glob("*.XML")
    root = ElementTree.fromstring(xml_path.read_bytes())
    paragraphs = root.findall(".//description-of-drawings//p")
    described = parse_figure_descriptions("".join(part.itertext()) for part in paragraphs)
    # Sheet 0, the front page, repeats a figure.
    paths = sorted(path for path in directory.glob("*.TIF") if not path.stem.endswith("D00000"))
    sheets = [read_sheet_labels(path) for path in paths]
    return count_labels(list(described), sheets, int(root.findtext(".//number-of-figures", "0")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    results = []
    for directory in sorted(filter(Path.is_dir, parser.parse_args().directory.iterdir())):
        counts = evaluate_grant(directory)
        results.append(counts)
        if counts.wrong_count or counts.right_count != counts.figure_count:
            print(directory.name, counts)
    total = LabelCounts(*map(sum, zip(*results, strict=True)))
    print(
        f"{total.right_count} of {total.figure_count} figures have the right label "
        f"({total.right_count / total.figure_count:.1%}); {total.wrong_count} labels are wrong."
    )


if __name__ == "__main__":
    main()
