"""Each office's notation of dates, numbers, names and figure descriptions."""

import pytest

from shapeseek.imaging.io.pdf_text import Word
from shapeseek.patents.figure_descriptions import parse_figure_descriptions
from shapeseek.patents.front_page.dates import parse_dates
from shapeseek.patents.front_page.layout import group_lines
from shapeseek.patents.front_page.parties import parse_names
from shapeseek.patents.front_page.publication_numbers import find_publication_number
from shapeseek.patents.front_page.values import DoubtfulValueError


@pytest.mark.parametrize(
    ("office", "text"),
    [
        ("US", "filed on June 3, 1998, now Pat. No. 6,201,999"),
        ("EP", "03.06.1998 US 87000"),
        ("EP", "03.06.98 Bulletin 98/23"),
        ("WO", "60/087,000 0 3 June 1998 (03 .06.1998) US"),
        ("WO", "3 June 1998 (03.06.98)"),
        ("CN", "60/087,000 1998 .06 .03 US"),
        ("CN", "1998年6月3日"),
        ("JP", "平成10年6月3日(1998.6.3)"),
        ("JP", "平成10年(1998)6月3日"),
        ("KR", "1019980012345 1998년06월03일"),
    ],
)
def test_parse_dates_office_notation_gives_date(office, text):
    assert list(map(str, parse_dates(text, office))) == ["1998-06-03"]


@pytest.mark.parametrize(
    ("office", "text"),
    [
        ("WO", "8 June 1998 (03.06.1998)"),
        ("JP", "平成10年8月3日(1998.6.3)"),
        ("US", "Jun. \N{REPLACEMENT CHARACTER}3, 1998"),
    ],
)
def test_parse_dates_inconsistent_or_uncertain_digits_raises(office, text):
    with pytest.raises(DoubtfulValueError):
        parse_dates(text, office)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4,123,456", ("US4123456", "")),
        ("Patent Number: Des. 345,678", ("USD345678", "")),
        ("Patent Number: US RE45,678 E", ("USRE45678", "E")),
        ("Patent No.: US 10,123,456 B1", ("US10123456", "B1")),
        ("Publication number: 0 123 456 A2", ("EP123456", "A2")),
        ("WO 98/12345", ("WO1998012345", "")),
        ("授权公告号 CN 201234567 U", ("CN201234567", "U")),
        ("JP 2019-3206 A 2019.2.7", ("JP2019003206", "A")),
        ("JP 6123456 B2 2017.5.10", ("JP6123456", "B2")),
        ("등록번호 10-1234567", ("KR101234567", "")),
    ],
)
def test_find_publication_number_printed_form_gives_number(text, expected):
    assert find_publication_number(text) == expected


def test_find_publication_number_citation_line_gives_none():
    assert find_publication_number("27,747 A * 2/1915 Smith A01K 95/00") is None


def test_group_lines_comma_of_large_font_stays_on_its_line():
    words = [
        Word(0.70, 0.120, 0.78, 0.138),
        Word(0.785, 0.135, 0.789, 0.143),
        Word(0.79, 0.120, 0.83, 0.138),
    ]
    assert group_lines(words) == [words]


@pytest.mark.parametrize(
    ("office", "lines", "expected"),
    [
        (
            "US",
            ["Assignees: Mill, Stone and Company, Reno, NV (US);", "Acme, Suwon, Gyeonggi-do (KR)"],
            ["Mill, Stone and Company", "Acme"],
        ),
        ("WO", ["Applicant: ACME, INC. [US/US]; 1 Main St,", "Reno (US)."], ["ACME, INC."]),
        ("CN", ["专利权人 齿轮", "公司", "地址 北京"], ["齿轮公司"]),
        ("JP", ["出願人 000001234", "歯車株式会社", "東京都"], ["歯車株式会社"]),
    ],
)
def test_parse_names_office_layout_omits_addresses(office, lines, expected):
    assert parse_names(iter(lines), office) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("FIG. 1 is a top view; and FIG. 2 is a lid.", {"1": "a top view", "2": "a lid"}),
        ("FIGS. 1-3 are side views.", dict.fromkeys("123", "side views")),
        ("Figures 2a and 2b show a lid.", dict.fromkeys(["2A", "2B"], "a lid")),
        ("FIG. 2 is a section of FIG. 1. Lines are edges.", {"2": "a section of FIG. 1"}),
        ("The FIGURE is a front view.", {"1": "a front view"}),
        ("FIG. 4 a top view.", {"4": "a top view"}),
        ("1.2 : Front", {"1.2": "Front"}),
        ("【図1】正面図【図2】背面図。", {"1": "正面図", "2": "背面図"}),
        ("The broken line in FIG. 1 is no part of the design.", {}),
    ],
)
def test_parse_figure_descriptions_caption_gives_labels(caption, expected):
    assert parse_figure_descriptions([caption]) == expected
