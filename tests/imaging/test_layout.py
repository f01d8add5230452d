"""Layout analysis of synthetic sheets whose figures are known."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from shapeseek.features.line_art.primitives import Kind
from shapeseek.features.region_context import RegionContext
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import find_components
from shapeseek.imaging.drawings.hole_filling import fill_pinholes
from shapeseek.imaging.drawings.layout import analyze_layout
from shapeseek.imaging.run_length import find_runs, get_bounding_box, rasterize_runs
from shapeseek.imaging.synthetic import generate_drawing
from tests.images import draw_sheet, generate_blobs

GEAR = generate_drawing("gear", 1, 600)
CHART = generate_drawing("flowchart", 2, 700)


def analyze_pixels(pixels):
    return analyze_layout(find_runs(pixels < 128), Box(0, 0, *pixels.shape[::-1]))


def find_figure_boxes(pixels):
    return [get_bounding_box(figure) for figure in analyze_pixels(pixels).figures]


def find_isolated_box(figure, x, y):
    return find_figure_boxes(draw_sheet((figure, x, y, None), header=False))[0]


@pytest.mark.parametrize("quarter_rotations", range(4))
@pytest.mark.parametrize("frame", [False, True])
def test_analyze_layout_headers_captions_frames_and_specks_are_removed(quarter_rotations, frame):
    page = draw_sheet((GEAR, 500, 300, "FIG. 1"), (CHART, 450, 1150, "Fig. 2A"))
    page[600:603, 200:203] = page[1900:1902, 1400:1402] = 0
    if frame:
        cv2.rectangle(page, (120, 230), (1580, 2050), 0, 3)
    bare = draw_sheet((GEAR, 500, 300, None), (CHART, 450, 1150, None), header=False)
    page = np.rot90(page, quarter_rotations)
    bare = np.rot90(bare, quarter_rotations)
    assert len(find_figure_boxes(page)) == 2
    assert find_figure_boxes(page) == find_figure_boxes(bare)
    assert np.array_equal(analyze_pixels(page).foreground, analyze_pixels(bare).foreground)


def test_analyze_layout_one_caption_merges_distant_parts():
    exploded = draw_sheet((GEAR, 500, 300, None), (GEAR, 500, 1200, "FIG. 3"))
    assert len(find_figure_boxes(exploded)) == 1


def test_analyze_layout_two_captions_separate_adjacent_figures():
    close = draw_sheet((GEAR, 250, 600, "FIG. 3"), (GEAR, 810, 600, "FIG. 4"))
    assert find_figure_boxes(close) == [
        find_isolated_box(GEAR, 250, 600),
        find_isolated_box(GEAR, 810, 600),
    ]


def test_analyze_layout_chemical_formula_is_one_figure():
    image = Image.new("L", (1700, 2200), 255)
    canvas = ImageDraw.Draw(image)
    font = ImageFont.load_default(36)
    for x in (450, 850, 1250):
        canvas.regular_polygon((x, 1000, 90), 6, outline=0, width=3)
    for x, group in ((650, "NH"), (1050, "SO2")):
        canvas.text((x, 1000), group, 0, font, "mm")
        for side in (-1, 1):
            canvas.line((x + 45 * side, 1000, x + 110 * side, 1000), 0, 3)
    [figure] = analyze_pixels(np.asarray(image)).figures
    assert get_bounding_box(figure).width > 970


def test_analyze_layout_text_page_has_no_figure():
    assert find_figure_boxes(draw_sheet(prose=50)) == []


def test_analyze_layout_figure_within_text_is_found():
    assert find_figure_boxes(draw_sheet((GEAR, 500, 1300, None), prose=26)) == [
        find_isolated_box(GEAR, 500, 1300)
    ]


def test_analyze_layout_single_rectangle_is_a_figure():
    page = cv2.rectangle(np.full((1100, 850), 255, np.uint8), (30, 30), (820, 1070), 0, 1)
    assert find_figure_boxes(page) == [(30, 30, 791, 1041)]


@pytest.mark.parametrize(
    ("dash", "gap", "width"), [(20, 10, 3), (12, 8, 1), (30, 15, 5), (0, 12, 5)]
)
@pytest.mark.parametrize("shape", ["line", "circle"])
def test_analyze_layout_dashed_line_is_bridged(shape, dash, gap, width):
    page = np.full((1500, 1500), 255, np.uint8)
    along = np.arange(0, 1300.0, 0.5) if shape == "line" else np.arange(0, 2200.0, 0.5)
    points = 100 + along[:, None] * [0.94, 0.34]
    if shape == "circle":
        points = 750 + 400 * np.stack([np.cos(along / 400), np.sin(along / 400)], axis=1)
    for x, y in np.rint(points[along % (dash + gap) <= dash]).astype(int):
        page[y : y + width, x : x + width] = 0
    assert np.count_nonzero(RegionContext(find_runs(page == 0)).primitives.kinds == Kind.END) > 50
    assert np.count_nonzero(
        RegionContext(analyze_pixels(page).foreground).primitives.kinds == Kind.END
    ) <= (4 if width > 1 else 10)


def test_analyze_layout_halftone_is_one_figure():
    page = np.full((1500, 1200), 255, np.uint8)
    page[200:1200, 200:1000] = (
        np.asarray(Image.linear_gradient("L").resize((800, 1000)).convert("1")) * 255
    )
    assert len(find_figure_boxes(page)) == 1


@given(generate_blobs())
def test_find_components_random_mask_matches_scipy(mask):
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    page = Box(0, 0, *mask.shape[::-1])
    components = find_components(find_runs(mask))
    assert len(components) == count
    for label, runs in enumerate(components.split_runs(), 1):
        assert np.array_equal(rasterize_runs(runs, page), labels == label)
        assert tuple(components.sizes[label - 1]) == get_bounding_box(runs)[2:]


@given(generate_blobs())
def test_fill_pinholes_random_mask_fills_only_holes(mask):
    filled = rasterize_runs(fill_pinholes(find_runs(mask), 3), Box(0, 0, *mask.shape[::-1]))
    assert (filled >= mask).all()
    assert (filled <= ndimage.binary_fill_holes(mask)).all()
    if min(mask.shape) > 8:
        mask[:7, :7] = True
        mask[2:5, 2:5] = False
        assert rasterize_runs(fill_pinholes(find_runs(mask), 3), Box(0, 0, *mask.shape[::-1]))[3, 3]


@pytest.mark.parametrize("quarter_rotations", range(4))
def test_analyze_layout_rotated_caption_gives_rotation(quarter_rotations):
    page = draw_sheet((generate_drawing("truss", 1, 600), 500, 600, "FIG. 1"))
    assert (
        analyze_pixels(np.rot90(page, -quarter_rotations).copy()).quarter_rotations
        == quarter_rotations
    )


def test_analyze_layout_sideways_text_without_caption_gives_rotation():
    page = draw_sheet((generate_drawing("truss", 1, 600), 500, 600, None), header=False)
    image = Image.fromarray(page)
    for line in range(3):
        words = "Measure the charge"
        ImageDraw.Draw(image).text((600, 1300 + 120 * line), words, 0, ImageFont.load_default(36))
    assert [
        analyze_pixels(np.rot90(image, quarter_rotations).copy()).quarter_rotations
        for quarter_rotations in (0, 1)
    ] == [0, 3]
