"""Searching by a document or by text, document cards, facets, field editing and reruns."""

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.clients import assert_status
from tests.patents.pdfs import US_DESIGN, encode_text_pdf, replace_text
from tests.web.page_actions import (
    consume_http_errors,
    expect_search,
    fail_requests,
    get_button,
    get_hit_cards,
    open_second_tab,
    reload_search,
)

QUERY_METADATA = {"number": "D900001", "date": "2020-01-07", "class": ["D7-312"]}
COPY_METADATA = {
    "number": "D900002",
    "title": "<b>Teapot</b>",
    "date": "2019-01-01",
    "filing_date": "2015-03-02",
    "class": ["D7-312"],
    "assignee": "Acme",
    "captions": ["FIG. 1 is a front view;", "FIG. 2 is a left side view."],
    "citations": ["D900003"],
}
OTHER_METADATA = {"number": "D900003", "class": ["D14-486"]}


def draw_view(seed, figure):
    """Random polylines have no part in common, so only equal arguments give a copy."""
    corners = np.random.default_rng([figure, seed]).integers(20, 380, (16, 2))
    canvas = np.full((400, 400), 255, np.uint8)
    return cv2.polylines(canvas, [corners.astype(np.int32)], True, 0, 3)


def add_document(api, name, document, seed, metadata, figures=(1,)):
    for figure in figures:
        fields = {"document": document, "metadata": {"figure": str(figure)}}
        api.add(draw_view(seed, figure), name, id=f"{document}-{figure}", **fields)
    path = f"/v1/collections/{name}/documents/{document}"
    assert_status(api.patch(path, json={"metadata": metadata}))


@pytest.fixture(scope="module")
def patents(demo_client):
    """The name of a collection that no test changes."""
    name = "document-cards"
    demo_client.create_collection("drawings", name, neural=False)
    add_document(demo_client, name, "query", 1, QUERY_METADATA, figures=(1, 2))
    add_document(demo_client, name, "copy", 1, COPY_METADATA, figures=(1, 2))
    add_document(demo_client, name, "other", 2, OTHER_METADATA)
    return name


def submit_query_text(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def search_by_number(page, name):
    page.goto(f"/#/search/{name}")
    with expect_search(page) as hits:
        submit_query_text(page, "US D900,001 S")
    return hits


def test_query_box_patent_number_shows_document_cards_and_pairs(page, demo_client, patents):
    hits = search_by_number(page, patents)
    expected_hits = demo_client.search_hits(patents, like="query", group_by="document")
    assert [hit["region"] for hit in hits] == [hit["region"] for hit in expected_hits]
    card = get_hit_cards(page).first
    expect(card.get_by_role("heading")).to_have_text("D900002")
    expect(card).to_contain_text("<b>Teapot</b>")
    expect(card).to_contain_text("FIG. 2 (a left side view)")
    expect(card.get_by_role("link", name="other")).to_be_visible()

    with expect_search(page):
        page.get_by_label("Dated up to").press_sequentially("12312016\n")
    expect(card).to_contain_text("Prior art by its filing only: filed 2015-03-02")
    expect(get_hit_cards(page).last).to_contain_text("Kept because it is undated")
    expect(page.get_by_role("list", name="Warnings")).to_contain_text("date")

    card.get_by_role("button", name="Query FIG. 2, page 1 and FIG. 2").click()
    expect(page.locator("figcaption")).to_have_text(["Query: query-2", "copy-2"])
    page.reload()
    expect(page.locator("figcaption")).to_have_text(["Query: query-2", "copy-2"])
    expect(page.get_by_text("The query is here")).to_be_visible()


def test_facet_value_filters_hits_and_survives_failed_search(page, patents):
    search_by_number(page, patents)
    with fail_requests(page, "**/search", "POST"):
        get_button(page, "2019 1").click()
        expect(page.get_by_text("See the log.")).to_be_visible()
    hits = reload_search(page)
    assert [hit["document"] for hit in hits] == ["copy"]
    expect(get_button(page, "2019 1")).to_have_attribute("aria-pressed", "true")
    with expect_search(page):
        get_button(page, "2019 1").click()
    with expect_search(page) as hits:
        get_button(page, "D14 1").click()
    assert [hit["document"] for hit in hits] == ["other"]
    expect(page.get_by_role("combobox", name="Class")).to_have_value("D14")


def test_query_box_unknown_number_or_unsupported_text_is_explained(page, patents):
    page.goto(f"/#/search/{patents}")
    submit_query_text(page, "D123,456")
    expect(page.get_by_text("has the number D123,456")).to_be_visible()
    submit_query_text(page, "a teapot")
    expect(page.get_by_text("cannot be searched by a description")).to_be_visible()
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("a teapot")
    get_button(page, "Remove the description").click()
    expect(page.get_by_role("searchbox")).to_have_value("")
    assert consume_http_errors(page, 422) == 2


def test_document_field_edit_is_stored_validated_and_synchronized(
    page, demo_client, create_collection
):
    name = create_collection("drawings")
    # US patents are granted on Tuesdays, and February 22 was none.
    demo_client.add(encode_text_pdf(replace_text(US_DESIGN, "Feb. 21", "Feb. 22")), name)

    def fetch_metadata():
        path = f"/v1/collections/{name}/documents/USD0654321"
        return assert_status(demo_client.get(path))["metadata"]

    page.goto(f"/#/search/{name}/documents/USD0654321")
    date_field = page.get_by_role("group", name="Publication date field")
    expect(date_field).to_contain_text("Doubtful")
    expect(page.get_by_role("group", name="Title field")).to_contain_text("From the PDF's text")
    second_tab = open_second_tab(page)
    expect(second_tab.get_by_label("Title", exact=True)).to_have_value("TEAPOT")

    date_field.get_by_role("textbox").fill("2012-02-30")
    expect(date_field).to_contain_text("not an existing date")
    with fail_requests(page, "**/documents/*", "PATCH"):
        date_field.get_by_role("textbox").fill("2012-02-21")
        expect(date_field).to_contain_text("Not saved. Internal error.")
    assert "date" not in fetch_metadata()
    page.reload()  # saves the draft
    expect(date_field).to_contain_text("Entered or imported")
    expect(date_field).not_to_contain_text("Doubtful")
    assert fetch_metadata()["date"] == "2012-02-21"
    expect(second_tab.get_by_label("Publication date", exact=True)).to_have_value("2012-02-21")

    second_tab.get_by_label("US class", exact=True).fill("D7-312\nD7-319")
    expect(page.get_by_label("US class", exact=True)).to_have_value("D7-312\nD7-319")
    assert fetch_metadata()["class"] == ["D7-312", "D7-319"]


def test_saved_search_rerun_lists_new_kept_and_gone_hits(page, demo_client, create_collection):
    name = create_collection("drawings")
    for seed, document in enumerate(["query", "kept", "deleted"]):
        add_document(demo_client, name, document, seed, {})
    response = demo_client.send_form(
        f"/v1/collections/{name}/searches", like="query", group_by="document"
    )
    saved_search = assert_status(response, 201)
    add_document(demo_client, name, "added", 3, {})
    assert_status(demo_client.delete(f"/v1/collections/{name}/documents/deleted"), 204)

    def get_headings(status):
        return page.get_by_role("list", name=f"{status} hits").get_by_role("heading")

    page.goto(f"/#/saved/{saved_search['id']}")
    with fail_requests(page, "**/rerun", "POST"):
        page.get_by_role("link", name="Run again").click()
        expect(page.get_by_text("See the log.")).to_be_visible()
    page.reload()
    expect(get_headings("New")).to_have_text(["added"])
    expect(get_headings("Kept")).to_have_text(["kept"])
    expect(get_headings("Gone")).to_have_text(["deleted"])
    page.get_by_role("link", name="Added since").click()
    expect(page.get_by_text("Kept: 0")).to_be_visible()
    expect(get_headings("New")).to_have_text(["added"])
    stored_search = assert_status(demo_client.get(f"/v1/searches/{saved_search['id']}"))
    assert {hit["document"] for hit in stored_search["hits"]} == {"kept", "deleted"}

    with expect_search(page) as hits:
        get_button(page, "Reopen").click()
    assert {hit["document"] for hit in hits} == {"kept", "added"}
    expect(page.get_by_text("Searching by all drawings of query")).to_be_visible()
    assert_status(demo_client.delete(f"/v1/searches/{saved_search['id']}"), 204)
