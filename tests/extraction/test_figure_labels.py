"""Figure labels on synthetic sheets, read by the real OCR model or from a text layer."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.figure_labels import count_labels
from shapeseek.core.limits import Limits
from shapeseek.extraction.figure_labels import LABELED_DRAWING_CONFIG, parse_caption
from shapeseek.extraction.pipeline import ExtractionOptions, ImageInput, extract_pages
from shapeseek.imaging.drawings.caption_matching import assign_labels
from shapeseek.imaging.io.decode import Page
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.io.pdf_text import Word
from shapeseek.imaging.io.text_layer import PdfPage
from shapeseek.imaging.segmentation import label_figures, segment_page
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.inference.ocr import PaddleLineRecognizer
from tests.images import draw_sheet

GEAR = generate_drawing("gear", 1, 600)


def create_page(pixels):
    return Page(1, Image.fromarray(np.ascontiguousarray(pixels)))


def read_labels(page):
    regions = segment_page(page, LABELED_DRAWING_CONFIG, SegmentationOptions(), None, Limits())
    figures = [region for region in label_figures(regions) if region.kind == "figure"]
    return [figure.metadata.get("figure") for figure in figures]


def draw_distant_caption(text, x, y):
    """A `draw_sheet` entry for a caption without a figure."""
    return np.full((1, 1), 255, np.uint8), x, y, text


@pytest.fixture
def recognized_lines(monkeypatch):
    lines = []
    monkeypatch.setattr(
        PaddleLineRecognizer, "recognize_line", lambda _, pixels: lines.append(pixels) or "FIG. 1"
    )
    return lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FIGURE 14A", "14A"),
        ("Fig. 3 b", "3B"),
        ("FIG. 1 (Prior Art)", "1"),
        ("图 2", "2"),
        ("도면2a", "2A"),
        ("FIG.", None),
        ("FIG. 1\N{REPLACEMENT CHARACTER}", None),
        ("FIG. 1 2", None),
        ("1/7", None),
        ("FIGHT 2", None),
    ],
)
def test_parse_caption_text_gives_label_or_none(text, expected):
    assert parse_caption(text) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [("FIG. 3", "3"), ("Fig. 12a", "12A"), ("FIGURE 7", "7"), ("3.1", "3.1"), ("120", None)],
)
def test_label_figures_caption_gives_label(caption, expected):
    sheet = draw_sheet((GEAR, 500, 600, None), draw_distant_caption(caption, 800, 1280))
    assert read_labels(create_page(sheet)) == [expected]


@pytest.mark.parametrize(
    ("quarter_rotations", "expected"),
    [(0, ["6", "9"]), (1, ["6", "9"]), (2, ["9", "6"]), (3, ["6", "9"])],
)
def test_label_figures_rotated_sheet_labels_each_figure(quarter_rotations, expected):
    offset = -200 if quarter_rotations == 1 else 200
    sheet = draw_sheet((GEAR, 500, 300, "FIG. 6"), (GEAR, 500 + offset, 1200, "FIG. 9"))
    assert read_labels(create_page(np.rot90(sheet, quarter_rotations))) == expected


def test_segment_page_undetected_captions_split_adjacent_figures():
    sheet = draw_sheet(
        (GEAR, 250, 600, None),
        (GEAR, 810, 610, None),
        draw_distant_caption("Abb. 3", 550, 1260),
        draw_distant_caption("Abb. 4", 1110, 1260),
    )
    assert read_labels(create_page(sheet)) == ["3", "4"]


def test_label_figures_text_layer_gives_labels_without_ocr(recognized_lines, monkeypatch):
    words = [
        Word(0.3, 0.15, 0.36, 0.165, "도면1"),
        Word(0.3, 0.56, 0.36, 0.575, "도면2a"),
        Word(0.1, 1.1, 0.16, 1.115, "도면7"),
        Word(0.17, 1.1, 0.3, 1.115, "참조"),
    ]
    page = create_page(draw_sheet((GEAR, 500, 280, None), (GEAR, 500, 1020, None)))
    monkeypatch.setattr(PdfPage, "read_words", lambda _: words)
    assert read_labels(PdfPage(1, page.image, b"", Limits())) == ["1", "2A"]
    assert not recognized_lines


def test_label_figures_sheet_without_caption_runs_no_ocr(recognized_lines):
    assert read_labels(create_page(draw_sheet((GEAR, 500, 600, None)))) == [None]
    assert not recognized_lines


@pytest.mark.parametrize(("is_query", "expected"), [(False, {"figure": "1"}), (True, {})])
def test_extract_pages_only_stored_sheet_is_read(recognized_lines, is_query, expected):
    source = ImageInput(encode_png(draw_sheet((GEAR, 500, 600, "FIG. 1"))))
    options = ExtractionOptions(LABELED_DRAWING_CONFIG, is_query=is_query)
    [region] = extract_pages(source, options, [], Limits(), [1]).regions
    assert region.metadata == expected
    assert len(recognized_lines) == len(expected)


@pytest.mark.parametrize(
    ("labels", "distances", "expected"),
    [
        (["1"], [[10, 11]], [None, None]),
        (["1"], [[10, 40]], ["1", None]),
        (["1", "1"], [[5, 50], [50, 5]], [None, None]),
        (["2", "3", "3"], [[5, 50], [50, 5], [8, 40]], ["2", "3"]),
    ],
    ids=["ambiguous", "nearest", "duplicate", "reference"],
)
def test_assign_labels_doubtful_label_is_none(labels, distances, expected):
    assert assign_labels(labels, np.array(distances, float)) == expected


def test_count_labels_unknown_and_misordered_labels_are_wrong():
    assert count_labels(["1", "2", "3"], [["3"], ["2"], ["8"]], 3) == (3, 1, 2)
