import json
import re
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from shapeseek.core.errors import InvalidInputError
from shapeseek.index.catalog.region_table import RegionTable
from shapeseek.index.catalog.table_catalog import TableCatalog
from shapeseek.index.filters.cutoff_date import Cutoff
from shapeseek.index.filters.evaluation import compute_filter_mask, evaluate_filter

METADATA = {
    "a": {"class": ["D2-95", "D5-46"], "date": "2021-12-28", "width": 3, "ok": True},
    "b": {"class": "D21-756", "date": "2021-12-28T23:30:00", "width": "12", "line": {"no": 2}},
    "c": {"class": "H02J 7/02", "date": "20200105", "width": [1, 100], "label": "theirs"},
    "d": {"class": [], "date": None, "width": 2.5, "ok": False},
}


PATENTS = {
    "a": {"class": "74-457", "cpc": ["F16H 2055/176"], "kind": "B2"},
    "b": {"class": "D21-756", "locarno": "21-02"},
    "c": {"ipc": ["A61B 5/02"], "Assignee": "Größe GmbH"},
    "d": {"class": "D21H 1/00", "cpc": ["A61B 5/0205"]},
    "e": {"cpc": ["A61B 5/03", "A61B 10/00"]},
    "f": {},
}


@pytest.fixture
def table():
    return build_table(METADATA)


def list_ids(rows):
    return "".join("abcdefgh"[row] for row in np.flatnonzero(rows))


def build_table(metadata_by_id, deleted_keys=()):
    table = RegionTable()
    for key, (image_id, metadata) in enumerate(metadata_by_id.items()):
        region = SimpleNamespace(
            key=key,
            id="0" * 20,
            image_key=key,
            image_id=image_id,
            content_hash="0" * 64,
            document=None,
            page=1,
            index_on_page=0,
            box=[0, 0, 1, 1],
            kind="figure",
            is_whole=True,
            label="crack" if image_id in "ab" else None,
            metadata=metadata,
        )
        table.add([region])
    table.mark_deleted(deleted_keys)
    return TableCatalog(table)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({}, "abcd"),
        ({"label": "crack"}, "ab"),
        ({"metadata.label": "theirs"}, "c"),
        ({"label": {"ne": "crack"}}, "cd"),
        ({"id": ["a", "d", "z"]}, "ad"),
        ({"class": "D5-46"}, "a"),
        ({"class": {"in": ["D5-46", "D21-756"]}}, "ab"),
        ({"class": {"under": "D2"}}, "a"),
        ({"class": {"under": ["d02", "D21"]}}, "ab"),
        ({"class": {"under": "D2-9"}}, ""),
        ({"class": {"under": "H02"}}, "c"),
        ({"class": {"under": "H02J 7/00"}}, "c"),
        ({"class": {"under": "H02J 7/2"}}, ""),
        ({"class": {"missing": True}}, "d"),
        ({"date": None}, "d"),
        ({"date": {"missing": False}}, "abc"),
        ({"date": {"lte": "2021-12-28"}}, "abc"),
        ({"date": {"lt": "2021-12-28"}}, "c"),
        ({"date": {"gt": "2021-12-28"}}, ""),
        ({"date": {"gt": "2021-12-28T12:00:00+01:00"}}, "b"),
        ({"width": 12}, "b"),
        ({"width": 3.0}, "a"),
        ({"width": {"gte": 2.5, "lt": 50}}, "abd"),
        ({"ok": False}, "d"),
        ({"line.no": 2}, "b"),
        ({"label": "crack", "width": {"gt": 5}}, "b"),
        ({"or": [{"ok": True}, {"not": {"label": "crack"}}]}, "acd"),
        ({"and": [{"width": 1}, {"width": 100}]}, "c"),
        ({"or": [{"filed": {"lt": "2020-01-01"}}, {"filed": {"missing": True}}]}, "abcd"),
    ],
)
def test_filter_mask_valid_condition_selects_expected_rows(table, condition, expected):
    assert "".join(np.array(list(METADATA))[compute_filter_mask(table, condition)]) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"clas": "D2"}, "'clas'"),
        ({"width": {"near": 3}}, "no operator 'near'"),
        ({"date": {"lt": "28/12/2021"}}, "28/12/2021"),
        ({"class": {"gt": "2020-01-01"}}, "cannot be compared"),
        ({"or": {"ok": True}}, "take a list"),
        ({"and": [3]}, "not an object"),
        ({"ok": {"missing": "yes"}}, "true or false"),
        ({"ok": {}}, "no condition"),
        ({"ok": [[1]]}, "takes text"),
        ({"or": [{"ok": True}] * 300}, "more than 200"),
    ],
)
def test_filter_mask_invalid_condition_raises_specific_message(table, condition, message):
    with pytest.raises(InvalidInputError, match=message):
        compute_filter_mask(table, condition)


def test_filter_mask_deleted_row_is_excluded():
    table = build_table(METADATA, deleted_keys=[0])
    assert compute_filter_mask(table, {"not": {"id": "b"}}).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"class": {"under": "F16"}}, "a"),
        ({"class": {"under": "F16H 55/00"}}, "a"),
        ({"class": {"under": "a61b"}}, "cde"),
        ({"class": {"under": "A61B 5/00"}}, "cde"),
        ({"class": {"under": "A61B 5/03"}}, "e"),
        ({"class": {"under": "74"}}, "a"),
        ({"class": {"under": "21-02"}}, "b"),
        ({"class": {"under": "D21H"}}, "d"),
        ({"class": {"under": ["F16", "21"]}}, "ab"),
        ({"class": "a61b5/0205"}, "d"),
        ({"class": {"gte": "A61B 5/02", "lt": "A61B 5/03"}}, "cd"),
        ({"class": {"gte": "74-99", "lte": "74-459.5"}}, "a"),
        ({"class": None}, "f"),
        ({"metadata.class": {"under": "F16"}}, ""),
        ({"locarno": {"under": "21"}}, "b"),
    ],
)
def test_filter_mask_class_condition_covers_every_scheme(condition, expected):
    assert list_ids(compute_filter_mask(build_table(PATENTS), condition)) == expected


def test_filter_mask_subgroup_with_possible_children_offers_working_range():
    table = build_table(PATENTS)
    with pytest.raises(InvalidInputError) as raised:
        compute_filter_mask(table, {"class": {"under": "A61B 5/02"}})
    offered = json.loads(re.search(r"{.*}", raised.value.advice)[0])
    assert list_ids(compute_filter_mask(table, offered)) == "cde"


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"label": "CRACK"}, "ab"),
        ({"Label": {"ne": "Crack"}}, "cdef"),
        ({"assignee": "GRÖSSE gmbh"}, "c"),
        ({"CPC": {"under": "f16"}}, "a"),
        ({"metadata.kind": "b2"}, "a"),
    ],
)
def test_filter_mask_other_letter_case_matches(condition, expected):
    assert list_ids(compute_filter_mask(build_table(PATENTS), condition)) == expected


@pytest.mark.parametrize(
    ("condition", "field", "expected"),
    [
        ({"class": {"under": "F16"}}, "class", "bf"),
        ({"locarno": "21-02"}, "locarno", "acdef"),
        ({"locarno": {"ne": "21-02"}}, "locarno", ""),
        ({"not": {"locarno": {"ne": "21-02"}}}, "locarno", "acdef"),
        ({"locarno": "21-02", "id": ["a", "b"]}, "locarno", "a"),
        ({"or": [{"locarno": "21-02"}, {"id": "a"}]}, "locarno", "cdef"),
        ({"or": [{"locarno": "21-02"}, {"locarno": None}]}, "locarno", ""),
    ],
)
def test_evaluate_filter_absent_value_marks_rows_it_excluded(condition, field, expected):
    result = evaluate_filter(build_table(PATENTS), condition)
    assert list_ids(result.unevaluated[field]) == expected


def test_evaluate_filter_unparsable_date_is_unevaluated():
    table = build_table({"a": {"date": "2020-01-01"}, "b": {"date": "soon"}})
    result = evaluate_filter(table, {"date": {"lt": "2021-01-01"}})
    assert list_ids(result.unevaluated["date"]) == "b"


@pytest.mark.parametrize(
    ("condition", "expected_codes"),
    [
        ({"kind": "figure"}, ["shadowed-field"]),
        ({"class": {"under": "74-457"}}, ["subclass-hierarchy"]),
        ({"class": {"under": "21"}}, ["ambiguous-class"]),
        ({"class": {"under": "21-02"}}, []),
        ({"class": {"under": "F16"}}, []),
    ],
)
def test_evaluate_filter_ambiguous_condition_warns(condition, expected_codes):
    table = build_table(PATENTS | {"g": {"class": "21-100"}})
    warnings = evaluate_filter(table, condition).warnings
    assert [warning["code"] for warning in warnings] == expected_codes


def test_filter_mask_value_of_shadowed_field_is_refused():
    with pytest.raises(InvalidInputError, match=r"metadata\.kind"):
        compute_filter_mask(build_table(PATENTS), {"kind": "B2"})


DATES = {
    "a": {"date": "2012-01-01"},
    "b": {"date": "2015-01-06", "first_publication_date": "2009-08-13"},
    "c": {"date": "2015-01-06", "filing_date": "2011-05-01"},
    "d": {"date": "2015-01-06", "filing_date": "2013-05-01", "priority_date": "2010-02-03"},
    "e": {"date": "2015-01-06", "filing_date": "2012-01-02"},
    "f": {"date": "2015-01-06"},
    "g": {},
}


def test_cutoff_default_field_keeps_earlier_publications_and_filings():
    cutoff = Cutoff(build_table(DATES), "date", date(2012, 1, 1), allow_missing_fields=False)
    explanations = [
        tuple(reason.values()) for reason in cutoff.explain_rows(np.flatnonzero(cutoff.row_mask))
    ]
    assert explanations == [
        ("published", "date", "2012-01-01"),
        ("published", "first_publication_date", "2009-08-13"),
        ("filed", "filing_date", "2011-05-01"),
        ("filed", "priority_date", "2010-02-03"),
        ("undated", None, None),
    ]
    assert list_ids(cutoff.missing_filing_date) == "f"


def test_cutoff_other_field_is_compared_alone():
    cutoff = Cutoff(
        build_table(DATES), "metadata.date", date(2012, 1, 1), allow_missing_fields=False
    )
    assert list_ids(cutoff.row_mask) == "ag"
