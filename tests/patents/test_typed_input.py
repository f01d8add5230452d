"""Numbers and classes as people type them."""

import pytest

from shapeseek.core.errors import InvalidInputError
from shapeseek.patents.class_input import normalize_class_code, parse_subclass_range
from shapeseek.patents.numbers import parse_patent_number, parse_typed_number


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("8,963,494", "US08963494"),
        ("U.S. Pat. No. 8,963,494", "US08963494"),
        ("Patent No. 8 963 494 B2", "US08963494B2"),
        ("2016/0266645 A1", "US20160266645A1"),
        ("D907,292", "USD0907292"),
        ("Des. 345,678", "USD0345678"),
        ("US RE8,123", "USRE008123"),
        ("pp12,345", "USPP012345"),
        ("EP 2 850 716 B1", "EP2850716B1"),
        ("WO 98/12345", "WO1998012345"),
        ("WO 03/012345 A1", "WO2003012345A1"),
        ("特開2019-3206", "JP2019003206"),
        ("特許第6123456号", "JP6123456"),
        ("KR 10-2019-0005950 A", "KR20190005950A"),
        ("10-2019-0005950", "KR20190005950"),
    ],
)
def test_parse_typed_number_printed_form_matches_stored_number(typed, stored):
    assert parse_patent_number(stored) in parse_typed_number(typed)


@pytest.mark.parametrize("text", ["", "housing", "in12", "US00000", "2020"])
def test_parse_typed_number_other_text_gives_nothing(text):
    assert parse_typed_number(text) == []


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("D14486", "D14-486"),
        ("D14 486", "D14-486"),
        ("D7654", "D7-654"),
        ("D2908", "D2-908"),
        ("D101194", "D10-119.4"),
        ("D13/139.1", "D13-139.1"),
        ("USPC 074/459.5", "74-459.5"),
        ("d2", "D2"),
        ("D06F", "D06F"),
        ("H02J 7/00 (2006.01)", "H02J 7/00"),
        ("08-05", "08-05"),
        ("Locarno 1404", "14-04"),
        ("Hand tools", "Hand tools"),
    ],
)
def test_normalize_class_code_typed_form_gives_stored_form(typed, expected):
    assert normalize_class_code(typed) == expected


def test_normalize_class_code_two_readings_raises_with_both():
    with pytest.raises(InvalidInputError, match="D1-973 or D19-73"):
        normalize_class_code("D1973")


@pytest.mark.parametrize("text", ["D14/485\u2013495", "d14-485 to D14-495"])
def test_parse_subclass_range_typed_form_gives_bounds(text):
    assert parse_subclass_range(text) == ("D14-485", "D14-495")
