"""Bibliographic fields and captions from patent PDFs."""

import csv
from collections import Counter

import pytest

from benchmarks.front_pages import grade_field, rasterize_pdf
from shapeseek.core.limits import Limits
from shapeseek.inference.ocr import PaddleLineRecognizer
from shapeseek.patents.front_page import FrontPage, read_captions, read_front_page
from tests.patents.pdfs import EP_GRANT, US_DESIGN, US_GRANT, encode_text_pdf, replace_text

US_GRANT_METADATA = {
    "number": "US07654321",
    "kind_code": "B2",
    "title": "GEAR PUMP",
    "date": "2010-02-02",
    "filing_date": "2007-03-05",
    "priority_date": "2006-04-07",
    "first_publication_date": "2008-09-11",
    "class": ["418-206.1"],
    "ipc": ["F04C 2/18"],
    "assignee": ["Acme Pumps, Inc."],
}
SHEET = [(78, 60, "U.S. Patent Feb. 2, 2010 Sheet 1 of 1 US 7,654,321 B2")]


class ForbiddenRecognizer:
    def recognize_line(self, pixels):
        pytest.fail("OCR was called")


def read_text_pages(*pages, file_name=""):
    return read_front_page(encode_text_pdf(*pages), Limits(), ForbiddenRecognizer(), file_name)


def read_scan(items, **options):
    data = rasterize_pdf(encode_text_pdf(items))
    return read_front_page(data, Limits(), PaddleLineRecognizer(), **options)


def test_read_front_page_text_layer_gives_all_fields():
    page = read_text_pages(US_GRANT)
    assert page.metadata == US_GRANT_METADATA
    assert page.sources == dict.fromkeys(US_GRANT_METADATA, "text-layer")
    assert page.doubts == {}


def test_read_front_page_scan_gives_all_fields():
    page = read_scan(US_GRANT)
    assert page.metadata == US_GRANT_METADATA
    assert page.sources == dict.fromkeys(US_GRANT_METADATA, "ocr")


def test_read_front_page_small_ocr_budget_reports_unread_fields():
    page = read_scan(US_GRANT, ocr_budget=70)
    assert page.metadata["number"] == "US07654321"
    assert "time limit" in page.doubts["assignee"]


def test_read_front_page_design_has_locarno_class():
    metadata = read_text_pages(US_DESIGN).metadata
    assert metadata["number"] == "USD0654321"
    assert metadata["locarno"] == "07-01"
    assert metadata["class"] == ["D7-312"]


def test_read_front_page_square_brackets_gives_fields():
    items = [
        (78, 85, "United States Patent [19]"),
        (330, 85, "[11] Patent Number: 5,123,456"),
        (330, 100, "[45] Date of Patent: Jun. 23, 1992"),
        (78, 130, "[54] GEAR PUMP"),
        (78, 150, "[73] Assignee: Acme Co., Ltd., Tokyo, Japan"),
        (78, 170, "[22] Filed: Mar. 5, 1990"),
        (78, 190, "[51] Int. Cl.5 ..... F04C 2/18; F04C 15/00"),
        (78, 210, "[52] U.S. Cl. ..... 418/206; 418/1"),
    ]
    metadata = read_text_pages(items).metadata
    assert metadata["number"] == "US05123456"
    assert metadata["date"] == "1992-06-23"
    assert metadata["assignee"] == ["Acme Co., Ltd."]
    assert metadata["ipc"] == ["F04C 2/18", "F04C 15/00"]
    assert metadata["class"] == ["418-206", "418-1"]


def test_read_front_page_european_grant_separates_grant_and_application_dates():
    metadata = read_text_pages(EP_GRANT).metadata
    assert metadata["date"] == "2007-03-07"
    assert metadata["first_publication_date"] == "2002-08-28"
    assert metadata["title"] == "Gear pump"
    assert metadata["assignee"] == ["Acme GmbH"]


@pytest.mark.parametrize(
    ("items", "old", "new", "field", "reason"),
    [
        (US_GRANT, "Feb. 2, 2010", "Feb. 3, 2010", "date", "Tuesday"),
        (US_GRANT, "Mar. 5, 2007", "Mar. 5, 2017", "filing_date", "after"),
        (US_GRANT, "Mar. 5, 2007", "Feb. 30, 2007", "filing_date", "not a date"),
        (US_GRANT, "Apr. 7", "Apx. 7", "priority_date", "unreadable"),
        (US_GRANT, "(30)", "30)", "priority_date", "INID code"),
        (US_GRANT, "2006-106000", "(Continued)", "priority_date", "page 2"),
        (US_GRANT, "Sep. 11, 2008", "Sep. 11, 2003", "first_publication_date", "before"),
        (US_GRANT, "2/18", "2/1", "ipc", "unreadable"),
        (EP_GRANT, "(45)", "45", "date", "(45)"),
    ],
)
def test_read_front_page_doubtful_field_is_empty_with_reason(items, old, new, field, reason):
    page = read_text_pages(replace_text(items, old, new))
    assert field not in page.metadata
    assert reason in page.doubts[field]


def test_read_front_page_drawing_text_below_title_is_excluded():
    page = read_text_pages([*US_GRANT, (200, 140, "MEMORY")])
    assert page.metadata["title"] == "GEAR PUMP"


def test_read_front_page_implausible_date_comes_from_sheet_header():
    page = read_text_pages(replace_text(US_GRANT, "Feb. 2,", "Feb. 3,"), SHEET)
    assert page.metadata["date"] == "2010-02-02"
    assert page.sources["date"] == "sheet-header"


def test_read_front_page_conflicting_sheet_header_leaves_date_empty():
    page = read_text_pages(replace_text(US_GRANT, "Feb. 2,", "Feb. 9,"), SHEET)
    assert "date" not in page.metadata
    assert "disagree" in page.doubts["date"]


def test_read_front_page_conflicting_file_name_leaves_number_empty():
    page = read_text_pages(US_GRANT, file_name="US7654327B2.pdf")
    assert "number" not in page.metadata
    assert "US7654327 (file-name)" in page.doubts["number"]


def test_read_front_page_conflicting_file_name_is_outvoted_by_sheet_header():
    page = read_text_pages(US_GRANT, SHEET, file_name="US7654327B2.pdf")
    assert page.metadata["number"] == "US07654321"


def test_read_front_page_unreadable_number_comes_from_file_name():
    page = read_text_pages(replace_text(US_GRANT, "654", "6?4"), file_name="a/US7654321.pdf")
    assert page.metadata["number"] == "US07654321"
    assert page.sources["number"] == "file-name"


@pytest.mark.parametrize("convert", [bytes, rasterize_pdf])
@pytest.mark.parametrize("items", [[], [(78, 85, "Invoice (12) of Feb. 2, 2010")]])
def test_read_front_page_other_document_gives_nothing_without_ocr(convert, items):
    data = convert(encode_text_pdf(items))
    assert read_front_page(data, Limits(), ForbiddenRecognizer(), "US7654321.pdf") == FrontPage()


def test_read_front_page_numbered_list_gives_nothing():
    items = [(78, 12 * number, f"({number}) Item") for number in range(8, 60)]
    data = encode_text_pdf(items)
    assert read_front_page(data, Limits(), PaddleLineRecognizer()) == FrontPage()


@pytest.mark.parametrize("convert", [bytes, rasterize_pdf])
def test_read_captions_design_gives_each_figure(convert):
    data = convert(encode_text_pdf(US_DESIGN))
    assert read_captions(data, Limits(), PaddleLineRecognizer(), "USD0654321") == [
        "FIG. 1 is a front view of a teapot showing my new design",
        "FIG. 2 is a left side view thereof",
    ]


def test_read_front_page_real_documents_meet_accuracy_target(real_data):
    directory = real_data / "documents"
    grades = Counter()
    for row in csv.DictReader((directory / "front-pages.csv").read_text().splitlines()):
        data = (directory / row.pop("file")).read_bytes()
        page = read_front_page(data, Limits(), PaddleLineRecognizer())
        grades.update(grade_field(page, name, value) for name, value in row.items() if value)
    assert grades["right"] >= 0.95 * grades.total()
    assert grades["wrong"] <= 0.01 * grades.total()
