"""Tables, forms, formulas and lists of references on synthetic pages."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.images import draw_sheet
from tests.imaging.test_layout import GEAR, find_figure_boxes, find_isolated_box


def open_canvas(pixels):
    image = Image.fromarray(pixels)
    return image, ImageDraw.Draw(image)


def draw_text(canvas, x, y, text, size=26):
    canvas.text((x, y), text, 0, ImageFont.load_default(size))


def draw_table(pixels, top, row_count):
    image, canvas = open_canvas(pixels)
    for row in range(row_count):
        y = top + 90 * row
        for left, right in ((200, 400), (400, 1200), (1200, 1500)):
            canvas.rectangle((left, y, right, y + 90), outline=0, width=2)
        draw_text(canvas, 420, y + 30, f"US 2011/02853{row} A1 (Smith) 24 November 2011")
        draw_text(canvas, 1220, y + 30, "1-8, 13")
    return np.asarray(image)


@pytest.mark.parametrize("skew_degrees", [0, 1])
def test_analyze_layout_form_has_no_figure(skew_degrees):
    page = draw_table(draw_sheet(), 300, 16)
    rotation = cv2.getRotationMatrix2D((850, 1100), skew_degrees, 1)
    assert find_figure_boxes(cv2.warpAffine(page, rotation, (1700, 2200), borderValue=255)) == []


def test_analyze_layout_table_within_text_has_no_figure():
    assert find_figure_boxes(draw_table(draw_sheet(prose=20), 1100, 4)) == []


@pytest.mark.parametrize("caption", [None, "Fig. 1"])
def test_analyze_layout_front_page_figure_excludes_table(caption):
    page = draw_table(draw_sheet((GEAR, 500, 1350, caption), prose=12), 750, 5)
    assert find_figure_boxes(page) == [find_isolated_box(GEAR, 500, 1350)]


def test_analyze_layout_table_with_caption_is_a_figure():
    image, canvas = open_canvas(draw_table(draw_sheet(), 300, 16))
    draw_text(canvas, 750, 1850, "FIG. 5", 56)
    [box] = find_figure_boxes(np.asarray(image))
    assert box.height > 1400


@pytest.mark.parametrize("has_frame", [False, True])
def test_analyze_layout_uncaptioned_flowchart_of_wide_boxes_is_a_figure(has_frame):
    image, canvas = open_canvas(draw_sheet())
    for y in range(400, 1700, 200):
        canvas.rectangle((300, y, 1400, y + 130), outline=0, width=3)
        canvas.line((850, y + 130, 850, y + 200), 0, 3)
        draw_text(canvas, 330, y + 50, "Receive the charging profile and compare it with the limit")
    if has_frame:
        canvas.rectangle((220, 320, 1480, 1880), outline=0, width=3)
    [box] = find_figure_boxes(np.asarray(image))
    assert box.height > 1300


def test_analyze_layout_equation_within_text_has_no_figure():
    image, canvas = open_canvas(draw_sheet(prose=20))
    canvas.line([(600, 1180), (620, 1165), (650, 1230), (690, 1100), (1000, 1100)], 0, 3)
    canvas.line((710, 1165, 990, 1165), 0, 3)
    draw_text(canvas, 740, 1115, "a x + b y", 36)
    draw_text(canvas, 780, 1175, "2 n", 36)
    assert find_figure_boxes(np.asarray(image)) == []


def test_analyze_layout_structural_formula_within_text_has_no_figure():
    image, canvas = open_canvas(draw_sheet(prose=20))
    for y in (1150, 1290, 1430):
        canvas.regular_polygon((800, y, 45), 6, rotation=30, outline=0, width=3)
        canvas.line((800, y + 45, 800, y + 95), 0, 3)
    draw_text(canvas, 785, 1530, "OH")
    assert find_figure_boxes(np.asarray(image)) == []


@pytest.mark.parametrize("line_count", [2, 5, 12])
def test_analyze_layout_short_reference_list_has_no_figure(line_count):
    image, canvas = open_canvas(draw_sheet())
    for line in range(line_count):
        text = f"D60{line},123 S * 5/2009 Smith {'.' * 30} D30/121"
        draw_text(canvas, 200, 260 + 28 * line, text, 24)
    assert find_figure_boxes(np.asarray(image)) == []
