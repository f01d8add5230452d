"""What a search keeps, merges and reports in `warnings`."""

import csv
import io
import json

import pytest

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.index.filters.evaluation import MAX_FILTER_DEPTH
from tests.clients import assert_problem, assert_status, run_command
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"
QUERY = draw_block(10, 10)


def add_blocks(api, metadata_by_width, name="c"):
    api.create_collection("shapes", name, descriptors=["cch"])
    for width, metadata in metadata_by_width.items():
        api.add(draw_block(10, width), name, id=width, document=f"d{width}", metadata=metadata)


def search(api, **fields):
    return assert_status(api.send_form(f"{COLLECTION_URL}/search", image=QUERY, **fields))


def list_codes(response):
    return [warning["code"] for warning in response["warnings"]]


def test_search_fully_evaluated_filter_has_no_warnings(sqlite_client):
    add_blocks(sqlite_client, {14: {"line": 1}, 20: {"line": 2}})
    assert search(sqlite_client, filter={"line": 1})["warnings"] == []


def test_search_documents_without_filtered_field_are_counted(sqlite_client):
    add_blocks(sqlite_client, {14: {"line": 1}, 20: {}, 28: {}})
    sqlite_client.add(draw_block(10, 40))
    [warning] = search(sqlite_client, filter={"line": 1})["warnings"]
    assert warning["code"] == "missing-field"
    assert "2 documents and 1 image (3 regions)" in warning["detail"]


def test_search_priority_date_without_dates_warns(sqlite_client):
    add_blocks(sqlite_client, {14: {}})
    assert list_codes(search(sqlite_client, priority_date="2012-01-01")) == ["no-dates"]


def test_search_group_by_shadowed_field_warns(sqlite_client):
    add_blocks(sqlite_client, {14: {"kind": "B2"}})
    assert list_codes(search(sqlite_client, group_by="kind")) == ["shadowed-field"]


@pytest.fixture
def dated_client(sqlite_client):
    add_blocks(sqlite_client, {14: {"date": "2015-01-06", "filing_date": "2011-05-01"}, 20: {}})
    return sqlite_client


def test_saved_search_earlier_filing_is_explained_in_exports(dated_client):
    saved = assert_status(
        dated_client.send_form(
            f"{COLLECTION_URL}/searches", image=QUERY, priority_date="2012-01-01"
        ),
        201,
    )
    assert saved["hits"][0]["prior_art"]["reason"] == "filed"
    table = dated_client.get(f"/v1/searches/{saved['id']}/csv").content.decode("utf-8-sig")
    first_row = next(csv.DictReader(io.StringIO(table)))
    assert first_row["prior_art"] == "filed 2011-05-01, published later"
    report = dated_client.get(f"/v1/searches/{saved['id']}/report").text
    assert "filed 2011-05-01, published later" in report


def test_saved_search_warnings_are_recorded_and_exported(dated_client):
    saved = assert_status(
        dated_client.send_form(
            f"{COLLECTION_URL}/searches", image=QUERY, priority_date="2012-01-01"
        ),
        201,
    )
    assert list_codes(saved) == ["undated"]
    assert "Kept 1 document" in dated_client.get(f"/v1/searches/{saved['id']}/csv").text
    assert "Kept 1 document" in dated_client.get(f"/v1/searches/{saved['id']}/report").text


def test_search_command_prints_reason_and_warning(dated_client, tmp_path):
    query = tmp_path / "query.png"
    query.write_bytes(encode_png(QUERY))
    result = run_command(
        "search", "c", query, "--priority-date", "2012-01-01", "--data", tmp_path / "data"
    )
    assert "Warning: Kept 1 document" in result.stderr
    assert "filed 2011-05-01, published later" in result.stdout


def nest_filter(depth):
    condition = {"label": "crack"}
    for _ in range(depth - 1):
        condition = {"not": condition}
    return condition


def test_filter_past_depth_limit_is_refused_by_every_route(sqlite_client):
    add_blocks(sqlite_client, {14: {}})
    condition = nest_filter(MAX_FILTER_DEPTH + 1)
    responses = [
        sqlite_client.send_form(f"{COLLECTION_URL}/{route}", image=QUERY, filter=condition)
        for route in ("search", "searches", "classify")
    ]
    responses.append(
        sqlite_client.send_form("/v1/search", collection="c", image=QUERY, filter=condition)
    )
    for route in ("images", "regions"):
        responses.append(
            sqlite_client.get(f"{COLLECTION_URL}/{route}", params={"filter": json.dumps(condition)})
        )
    for response in responses:
        assert f"depth limit of {MAX_FILTER_DEPTH}" in assert_problem(
            response, 422, "invalid-filter"
        )


def test_filter_at_depth_limit_is_saved(sqlite_client):
    add_blocks(sqlite_client, {14: {}})
    condition = nest_filter(MAX_FILTER_DEPTH)
    saved = assert_status(
        sqlite_client.send_form(f"{COLLECTION_URL}/searches", image=QUERY, filter=condition), 201
    )
    assert saved["options"]["filter"] == condition


def test_search_empty_image_field_keeps_box_with_its_example(sqlite_client):
    add_blocks(sqlite_client, {14: {}, 28: {}, 40: {}, 56: {}})
    images = "", draw_block(10, 56), draw_block(10, 14)
    ids = sqlite_client.search_ids(image=images, box=("", "5,5,28,10"), k=2, descriptor="cch")
    assert set(ids) == {"14", "28"}
    assert sqlite_client.search_ids(image="", like=56, box="5,5,28,10", k=1) == ["28"]
    response = sqlite_client.send_form(f"{COLLECTION_URL}/search", image=images, box="5,5,28,10")
    assert "example 1 is empty" in assert_problem(response, 422, "invalid-request")


def test_search_several_groups_span_collections(sqlite_client):
    add_blocks(sqlite_client, {14: {"family": 1}, 28: {"family": 2}, 56: {}}, "a")
    add_blocks(sqlite_client, {20: {"family": 1}, 40: {}}, "b")
    fields = {"collection": ("a", "b"), "image": QUERY, "descriptor": "cch", "group_by": "family"}
    hits = assert_status(sqlite_client.send_form("/v1/search", **fields))["hits"]
    assert [hit["id"] for hit in hits] == ["14", "28", "40", "56"]
    second_page = assert_status(sqlite_client.send_form("/v1/search", **fields, offset=1, k=2))[
        "hits"
    ]
    assert [hit["id"] for hit in second_page] == ["28", "40"]


def test_search_several_collection_without_field_is_counted(sqlite_client):
    add_blocks(sqlite_client, {14: {"family": 1}}, "a")
    add_blocks(sqlite_client, {20: {}}, "b")
    response = assert_status(
        sqlite_client.send_form(
            "/v1/search", collection=("a", "b"), image=QUERY, filter={"family": 1}
        )
    )
    [warning] = response["warnings"]
    assert warning["detail"].startswith("b: Excluded 1 document")


def test_search_several_copies_fold_across_collections(sqlite_client):
    gear = generate_drawing("gear", 1)
    for name in "ab":
        sqlite_client.create_collection("drawings", name)
        sqlite_client.add(gear, name, id=name)
    [hit] = assert_status(
        sqlite_client.send_form("/v1/search", collection=("a", "b"), image=gear, fold=True)
    )["hits"]
    sources = {(reference["collection"], reference["id"]) for reference in (hit, *hit["also_in"])}
    assert sources == {("a", "a"), ("b", "b")}


def test_search_more_copies_than_fold_limit_warns(sqlite_client, monkeypatch):
    monkeypatch.setattr("shapeseek.services.search.collection_ranking._MAX_DUPLICATE_COUNT", 1)
    gear = generate_drawing("gear", 1)
    sqlite_client.create_collection("drawings")
    for index in range(3):
        sqlite_client.add(gear, id=index)
    response = assert_status(
        sqlite_client.send_form(f"{COLLECTION_URL}/search", image=gear, fold=True, k=1)
    )
    assert list_codes(response) == ["truncated-results"]
