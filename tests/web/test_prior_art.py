"""The prior-art workflow: paste, crop, search, compare, give feedback, save and export."""

import csv
import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_drawing
from tests.clients import assert_status
from tests.web.page_actions import (
    build_file_payload,
    choose_files,
    consume_http_errors,
    download_file,
    drag_on_query_image,
    drop_path,
    expect_search,
    get_button,
    get_hit_cards,
    paste_image,
    reload_search,
)

# Two drawings from the demo collection; the first is rotated by 90 degrees.
SHEET = encode_png(
    np.hstack([np.rot90(generate_drawing("gear", 4)), generate_drawing("flowchart", 7)])
)


@pytest.fixture
def search_page(page):
    page.goto("/")
    expect(page.get_by_text("Drop or paste")).to_be_visible()
    return page


@pytest.fixture
def cropped_search_page(search_page):
    """The page after a search by the gear alone."""
    with expect_search(search_page):
        paste_image(search_page, SHEET)
    expect(get_button(search_page, "Only figure 2")).to_be_visible()
    with expect_search(search_page) as hits:
        drag_on_query_image(search_page, (20, 20), (880, 880))
    assert hits[0]["id"] == "gear-4"
    assert hits[0]["confirmed"] is True
    return search_page


def measure_color_fractions(image):
    """Return the fractions of a PNG screenshot's pixels that are red, blue and dark."""
    red, green, blue = np.moveaxis(np.asarray(Image.open(io.BytesIO(image)), int), 2, 0)[:3]
    dark = (red < 130) & (green < 130) & (blue < 130)
    return np.mean(red > blue + 120), np.mean(blue > red + 120), np.mean(dark)


def test_hit_badge_whole_match_shows_copy(search_page):
    with expect_search(search_page):
        paste_image(search_page, encode_png(generate_drawing("truss", 5)))
    expect(get_hit_cards(search_page).first.locator(".badge")).to_have_text("Copy")
    expect(search_page.get_by_text("16 hits, 1 confirmed copy", exact=True)).to_be_visible()


def test_hit_badge_partial_match_shows_shared_part(search_page):
    with expect_search(search_page) as hits:
        paste_image(search_page, SHEET)  # each stored drawing covers at most half of it
    expect(get_hit_cards(search_page).first.locator(".badge")).to_have_text("Shared part")
    match_count = len([hit for hit in hits if hit["confirmed"]])
    expect(
        search_page.get_by_text(f"no confirmed copy, {match_count} shared parts")
    ).to_be_visible()


def test_cropped_query_after_back_and_reload_is_restored(cropped_search_page):
    page = cropped_search_page
    first = get_hit_cards(page).first
    expect(first).to_contain_text(re.compile("gear-patent-2.*Copy|Copy.*gear-patent-2"))
    expect(first.locator(".highlight")).to_be_visible()
    with expect_search(page):
        get_button(page, "Only figure 1").click()
    expect(first).to_contain_text("flowchart-patent-3")
    page.go_back()
    expect(first).to_contain_text("gear-patent-2")
    hits = reload_search(page)
    assert hits[0]["id"] == "gear-4"
    assert "flowchart-7" not in [hit["id"] for hit in hits if hit["confirmed"]]

    assert page.evaluate("localStorage.length") == 0
    get_button(page, "New search").click()
    with page.expect_event("load"):
        get_button(page, "Delete earlier query images from this tab").click()
    page.go_back()
    expect(page.get_by_text("no longer stored in this tab")).to_have_count(1)
    expect(get_button(page, "Choose a file")).to_be_visible()


def test_comparison_keyboard_shortcuts_align_zoom_and_navigate(cropped_search_page):
    page = cropped_search_page
    keyboard = page.keyboard
    get_hit_cards(page).first.get_by_role("button").first.focus()
    keyboard.press("Enter")
    comparison = page.get_by_role("region", name="Comparison")
    expect(comparison).to_contain_text("rotated 270°")
    expect(comparison.get_by_role("meter", name="sketch")).to_be_visible()
    query_pane, hit_pane = (
        comparison.get_by_role("img", name=name) for name in ("The query", "The hit")
    )
    assert query_pane.locator(".point").count() == hit_pane.locator(".point").count()
    assert query_pane.locator(".point").count() > 5

    keyboard.type("op")  # overlaid, without the points
    _, blue, dark = measure_color_fractions(query_pane.screenshot())
    keyboard.press("a")  # and no longer aligned
    _, unaligned_blue, unaligned_dark = measure_color_fractions(query_pane.screenshot())
    assert unaligned_blue > 3 * blue + 0.002
    assert dark > 2 * unaligned_dark
    fitted_view_box = query_pane.get_attribute("viewBox")
    keyboard.press("+")
    assert float(query_pane.get_attribute("viewBox").split()[2]) < float(fitted_view_box.split()[2])

    page.get_by_label("Note").press_sequentially("no, or partly")  # typing triggers no shortcut
    expect(page.get_by_label("Note")).to_have_value("no, or partly")
    keyboard.press("Escape")
    keyboard.press("d")
    expect(page.get_by_role("dialog", name="Skeleton").get_by_role("img")).to_have_count(2)
    keyboard.press("Escape")
    expect(comparison.get_by_role("group", name="The document").locator(".tile")).to_have_count(3)
    keyboard.press("ArrowDown")
    expect(comparison.locator("figcaption").first).to_contain_text("gear-5")
    keyboard.press("ArrowRight")
    expect(comparison.get_by_role("heading", level=2)).to_contain_text("2 of 16")
    keyboard.press("Escape")
    expect(get_hit_cards(page).nth(1).get_by_role("button").first).to_be_focused()


def test_relevance_feedback_saved_search_is_exported_and_reopened(cropped_search_page, demo_client):
    page = cropped_search_page
    keyboard = page.keyboard
    with expect_search(page) as hits:
        page.get_by_label("Group by").select_option("region")
    get_button(get_hit_cards(page).first, "Relevant").click()
    get_hit_cards(page).first.get_by_role("button").first.focus()
    keyboard.press("End")
    keyboard.press("n")
    with expect_search(page) as feedback_hits:
        keyboard.press("f")
    judgments = {hits[0]["region"]: True, hits[-1]["region"]: False}
    assert not judgments.keys() & {hit["region"] for hit in feedback_hits}

    saved_searches = assert_status(demo_client.get("/v1/searches?collection=demo-drawings"))
    assert saved_searches["total"] == 0  # a search is not saved implicitly
    keyboard.press("s")
    page.get_by_label("Title").fill("Claim 1")
    page.get_by_label("Notes").fill("Both <b>gears</b>")
    get_button(page, "Save").click()
    page.get_by_label("Note", exact=True).first.fill("=SUM(A1)")
    rows = list(
        csv.DictReader(download_file(page, "CSV").path().read_text("utf-8-sig").splitlines())
    )
    assert len(rows) == len(feedback_hits) + 2
    assert [row["note"] for row in rows if row["note"]] == ["'=SUM(A1)"]
    saved_search = assert_status(demo_client.get(f"/v1/searches/{page.url.rpartition('/')[2]}"))
    assert {
        region: judgment["relevant"] for region, judgment in saved_search["marks"].items()
    } == judgments
    assert saved_search["examples"][0]["box"] == pytest.approx([20, 20, 860, 860], abs=6)

    report = download_file(page, "Printable report")
    assert report.suggested_filename == "Claim 1.html"
    with expect_search(page) as reopened_hits:
        get_button(page, "Reopen").click()
    assert [hit["region"] for hit in reopened_hits] == [hit["region"] for hit in feedback_hits]
    expect(page.get_by_text("Marked: 1 relevant, 1 not")).to_be_visible()

    page.get_by_role("link", name="Saved searches").click()
    page.get_by_role("link", name="Claim 1").click()
    get_button(page, "Delete").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_role("heading", name="Saved searches", level=1)).to_be_visible()
    assert demo_client.get(f"/v1/searches/{saved_search['id']}").status_code == 404
    page.goto("about:blank")
    page.set_content(report.path().read_text())
    expect(page.get_by_text("Both <b>gears</b>")).to_be_visible()


def test_pdf_query_with_all_pages_and_filters_narrows_hits(search_page, tmp_path):
    page = search_page
    pdf = tmp_path / "application.pdf"
    sheets = [
        np.full((900, 900), 255, np.uint8),
        generate_drawing("gear", 4),
        generate_drawing("bottle", 7),
    ]
    first, *other_pages = (Image.fromarray(sheet).convert("1") for sheet in sheets)
    first.save(pdf, save_all=True, append_images=other_pages, resolution=100)
    with expect_search(page) as hits:
        drop_path(page, pdf)
    expect(page.get_by_text("Page 2 of 3")).to_be_visible()  # the blank page is skipped
    assert {"gear-4", "bottle-7"} <= {hit["id"] for hit in hits if hit["confirmed"]}
    bottle_card = get_hit_cards(page).filter(has_text="bottle-patent-3")
    bottle_card.get_by_role("button").first.click()
    expect(page.locator("figcaption").first).to_have_text("Query: application.pdf, page 3")
    page.go_back()
    with expect_search(page) as hits:
        get_button(page, "This page only").click()
    assert hits[0]["id"] == "gear-4"
    assert "bottle-7" not in [hit["id"] for hit in hits if hit["confirmed"]]
    get_button(page, "All pages").click()
    expect(bottle_card.locator(".badge")).to_be_visible()

    with expect_search(page) as hits:
        page.get_by_role("combobox", name="Class").press_sequentially("F16H")
        page.keyboard.press("Tab")
    expect(page.get_by_role("combobox", name="Label")).to_be_focused()
    assert {hit["label"] for hit in hits} == {"gear"}
    with expect_search(page) as hits:
        page.get_by_label("Dated up to").press_sequentially("12312015\n")
    assert len(hits) == 2
    get_button(page, "Add a filter").click()
    page.get_by_label("Field").select_option("document")
    page.get_by_label("Operator").select_option("ne")
    page.get_by_label("Value").fill("gear-patent-1")
    with expect_search(page) as hits:
        get_button(page, "Add").click()
    assert [hit["id"] for hit in hits] == ["gear-3"]
    with expect_search(page):
        page.get_by_label("Dated up to").fill("1999-01-01")
        page.keyboard.press("Enter")
    with expect_search(page) as hits:
        get_button(page, "Remove the filters").click()
    assert len(hits) == 16


def test_crop_tool_arrow_keys_select_figure(search_page):
    with expect_search(search_page):
        choose_files(search_page, "Choose a file", build_file_payload("sheet.png", SHEET))
    search_page.get_by_role("application").focus()
    for key in ["ArrowRight"] * 12 + ["Shift+ArrowDown"] * 8:
        search_page.keyboard.press(key)
    with expect_search(search_page) as hits:
        search_page.keyboard.press("Enter")
    assert hits[0]["id"] == "flowchart-7"
    assert "gear-4" not in [hit["id"] for hit in hits if hit["confirmed"]]


def test_upload_unsupported_file_shows_supported_formats(search_page):
    page = search_page
    choose_files(page, "Choose a file", build_file_payload("notes.png", b"not an image"))
    expect(page.get_by_role("alert")).to_contain_text("PNG")
    assert consume_http_errors(page, 415) == 1


def test_search_server_error_shows_hint_and_retries_when_busy(search_page):
    page = search_page
    problem = {"detail": "Internal error.", "advice": "Check the log."}
    page.route("**/search", lambda route: route.fulfill(status=500, json=problem), times=1)
    choose_files(page, "Choose a file", build_file_payload("sheet.png", SHEET))
    expect(page.get_by_text("Check the log.")).to_be_visible()
    busy = {"status": 503, "headers": {"Retry-After": "0"}, "json": problem}
    page.route("**/search", lambda route: route.fulfill(**busy), times=2)
    get_button(page, "Try again").click()
    expect(get_hit_cards(page)).to_have_count(16)
    assert consume_http_errors(page, 500) == 1
    assert consume_http_errors(page, 503) == 2


def test_filter_on_missing_field_shows_excluded_count(page):
    page.goto("/#/search/demo-defects")
    with expect_search(page):
        page.locator(".sample-query").first.click()
    expect(page.get_by_text("Excluded")).to_have_count(0)
    with expect_search(page):
        page.get_by_role("combobox", name="Label").press_sequentially("pit\n")
    expect(page.get_by_text("(12 regions) with no “label” value")).to_be_visible()
