from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given, strategies

from shapeseek.features.line_art.lph import compute_histogram, get_class_codes
from shapeseek.features.line_art.primitives import Kind
from shapeseek.features.region_context import RegionContext
from shapeseek.imaging.run_length import find_runs
from tests.images import draw_star, parse_ascii_art

WIDTHS = 1, 2, 3, 5, 8, 13
LETTERS = {"L": (0, 270), "T": (0, 90, 180), "X": (45, 135, 225, 315), "Y": (90, 225, 315)}


def create_region(mask):
    return RegionContext(find_runs(mask))


def encode_arms(angles, directions=8):
    return sum(1 << round(angle * directions / 360) % directions for angle in angles)


def count_codes(mask, directions=8):
    classes = create_region(mask).classify_primitives(directions).classes
    return Counter(get_class_codes(directions)[classes[classes >= 0]].tolist())


def count_code_pairs(mask, directions=8):
    classes, links, _ = create_region(mask).classify_primitives(directions)
    return Counter(map(tuple, np.sort(get_class_codes(directions)[classes[links]]).tolist()))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("rotation", [0, 10, 45, 80, 135, 190, 270])
@pytest.mark.parametrize("letter", LETTERS)
def test_lph_of_letter_links_center_to_each_end_point(letter, rotation, width):
    angles = [angle + rotation for angle in LETTERS[letter]]
    mask = draw_star(angles, width)
    ends = [encode_arms([angle + 180]) for angle in angles]
    assert count_codes(mask) == Counter([encode_arms(angles), *ends])
    assert count_code_pairs(mask) == Counter(
        tuple(sorted((encode_arms(angles), end))) for end in ends
    )


@pytest.mark.parametrize("width", WIDTHS)
def test_lph_in_four_directions_matches_hand_computed_codes(width):
    east, south, west, north = 1, 2, 4, 8
    assert count_codes(draw_star(LETTERS["L"], width), 4) == Counter([east | north, west, south])
    assert count_codes(draw_star(LETTERS["T"], width), 4) == Counter(
        [east | south | west, west, north, east]
    )
    assert count_codes(draw_star(LETTERS["X"], width), 4) == Counter([15, east, south, west, north])


def test_lph_bins_of_letter_follow_code_order_without_straight_lines():
    classified = create_region(draw_star(LETTERS["T"], 3)).classify_primitives(4)
    # Codes 1, 4, 7 and 8. The last two move down one, past the straight line 5.
    assert np.flatnonzero(compute_histogram(classified, "nc", False)).tolist() == [1, 4, 6, 7]
    # Pairs (1, 6), (4, 6) and (6, 7), in rows that start at 14, 50 and 69.
    assert np.flatnonzero(compute_histogram(classified, "c", False)).tolist() == [19, 52, 70]
    combined = compute_histogram(classified, "cnc", True)
    assert len(combined) == 119
    assert combined[:14].sum() == pytest.approx(1)
    assert combined[14:].sum() == pytest.approx(1)


@pytest.mark.parametrize("width", WIDTHS)
def test_lph_of_rectangle_has_cycle_of_four_corners(width):
    mask = np.pad(np.zeros((120, 200), bool), width, constant_values=True)
    assert count_codes(mask, 4) == Counter([3, 6, 12, 9])
    assert count_code_pairs(mask, 4) == Counter([(3, 6), (6, 12), (9, 12), (3, 9)])


@pytest.mark.parametrize("width", WIDTHS)
def test_corner_detection_at_bend_requires_sharp_angle(width):
    circle = cv2.circle(np.zeros((400, 400), np.uint8), (200, 200), 170, 1, width)
    assert not count_codes(circle)
    assert count_codes(draw_star((180, 20), width)).total() == 2
    assert count_codes(draw_star((180, 45), width))[encode_arms((180, 45))] == 1


def test_lph_links_at_straight_code_continue_through_primitive():
    assert count_code_pairs(draw_star((160, 25), 3), 4) == Counter([(1, 4)])


def test_lph_of_dot_has_code_without_arms():
    assert count_codes(parse_ascii_art("#")) == count_codes(np.ones((7, 7), bool)) == Counter([0])


def test_primitives_at_burr_have_no_end_point_or_junction():
    mask = draw_star((0, 180), 9)
    middle = len(mask) // 2
    mask[middle - 6 : middle, middle : middle + 4] = True
    assert count_codes(mask) == Counter([1, 16])


def test_primitives_at_short_spur_have_end_point_without_junction():
    def count_kinds(length):
        mask = np.zeros((40, 400), bool)
        mask[20:28] = True
        mask[20 - length : 20, 200:203] = True
        return Counter(create_region(mask).primitives.kinds.tolist())

    assert count_kinds(3) == {Kind.END: 3}
    assert count_kinds(12) == {Kind.END: 3, Kind.JUNCTION: 1}


@given(
    strategies.sets(strategies.sampled_from(range(0, 360, 45)), min_size=1, max_size=4),
    strategies.integers(1, 9),
)
def test_lph_codes_after_quarter_rotation_are_rotated(angles, width):
    separated_angles = [angle for angle in angles if (angle + 45) % 360 not in angles]
    mask = draw_star(separated_angles, width)
    transform_histogram = Counter(
        {(code << 2 | code >> 6) & 255: count for code, count in count_codes(mask).items()}
    )
    assert count_codes(np.rot90(mask, -1)) == transform_histogram
