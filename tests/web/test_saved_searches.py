"""Judgments, filters and the editing of saved searches."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from shapeseek.imaging.synthetic import generate_drawing
from tests.clients import assert_status
from tests.web.page_actions import (
    build_file_payload,
    choose_files,
    consume_http_errors,
    expect_search,
    fail_requests,
    get_button,
    get_hit_cards,
    open_second_tab,
)


@pytest.fixture
def save_search(demo_client):
    """A function that saves a search of the demo's drawings, and returns its path."""
    paths = []

    def save(**fields):
        response = demo_client.send_form("/v1/collections/demo-drawings/searches", **fields)
        paths.append(f"/v1/searches/{assert_status(response, 201)['id']}")
        return paths[-1]

    yield save
    for path in paths:
        demo_client.delete(path)


def open_saved_search(page, path):
    page.goto(f"/#/saved/{path.rpartition('/')[2]}")


def wait_until_saved(page):
    expect(page.get_by_text("All changes are saved")).to_be_visible()


def test_saved_search_failed_edit_stays_marked_until_stored(page, demo_client, save_search):
    path = save_search(like="gear-4", k=2, group_by="document")
    open_saved_search(page, path)
    note = page.get_by_label("Note", exact=True).first
    with fail_requests(page, "**/searches/*", "PATCH"):
        note.fill("Claim 1\nClaim 2")
        expect(page.get_by_role("alert")).to_have_text("Not saved. Internal error.")
        expect(page.get_by_text("Some changes are not saved")).to_be_visible()
        get_button(page, "CSV").click()
        expect(page.get_by_text("Save or discard them first.")).to_be_visible()
        page.reload()
        expect(note).to_have_value("Claim 1\nClaim 2")
        expect(page.get_by_text("Some changes are not saved")).to_be_visible()
        assert assert_status(demo_client.get(path))["marks"] == {}
    get_button(page, "Try again").click()
    wait_until_saved(page)
    [mark] = assert_status(demo_client.get(path))["marks"].values()
    assert mark["note"] == "Claim 1\nClaim 2"
    page.set_viewport_size({"width": 390, "height": 800})
    note_box = note.bounding_box()
    assert note_box["width"] > 300
    assert note_box["x"] + note_box["width"] <= 390


def test_saved_search_edit_from_elsewhere_is_not_overwritten(page, demo_client, save_search):
    path = save_search(like="gear-4", k=1)
    open_saved_search(page, path)
    tab = open_second_tab(page)
    wait_until_saved(tab)
    page.get_by_label("Notes").fill("From the first tab")
    expect(tab.get_by_label("Notes")).to_have_value("From the first tab")
    assert_status(demo_client.patch(path, json={"notes": "From another client"}))
    tab.get_by_label("Notes").fill("From the second tab")
    expect(tab.get_by_role("alert")).to_contain_text("changed elsewhere to “From another client”")
    assert assert_status(demo_client.get(path))["notes"] == "From another client"
    get_button(tab, "Keep mine").click()
    wait_until_saved(tab)
    assert assert_status(demo_client.get(path))["notes"] == "From the second tab"


def test_saved_search_filter_is_worded_and_reopened_in_its_field(page, save_search):
    condition = {"class": {"under": "F16H"}, "or": [{"label": "gear"}, {"label": None}]}
    open_saved_search(page, save_search(like="gear-4", filter=condition))
    wording = "class is within F16H and (label is gear or label is missing)"
    expect(page.get_by_text(wording)).to_be_visible()
    expect(page.get_by_text(re.compile(r"\d:\d\d\s[AP]M [A-Z]{3}"))).to_be_visible()
    with expect_search(page) as hits:
        get_button(page, "Reopen").click()
    assert {hit["label"] for hit in hits} == {"gear"}
    expect(page.get_by_role("combobox", name="Class")).to_have_value("F16H")


def test_saved_text_search_shows_its_text(page, demo_client, save_search):
    """The record is edited in transit, because a server takes seconds to load the text model."""
    path = save_search(like="gear-4", k=1)
    record = assert_status(demo_client.get(path)) | {"examples": []}
    record["options"]["text"] = "a toothed wheel"
    page.route(f"**{path}", lambda route: route.fulfill(json=record))
    open_saved_search(page, path)
    expect(page.get_by_text("a toothed wheel")).to_be_visible()
    page.route("**/search", lambda route: route.fulfill(json=record))
    get_button(page, "Reopen").click()
    expect(page.get_by_role("searchbox")).to_have_value("a toothed wheel")
    expect(get_hit_cards(page)).to_have_count(1)


def test_save_dialog_note_on_deleted_hit_is_kept(page, demo_client, create_collection):
    name = create_collection("drawings")
    for seed in range(2):
        demo_client.add(generate_drawing("truss", seed)[::3, ::3], name, id=f"truss-{seed}")
    page.goto(f"/#/search/{name}")
    with expect_search(page) as hits:
        page.locator(".sample-query").first.click()
    page.locator(".hit-button").click()
    page.get_by_label("Note").fill("Same chord")
    get_button(page, "← Hits").click()
    assert_status(demo_client.delete(f"/v1/collections/{name}/images/{hits[0]['id']}"), 204)

    def submit_save_dialog():
        get_button(page, "Save search").click()
        get_button(page, "Save").click()
        wait_until_saved(page)
        return assert_status(demo_client.get(f"/v1/searches/{page.url.rpartition('/')[2]}"))

    mark = submit_save_dialog()["marks"][hits[0]["region"]]  # the hit is still on the page
    assert mark["note"] == "Same chord"
    assert mark["gone"] is True
    with expect_search(page):
        page.go_back()
    assert submit_save_dialog()["notes"] == f"Deleted hit {hits[0]['id']}: Same chord"


def test_save_dialog_all_pages_stores_pdf_once(
    page, demo_client, demo_data_directory, create_collection
):
    name = create_collection("drawings")
    sheets = [generate_drawing("truss", seed)[::2, ::2] for seed in range(2)]
    demo_client.add(sheets[0], name)
    first_page, second_page = map(Image.fromarray, sheets)
    pdf = io.BytesIO()
    first_page.save(pdf, "PDF", save_all=True, append_images=[second_page], resolution=200)
    page.goto(f"/#/search/{name}")
    with expect_search(page):
        choose_files(page, "Choose a file", build_file_payload("a.pdf", pdf.getvalue()))
    get_button(page, "Save search").click()
    get_button(page, "Save").click()
    expect(page.get_by_text("Upload, 2 pages")).to_be_visible()
    search_id = page.url.rpartition("/")[2]
    assert len(list(demo_data_directory.rglob(f"{search_id}.*"))) == 1
    get_button(page, "Reopen").click()
    expect(get_button(page, "This page only")).to_be_visible()


def test_judgment_of_another_sheet_applies_to_the_patent(page, demo_client, save_search):
    path = save_search(like="gear-4", k=3, group_by="document", own_document=False)
    open_saved_search(page, path)
    with expect_search(page) as hits:
        get_button(page, "Reopen").click()
    patent = hits[0]["document"]
    page.locator(".hit-button").first.click()
    other_sheet = (
        page.get_by_role("group", name="The document").locator("[aria-pressed=false]").first
    )
    sheet_id = other_sheet.get_attribute("title")
    expect(other_sheet).to_have_text(sheet_id.rpartition("-")[2])
    other_sheet.click()
    page.reload()
    expect(page.locator("figcaption").last).to_have_text(sheet_id)
    query_pane = page.get_by_role("img", name="The query")
    view_box = query_pane.get_attribute("viewBox")
    page.keyboard.press("Shift+ArrowRight")
    expect(query_pane).not_to_have_attribute("viewBox", view_box)
    page.keyboard.press("Y")  # as with Caps Lock
    page.keyboard.press("Escape")
    relevant_button = get_button(get_hit_cards(page).first, "Relevant")
    expect(relevant_button).to_have_attribute("aria-pressed", "true")
    with expect_search(page) as hits:
        get_button(page, "Search again").click()
    assert patent not in [hit["document"] for hit in hits]
    assert {hit["view"] for hit in hits if hit["confirmed"]} <= {0}  # 1 is the marked sheet


def test_filters_invalid_values_state_what_applies(page):
    page.goto("/#/search/demo-drawings")
    with expect_search(page):
        page.locator(".sample-query").first.click()
    date_input = page.get_by_label("Dated up to")
    date_input.press_sequentially("06312021\n")
    expect(page.get_by_role("alert")).to_contain_text("does not exist. No cut-off applies.")
    assert date_input.evaluate("(input) => input.validity.badInput") is False
    assert "page" not in page.get_by_label("Group by").locator("option").all_inner_texts()
    page.get_by_role("combobox", name="Class").press_sequentially("F16Z")
    get_button(get_hit_cards(page).first, "Relevant").click(delay=300, force=True)
    expect(page.get_by_text("Marked: 1 relevant")).to_be_visible()
    expect(page.get_by_text("passes the filter: class is within F16Z")).to_be_visible()


def test_error_message_with_api_advice_names_no_route(page):
    page.goto("/#/saved/0123456789abcdef01234567")
    expect(page.get_by_role("alert")).to_contain_text("Reload the page")
    expect(page.get_by_role("alert")).not_to_contain_text(re.compile("/v1|ShapeSeek-User"))
    assert consume_http_errors(page, 404) == 1
