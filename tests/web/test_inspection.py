"""The inspection workflow: import, classify, review and relabel."""

import io
import shutil

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from tests.web.page_actions import (
    build_file_payload,
    choose_files,
    consume_http_errors,
    drag_on_query_image,
    drop_path,
    expect_search,
    fetch_labels,
    get_button,
    get_hit_cards,
    run_tab_job,
)

MARKUP = "<img src=x onerror=alert(1)>"
LONG_NAME = "Übung-傷-" * 12  # exceeds the 100 bytes of a plain tar header


def test_inspection_workflow_imported_directory_is_relabeled_and_classified(
    page, demo_client, tmp_path
):
    directory = tmp_path / "samples"
    files = {f"{kind}/{n}": (kind, n) for kind in ("scratch", "pit") for n in range(12)}
    files |= {"pit/slip": ("scratch", 12), MARKUP: ("stain", 0), LONG_NAME: ("stain", 1)}
    for name, sample in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        for suffix, pixels in zip((".png", "_mask.png"), generate_defect(*sample), strict=True):
            (directory / f"{name}{suffix}").write_bytes(encode_png(pixels))
    (directory / "cut.png").write_bytes(encode_png(generate_defect("pit", 9)[0])[:300])

    page.goto("/#/collections")
    page.get_by_label("Name").fill("line")
    page.get_by_label("Profile").select_option("defects")
    get_button(page, "Create").click()
    expect(get_button(page, "Choose a directory")).to_be_visible()
    drop_path(page, directory)
    get_button(page, "Import").click()
    expect(get_button(page, "27 added")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="cut.png")).to_contain_text("truncated")
    assert fetch_labels(demo_client, "line").keys() == {f"{name}.png" for name in files}
    demo_client.wait_until_idle("line")

    run_tab_job(page, "Label issues", "Check the labels")
    get_button(page, "Relabel as scratch").click()
    expect(page.get_by_text("Labeled 1 region as scratch")).to_be_visible()
    assert fetch_labels(demo_client, "line")["pit/slip.png"] == "scratch"

    run_tab_job(page, "Novel", "Find novel regions")
    expect(page.get_by_text(f"{MARKUP}.png")).to_be_visible()
    run_tab_job(page, "Clusters", "Find clusters")
    get_button(page, "Select all shown").click()
    page.keyboard.press("l")
    page.keyboard.type(f"{MARKUP}\n")
    expect(page.get_by_text(f"Labeled 2 regions as {MARKUP}")).to_be_visible()
    assert fetch_labels(demo_client, "line", label=MARKUP).keys() == {
        f"{MARKUP}.png",
        f"{LONG_NAME}.png",
    }
    get_button(page, "Undo").click()
    expect(page.get_by_text("Restored the labels of 2 regions.")).to_be_visible()
    assert fetch_labels(demo_client, "line")[f"{LONG_NAME}.png"] is None

    page.get_by_role("link", name="Search it").click()
    image, mask = generate_defect("pit", 20)
    with expect_search(page):
        choose_files(page, "Choose a file", build_file_payload("frame.png", encode_png(image)))
    with expect_search(page):
        choose_files(page, "Mask file", build_file_payload("mask.png", encode_png(mask)))
    classification = page.get_by_role("region", name="Class")
    expect(classification).to_contain_text("pit")
    page.get_by_label("True class").fill("deep pit")
    get_button(page, "Add to the collection").click()
    expect(page.get_by_text("Added frame.png as deep pit")).to_be_visible()
    [image_id] = fetch_labels(demo_client, "line", label="deep pit")
    stored_mask = Image.open(
        io.BytesIO(demo_client.get(f"/v1/collections/line/masks/{image_id}").content)
    )
    assert np.array_equal(np.asarray(stored_mask.convert("L")) > 0, mask > 0)


def test_mask_tool_paint_erase_and_undo_change_classified_box(page):
    page.goto("/#/search/demo-defects")
    image, mask = generate_defect("scratch", 30)
    rows, columns = np.nonzero(mask)
    endpoints = [(int(columns[index]), int(rows[index])) for index in (0, -1)]

    def paint_stroke(*points):
        """Drag through `points` and return the box of the region that is then classified."""
        with page.expect_response("**/classify") as response, expect_search(page):
            drag_on_query_image(page, *points)
        expect(page.locator(".viewport-frame")).not_to_have_attribute("aria-busy", "true")
        return response.value.json()["regions"][0]["box"]

    with expect_search(page):
        choose_files(page, "Choose a file", build_file_payload("frame.png", encode_png(image)))
    expect(page.get_by_role("region", name="Class")).to_contain_text("scratch")
    expect(page.get_by_text("1 defect detected")).to_be_visible()
    _, _, width, _ = paint_stroke((10, 190), (190, 190))
    assert width > 175  # the stroke and the detected defect
    with page.expect_response("**/classify"):
        get_button(page, "Clear mask").click()
    _, _, width, height = paint_stroke(*endpoints)
    assert width < 30
    get_button(page, "Erase").click()
    page.get_by_label("Brush size").fill("60")
    assert paint_stroke(endpoints[0], endpoints[0])[3] < height - 10
    with page.expect_response("**/classify") as response:
        page.go_back()
    assert response.value.json()["regions"][0]["box"][3] == height

    get_hit_cards(page).first.get_by_role("button").first.click()
    expect(page.get_by_role("meter").first).to_be_visible()
    get_button(page, "Contour").click()
    expect(page.get_by_role("dialog", name="Contour").get_by_role("img")).to_have_count(2)


def test_classification_black_frame_shows_unknown_status(page):
    page.goto("/#/search/demo-defects")
    with expect_search(page):
        choose_files(
            page,
            "Choose a file",
            build_file_payload("frame.png", encode_png(np.zeros((200, 200), np.uint8))),
        )
    expect(page.get_by_role("region", name="Class")).to_contain_text("Unknown: inspect it")


def test_duplicates_tab_finished_job_groups_copies(page):
    page.goto("/#/collections/demo-drawings")
    run_tab_job(page, "Duplicates", "Find duplicates")
    expect(page.locator(".group").filter(has_text="bottle-11")).to_contain_text("bottle-0")


def test_map_tab_double_clicked_region_starts_search(page):
    page.goto("/#/collections/demo-drawings")
    run_tab_job(page, "Map", "Draw the map")
    page.reload()  # the result is kept
    cells = page.get_by_role("group", name="Map").get_by_role("button")
    cells.first.click()
    assert sum(map(int, cells.all_inner_texts())) == 48
    expect(cells.last.locator("image")).to_be_visible()
    label = page.locator(".selectable").first.inner_text().strip()
    with expect_search(page) as hits:
        page.locator(".selectable").first.dblclick()
    assert hits[0]["label"] == label


def test_import_tab_archive_and_directory_give_same_ids(page, demo_client, tmp_path):
    (tmp_path / "in" / "pit").mkdir(parents=True)
    (tmp_path / "in" / "pit" / "a.png").write_bytes(encode_png(generate_defect("pit", 1)[0]))
    shutil.make_archive(tmp_path / "batch", "zip", tmp_path / "in")
    demo_client.create_collection("defects", "brief")
    page.goto("/#/collections/brief/map")
    expect(page.get_by_text("This collection is empty")).to_be_visible()
    drop_path(page, tmp_path / "batch.zip")
    get_button(page, "Import").click()
    expect(get_button(page, "1 added")).to_be_visible()
    choose_files(page, "Choose a directory", tmp_path / "in")
    get_button(page, "Import").click()
    expect(get_button(page, "1 already stored")).to_be_visible()  # both imports derive the same id
    assert fetch_labels(demo_client, "brief") == {"pit/a.png": "pit"}


def test_delete_dialog_typed_name_deletes_collection(page, demo_client):
    demo_client.create_collection("defects", "obsolete")
    page.goto("/#/collections/obsolete")
    get_button(page, "Delete").click()
    page.get_by_label("Type its name").fill("obsolete")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Deleted obsolete")).to_be_visible()
    assert demo_client.get("/v1/collections/obsolete").status_code == 404


def test_create_form_neural_checkbox_sets_request_field(page):
    """The request is intercepted, because a server takes seconds to load the model."""
    request_bodies = []

    def reject_request(route):
        request_bodies.append(route.request.post_data_json)
        route.fulfill(
            status=422, json={"detail": f"Error {len(request_bodies)}.", "advice": "Retry."}
        )

    page.route("**/v1/collections", lambda route: route.fulfill(json={"collections": []}))
    page.goto("/")  # without collections, this redirects to the form
    page.get_by_label("Name").fill("looks")
    page.get_by_label("Profile").select_option("drawings")
    page.route("**/v1/collections", reject_request)
    for number, is_checked in enumerate((False, True), 1):
        page.get_by_label("Skip neural embeddings").set_checked(is_checked)
        get_button(page, "Create").click()
        expect(page.get_by_role("alert")).to_contain_text(f"Error {number}. Retry.")
    assert [body.get("neural") for body in request_bodies] == [None, False]
    assert consume_http_errors(page, 422) == 2
    page.get_by_role("link", name="Saved searches").click()
    expect(page.get_by_role("alert")).to_have_count(0)
